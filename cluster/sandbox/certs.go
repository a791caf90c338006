package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// A keyPair names the files of a certificate and its key.
type keyPair string

func (p keyPair) cert() string { return stateDir + "/" + string(p) + ".crt" }
func (p keyPair) key() string  { return stateDir + "/" + string(p) + ".key" }

// writeCertificates writes a new authority, and a certificate from it for localhost and any addresses.
func writeCertificates(authority, server keyPair, addresses ...net.IP) error {
	ca := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "sandbox " + string(authority)},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	caKey, err := newKey()
	if err != nil {
		return err
	}
	if ca, err = authority.write(ca, caKey, ca, caKey); err != nil {
		return err
	}
	key, err := newKey()
	if err != nil {
		return err
	}
	_, err = server.write(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: addresses,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, key, ca, caKey)
	return err
}

func newKey() (*ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("cannot generate a key: %w", err)
	}
	return key, nil
}

func (p keyPair) write(cert *x509.Certificate, key *ecdsa.PrivateKey, issuer *x509.Certificate, issuerKey *ecdsa.PrivateKey) (*x509.Certificate, error) {
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	certDER, err := x509.CreateCertificate(rand.Reader, cert, issuer, key.Public(), issuerKey)
	if err != nil {
		return nil, fmt.Errorf("cannot sign the certificate %s: %w", p, err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("cannot encode the key %s: %w", p, err)
	}
	if err := errors.Join(
		os.WriteFile(p.cert(), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o644),
		os.WriteFile(p.key(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600),
	); err != nil {
		return nil, fmt.Errorf("cannot write the certificate %s: %w", p, err)
	}
	return x509.ParseCertificate(certDER)
}
