// Package pki is the cluster's certificate authority, and the identities that it issues.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"time"

	pb "github.com/seawall-project/seawall/proto"
)

const (
	authorityLifetime = 30 * 365 * 24 * time.Hour
	// Backdate lets a node whose clock is behind accept a new certificate.
	Backdate = 24 * time.Hour
)

var (
	roleNames = map[pb.Role]string{pb.Role_ROLE_CENTER: "center", pb.Role_ROLE_EDGE: "edge"}
	validName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_-]{0,62}$`)
)

// RoleName is "center" or "edge".
func RoleName(role pb.Role) string { return roleNames[role] }

// ParseRole reads what RoleName wrote.
func ParseRole(name string) (pb.Role, error) {
	for role, known := range roleNames {
		if name == known {
			return role, nil
		}
	}
	return 0, fmt.Errorf("%q is not a role: use center or edge", name)
}

// CheckName says what is wrong with the name of a node, a region or a token.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q is not a name: use up to 63 letters, digits, - and _", name)
	}
	return nil
}

// NewKey makes a private key.
func NewKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// Authority signs the cluster's certificates. Every center holds it.
type Authority struct {
	Certificate *x509.Certificate
	Key         *ecdsa.PrivateKey
}

// NewAuthority makes a new cluster's authority.
func NewAuthority() (*Authority, error) {
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Seawall cluster " + rand.Text()[:8]}, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		NotBefore: time.Now().Add(-Backdate), NotAfter: time.Now().Add(authorityLifetime), KeyUsage: x509.KeyUsageCertSign,
	}
	certificate, err := sign(template, template, key.Public(), key)
	return &Authority{certificate, key}, err
}

// ParseAuthority reads an authority from its certificate and its PKCS #8 key.
func ParseAuthority(certificate, key []byte) (a *Authority, err error) {
	a = &Authority{}
	if a.Certificate, err = x509.ParseCertificate(certificate); err != nil {
		return nil, err
	}
	if a.Key, err = parseKey(key); err != nil {
		return nil, err
	}
	if !a.Key.PublicKey.Equal(a.Certificate.PublicKey) {
		return nil, errors.New("the authority's key does not belong to its certificate")
	}
	return a, nil
}

// KeyBytes is the authority's key in PKCS #8.
func (a *Authority) KeyBytes() []byte { return keyBytes(a.Key) }

func keyBytes(key *ecdsa.PrivateKey) []byte {
	der, _ := x509.MarshalPKCS8PrivateKey(key) // fails only for an unknown curve
	return der
}

func parseKey(der []byte) (*ecdsa.PrivateKey, error) {
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	key, ok := parsed.(*ecdsa.PrivateKey)
	if err == nil && !ok {
		err = errors.New("the key is not ECDSA")
	}
	return key, err
}

// Issue makes a node's certificate. Hosts are the names and addresses at which HTTPS clients may reach it.
func (a *Authority) Issue(name string, role pb.Role, key crypto.PublicKey, lifetime time.Duration, hosts ...string) (*x509.Certificate, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name, OrganizationalUnit: []string{RoleName(role)}},
		NotBefore: time.Now().Add(-Backdate), NotAfter: time.Now().Add(lifetime), KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	addHosts(template, hosts)
	return sign(template, a.Certificate, key, a.Key)
}

func addHosts(template *x509.Certificate, hosts []string) {
	for _, host := range slices.Compact(slices.Sorted(slices.Values(hosts))) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if host != "" {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
}

func sign(template, parent *x509.Certificate, key crypto.PublicKey, signer crypto.Signer) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key, signer)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}

// SelfSigned makes a site certificate for trials, and returns it with its key as PEM.
func SelfSigned(hosts ...string) ([]byte, error) {
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Seawall trial certificate"},
		NotBefore: time.Now().Add(-Backdate), NotAfter: time.Now().AddDate(1, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	addHosts(template, hosts)
	certificate, err := sign(template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return append(CertificatePEM(certificate), block("PRIVATE KEY", keyBytes(key))...), nil
}

// Peer is who a verified certificate says that a node is.
type Peer struct {
	Name    string
	Role    pb.Role
	KeyHash [sha256.Size]byte
}

// PeerOf reads a certificate that has been verified.
func PeerOf(certificate *x509.Certificate) Peer {
	peer := Peer{Name: certificate.Subject.CommonName, KeyHash: sha256.Sum256(certificate.RawSubjectPublicKeyInfo)}
	if units := certificate.Subject.OrganizationalUnit; len(units) == 1 {
		peer.Role, _ = ParseRole(units[0]) // an unknown role is allowed nothing
	}
	return peer
}

// KeyID is the peer's key in the table of refusals.
func (p Peer) KeyID() string { return hex.EncodeToString(p.KeyHash[:]) }
