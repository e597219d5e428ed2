package restride

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"sync/atomic"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

func transportCredentials(files *TLS) (credentials.TransportCredentials, error) {
	if files == nil {
		return insecure.NewCredentials(), nil
	}
	config := &tls.Config{ServerName: files.ServerName}
	if files.CAFile != "" {
		pem, err := os.ReadFile(files.CAFile)
		if err != nil {
			return nil, invalid("cannot read the CA file: %v", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, invalid("the CA file %s has no certificate in PEM", files.CAFile)
		}
	}
	if (files.CertFile == "") != (files.KeyFile == "") {
		return nil, invalid("a client certificate needs its key, and a key its certificate")
	}
	if files.CertFile != "" {
		id := &identity{certFile: files.CertFile, keyFile: files.KeyFile}
		if err := id.load(); err != nil {
			return nil, invalid("cannot load %s and %s: %v", id.certFile, id.keyFile, err)
		}
		config.GetClientCertificate = id.current
	}
	return credentials.NewTLS(config), nil
}

// identity is a client certificate that follows its files.
type identity struct {
	certFile, keyFile string
	lastGood          atomic.Pointer[tls.Certificate]
}

func (id *identity) load() error {
	pair, err := tls.LoadX509KeyPair(id.certFile, id.keyFile)
	if err == nil {
		id.lastGood.Store(&pair)
	}
	return err
}

func (id *identity) current(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	_ = id.load() // in the middle of a renewal, the two files do not match
	return id.lastGood.Load(), nil
}
