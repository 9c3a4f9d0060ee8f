package api

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/weir/weir/internal/config"
)

const maxConnections = 512

// Server is the daemon's listening socket.
type Server struct {
	// URL is where a client on this machine finds it.
	URL string

	dir         string
	listener    net.Listener
	certificate atomic.Pointer[tls.Certificate]
}

// Listen opens the socket, and tells the client commands of dir where it is.
func Listen(dir string, cfg config.API) (*Server, error) {
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("open the API (--listen or api.listen chooses another address): %w", err)
	}
	addr := *listener.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	s := &Server{URL: "http://" + addr.String(), dir: dir, listener: netutil.LimitListener(listener, maxConnections)}
	if cfg.TLSCert != "" {
		s.URL = "https://" + addr.String()
		s.listener = tls.NewListener(s.listener, &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil },
		})
	}
	if err := s.Renew(cfg); err != nil {
		listener.Close()
		return nil, err
	}
	return s, nil
}

// Renew reads the certificate again, if there is one.
func (s *Server) Renew(cfg config.API) error {
	if cfg.TLSCert == "" {
		return WriteEndpoint(s.dir, Endpoint{URL: s.URL})
	}
	certificate, err := tls.LoadX509KeyPair(cfg.TLSCert, cfg.TLSKey)
	if err != nil {
		return fmt.Errorf("read the API's certificate: %w", err)
	}
	s.certificate.Store(&certificate)
	return WriteEndpoint(s.dir, Endpoint{s.URL, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}))})
}

// Serve answers requests until ctx ends.
func (s *Server) Serve(ctx context.Context, h http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler: h, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10,
		// Anyone who can connect could fill the log with failed handshakes.
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve the API: %w", err)
	}
	return nil
}
