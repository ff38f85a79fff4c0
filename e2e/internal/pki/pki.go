// Package pki makes the sandbox's certificates.
// All keys are ECDSA, which costs a fraction of RSA's time to make.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"os"
	"time"
)

// Pair is a certificate with its key, both in PEM.
type Pair struct{ Cert, Key []byte }

// Authority loads the authority that is stored at path, or makes and stores one.
func Authority(path string) (Pair, error) {
	cert, certErr := os.ReadFile(path + ".crt")
	key, keyErr := os.ReadFile(path + ".key")
	if err := errors.Join(certErr, keyErr); !errors.Is(err, fs.ErrNotExist) {
		return Pair{cert, key}, err
	}
	ca, err := sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "kubernetes"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, nil)
	if err != nil {
		return Pair{}, err
	}
	return ca, ca.Write(path)
}

// Server issues a certificate for host names and IP addresses.
func (p Pair) Server(hosts ...string) (Pair, error) {
	cert := &x509.Certificate{
		Subject:     pkix.Name{CommonName: hosts[0]},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			cert.IPAddresses = append(cert.IPAddresses, ip)
		} else {
			cert.DNSNames = append(cert.DNSNames, host)
		}
	}
	return sign(cert, &p)
}

// Client issues a certificate for a Kubernetes user.
func (p Pair) Client(user string, groups ...string) (Pair, error) {
	return sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, &p)
}

// MutualTLS configures a loopback server that admits this authority's clients only.
func (p Pair) MutualTLS() (*tls.Config, error) {
	server, err := p.Server("127.0.0.1")
	if err != nil {
		return nil, err
	}
	cert, err := tls.X509KeyPair(server.Cert, server.Key)
	if err != nil {
		return nil, err
	}
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(p.Cert)
	return &tls.Config{Certificates: []tls.Certificate{cert}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}, nil
}

// Write stores the pair as path.crt and path.key.
func (p Pair) Write(path string) error {
	return errors.Join(os.WriteFile(path+".crt", p.Cert, 0o600), os.WriteFile(path+".key", p.Key, 0o600))
}

// sign gives cert a new key and signs it, with that key if there is no issuer.
func sign(cert *x509.Certificate, issuer *Pair) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	parent := tls.Certificate{Leaf: cert, PrivateKey: key}
	if issuer != nil {
		if parent, err = tls.X509KeyPair(issuer.Cert, issuer.Key); err != nil {
			return Pair{}, err
		}
	}
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	certDER, err := x509.CreateCertificate(rand.Reader, cert, parent.Leaf, key.Public(), parent.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}, nil
}
