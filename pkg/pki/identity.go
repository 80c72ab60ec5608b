package pki

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/seawall-project/seawall/pkg/disk"
)

const (
	identityFile = "identity.pem"
	// AuthorityFile is the public certificate, in a node's directory, that HTTPS clients trust.
	AuthorityFile = "ca.pem"

	keyBlock          = "SEAWALL V1 NODE KEY"
	certificateBlock  = "SEAWALL V1 NODE CERTIFICATE"
	authorityBlock    = "SEAWALL V1 AUTHORITY CERTIFICATE"
	authorityKeyBlock = "SEAWALL V1 AUTHORITY KEY"
)

// ErrNotJoined says that a node has no certificate yet.
var ErrNotJoined = errors.New("this node has not joined a cluster yet")

// Identity is a node's key, which never changes, and its latest certificate. It is safe for concurrent use.
type Identity struct {
	dir  string
	key  *ecdsa.PrivateKey
	held atomic.Pointer[credentials]
}

type credentials struct {
	tls       tls.Certificate
	authority Authority // without its key on an edge
}

// OpenIdentity reads the identity in a state directory, or starts one with a new key.
func OpenIdentity(dir string) (*Identity, error) {
	id := &Identity{dir: dir}
	text, err := os.ReadFile(filepath.Join(dir, identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		if id.key, err = NewKey(); err != nil {
			return nil, err
		}
		// Saved before joining, so that a join can be repeated with the same key.
		return id, disk.WriteFile(filepath.Join(dir, identityFile), block(keyBlock, keyBytes(id.key)))
	}
	if err == nil {
		err = id.parse(text)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", filepath.Join(dir, identityFile), err)
	}
	return id, nil
}

func (id *Identity) parse(text []byte) (err error) {
	blocks := map[string][]byte{}
	for b, rest := pem.Decode(text); b != nil; b, rest = pem.Decode(rest) {
		blocks[b.Type] = b.Bytes
	}
	if blocks[keyBlock] == nil {
		return fmt.Errorf("it has no %s: it is damaged, or a newer release wrote it", keyBlock)
	}
	if id.key, err = parseKey(blocks[keyBlock]); err != nil || blocks[certificateBlock] == nil {
		return err
	}
	return id.hold(blocks[certificateBlock], blocks[authorityBlock], blocks[authorityKeyBlock])
}

func (id *Identity) hold(certificate, authority, authorityKey []byte) error {
	leaf, err := x509.ParseCertificate(certificate)
	if err != nil {
		return err
	}
	issuer := &Authority{}
	if len(authorityKey) > 0 {
		issuer, err = ParseAuthority(authority, authorityKey)
	} else {
		issuer.Certificate, err = x509.ParseCertificate(authority)
	}
	if err != nil {
		return err
	}
	if !id.key.PublicKey.Equal(leaf.PublicKey) || leaf.CheckSignatureFrom(issuer.Certificate) != nil {
		return errors.New("the certificate does not belong to this node's key and authority")
	}
	// The chain includes the authority, which a joining node knows only by its hash.
	id.held.Store(&credentials{tls.Certificate{Certificate: [][]byte{certificate, authority}, PrivateKey: id.key, Leaf: leaf}, *issuer})
	return nil
}

// Adopt uses a certificate from now on, even if saving it fails. Only centers have the authority's key.
func (id *Identity) Adopt(certificate, authority, authorityKey []byte) error {
	if err := id.hold(certificate, authority, authorityKey); err != nil {
		return err
	}
	text := append(block(keyBlock, keyBytes(id.key)), block(certificateBlock, certificate)...)
	text = append(text, block(authorityBlock, authority)...)
	if len(authorityKey) > 0 {
		text = append(text, block(authorityKeyBlock, authorityKey)...)
	}
	return errors.Join(
		disk.WriteFile(filepath.Join(id.dir, identityFile), text),
		disk.WriteFile(filepath.Join(id.dir, AuthorityFile), CertificatePEM(id.Authority().Certificate)))
}

func block(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// CertificatePEM writes a certificate as other programs read it.
func CertificatePEM(certificate *x509.Certificate) []byte {
	return block("CERTIFICATE", certificate.Raw)
}

// PublicKey returns the node's public key.
func (id *Identity) PublicKey() *ecdsa.PublicKey { return &id.key.PublicKey }

// Joined reports whether the node has a certificate. The methods below need one.
func (id *Identity) Joined() bool { return id.held.Load() != nil }

// Peer is who the node's certificate says that it is.
func (id *Identity) Peer() Peer { return PeerOf(id.held.Load().tls.Leaf) }

// Expires is the end of the node's certificate.
func (id *Identity) Expires() time.Time { return id.held.Load().tls.Leaf.NotAfter }

// Authority returns the cluster's authority, which has a key only on a center.
func (id *Identity) Authority() *Authority { return &id.held.Load().authority }

// DueForRenewal reports whether a third of the certificate's life has passed, which
// leaves two thirds for an outage.
func (id *Identity) DueForRenewal() bool {
	leaf := id.held.Load().tls.Leaf
	issued := leaf.NotBefore.Add(Backdate)
	return time.Since(issued) > leaf.NotAfter.Sub(issued)/3
}

// Certificate returns the latest certificate, for a tls.Config. It fails until the node has joined.
func (id *Identity) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if held := id.held.Load(); held != nil {
		return &held.tls, nil
	}
	return nil, ErrNotJoined
}
