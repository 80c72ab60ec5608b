package pki

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	pb "github.com/seawall-project/seawall/proto"
)

// ErrWrongCluster says that a server's certificate is not from the expected authority.
var ErrWrongCluster = errors.New("the server belongs to another cluster")

// ServerTLS verifies a client's certificate if it has one. The server decides what one without may do.
func (id *Identity) ServerTLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(id.Authority().Certificate)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, GetCertificate: id.Certificate,
		ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: roots, SessionTicketsDisabled: true,
	}
}

// ClientTLS presents the node's certificate to a center whose key is not refused.
func (id *Identity) ClientTLS(refused func(Peer) bool) *tls.Config {
	config := PinnedTLS(Pin(id.Authority().Certificate), pb.Role_ROLE_CENTER)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return id.Certificate(nil) }
	verifyChain := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if err := verifyChain(state); err != nil {
			return err
		}
		if peer := PeerOf(state.PeerCertificates[0]); refused(peer) {
			return fmt.Errorf("%s was removed from the cluster", peer.Name)
		}
		return nil
	}
	return config
}

// Pin is the hash by which a join token names an authority.
func Pin(authority *x509.Certificate) [sha256.Size]byte { return sha256.Sum256(authority.Raw) }

// PinnedTLS accepts a server with that role under that authority, at whatever address.
func PinnedTLS(pin [sha256.Size]byte, role pb.Role) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		InsecureSkipVerify: true, // replaced by the check below, which goes by role and not by host name
		VerifyConnection: func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			if len(chain) != 2 || Pin(chain[1]) != pin {
				return ErrWrongCluster
			}
			roots := x509.NewCertPool()
			roots.AddCert(chain[1])
			if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots}); err != nil {
				return err
			}
			if peer := PeerOf(chain[0]); peer.Role != role {
				return fmt.Errorf("the server is %s, which is no %s", peer.Name, RoleName(role))
			}
			return nil
		},
	}
}
