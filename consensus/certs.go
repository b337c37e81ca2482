package consensus

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

const (
	certLife = 365 * 24 * time.Hour
	// clockSkew is how far behind the issuer's clock a host's may be.
	clockSkew = 24 * time.Hour

	// A certificate's organizational unit is the kind of its node.
	kindFull   = "full"
	kindWorker = "worker"
)

func newKey() ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(randomBytes(ed25519.SeedSize))
}

func publicKey(key ed25519.PrivateKey) ed25519.PublicKey {
	return key.Public().(ed25519.PublicKey)
}

// authority is the pool's CA.
type authority struct {
	cert *x509.Certificate
	key  ed25519.PrivateKey
}

func newAuthority(pool string, now time.Time) (authority, error) {
	key := newKey()
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{pool}, CommonName: "muster pool " + pool},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), // "no expiry", by RFC 5280
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return authority{}, fmt.Errorf("create the pool's CA: %w", err)
	}
	cert, err := x509.ParseCertificate(der)
	return authority{cert, key}, err
}

func openAuthority(der []byte, key ed25519.PrivateKey) (authority, error) {
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return authority{}, err
	}
	if len(key) != ed25519.PrivateKeySize || !publicKey(key).Equal(cert.PublicKey) {
		return authority{}, errors.New("the CA's key does not match its certificate")
	}
	return authority{cert, key}, nil
}

func (a authority) issue(r record, now time.Time, life time.Duration) ([]byte, error) {
	kind, usage := kindFull, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth}
	if r.Rights.Worker {
		kind, usage = kindWorker, usage[:1]
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{Organization: a.cert.Subject.Organization, OrganizationalUnit: []string{kind}, CommonName: r.ID},
		NotBefore:   now.Add(-clockSkew),
		NotAfter:    now.Add(life),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: usage,
	}, a.cert, r.Key, a.key)
	if err != nil {
		return nil, fmt.Errorf("issue a certificate to node %s: %w", r.ID, err)
	}
	return der, nil
}

// holder is what a verified certificate says of its owner.
type holder struct {
	id   string
	full bool
	key  ed25519.PublicKey
}

func holderOf(cert *x509.Certificate) holder {
	key, _ := cert.PublicKey.(ed25519.PublicKey)
	return holder{cert.Subject.CommonName, slices.Equal(cert.Subject.OrganizationalUnit, []string{kindFull}), key}
}

func certPool(ca *x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca)
	return pool
}

// verifyServer checks that cert is a full member's, from ca.
func verifyServer(cert, ca *x509.Certificate) (holder, error) {
	_, err := cert.Verify(x509.VerifyOptions{Roots: certPool(ca), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}})
	if err != nil {
		return holder{}, fmt.Errorf("not a full member of this pool: %w", err)
	}
	h := holderOf(cert)
	if !h.full {
		return holder{}, fmt.Errorf("node %s is not a full member of this pool", h.id)
	}
	return h, nil
}

// credentials are an identity, parsed for TLS.
type credentials struct {
	ca *x509.Certificate
	// own includes the CA's certificate, which a joining node knows only by its hash.
	own *atomic.Pointer[tls.Certificate]
}

func (id *identity) credentials() (credentials, error) {
	ca, caErr := x509.ParseCertificate(id.CA)
	leaf, leafErr := x509.ParseCertificate(id.Cert)
	if err := errors.Join(caErr, leafErr, checkID(id.ID)); err != nil {
		return credentials{}, err
	}
	if len(id.Key) != ed25519.PrivateKeySize || !publicKey(id.Key).Equal(leaf.PublicKey) {
		return credentials{}, errors.New("the key does not match the certificate")
	}
	if err := leaf.CheckSignatureFrom(ca); err != nil {
		return credentials{}, err
	}
	c := credentials{ca, new(atomic.Pointer[tls.Certificate])}
	c.own.Store(&tls.Certificate{Certificate: [][]byte{id.Cert, id.CA}, PrivateKey: id.Key, Leaf: leaf})
	return c, nil
}

func (c credentials) serverConfig() *tls.Config {
	roots := certPool(c.ca)
	return &tls.Config{
		MinVersion:     tls.VersionTLS13,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.own.Load(), nil },
		NextProtos:     []string{protoRaft, protoLink, protoJoin, protoCall, protoRenew},
		// What a client must show depends on the protocol, so VerifyConnection takes the place of the standard check.
		ClientAuth:             tls.RequestClientCert,
		VerifyConnection:       func(s tls.ConnectionState) error { return verifyClient(s, roots) },
		SessionTicketsDisabled: true,
	}
}

func verifyClient(s tls.ConnectionState, roots *x509.CertPool) error {
	if s.NegotiatedProtocol == protoJoin {
		return nil
	}
	if len(s.PeerCertificates) == 0 {
		return errors.New("the peer showed no certificate")
	}
	cert := s.PeerCertificates[0]
	options := x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if s.NegotiatedProtocol == protoRenew {
		options.CurrentTime = cert.NotAfter // it may have expired
	}
	_, err := cert.Verify(options)
	return err
}

// clientConfig trusts the servers whose chain passes verify.
func clientConfig(proto string, own []tls.Certificate, verify func(chain []*x509.Certificate) error) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: own,
		NextProtos:   []string{proto},
		// Nodes are known by id, not by host name, so verify takes the place of the standard check.
		InsecureSkipVerify: true,
		VerifyConnection:   func(s tls.ConnectionState) error { return verify(s.PeerCertificates) },
	}
}
