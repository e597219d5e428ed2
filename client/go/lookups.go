package restride

import (
	"context"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc/resolver"
)

const timeBetweenLookups = time.Second

// lookups stands in for gRPC's DNS resolver, whose times no one client can set. That one holds
// calls for up to 30 s during a look-up, and waits 30 s after a good one and up to 120 s after a
// bad one.
type lookups struct {
	connectTimeout time.Duration
}

func (lookups) Scheme() string {
	return "dns"
}

func (l lookups) Build(target resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	host, port, err := net.SplitHostPort(target.Endpoint())
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w := &nameWatcher{
		host: host, port: port, dns: net.DefaultResolver, patience: l.connectTimeout,
		conn: conn, wanted: make(chan struct{}, 1), stop: stop,
	}
	if server := target.URL; server.Host != "" { // dns://SERVER/HOST:PORT
		w.dns = nameServer(server.Hostname(), server.Port())
	}
	go w.watch(ctx)
	return w, nil
}

func nameServer(host, port string) *net.Resolver {
	if port == "" {
		port = "53"
	}
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(host, port))
	}}
}

// nameWatcher tells one connection what its name resolves to.
type nameWatcher struct {
	host, port string
	dns        *net.Resolver
	patience   time.Duration
	conn       resolver.ClientConn
	wanted     chan struct{}
	stop       func()
}

func (w *nameWatcher) ResolveNow(resolver.ResolveNowOptions) {
	select {
	case w.wanted <- struct{}{}:
	default:
	}
}

func (w *nameWatcher) Close() {
	w.stop()
}

// watch looks the name up again after a failure, and whenever gRPC has lost a connection.
func (w *nameWatcher) watch(ctx context.Context) {
	for {
		addresses, err := w.lookUp(ctx)
		next := time.Now().Add(timeBetweenLookups)
		if err != nil {
			w.conn.ReportError(err)
		} else if w.conn.UpdateState(resolver.State{Addresses: addresses}) == nil {
			select {
			case <-w.wanted:
			case <-ctx.Done():
			}
		}
		if sleep(ctx, time.Until(next)) != nil {
			return
		}
	}
}

// lookUp fails the calls that wait too long for it, but goes on: a slow answer serves their retries.
func (w *nameWatcher) lookUp(ctx context.Context) (addresses []resolver.Address, err error) {
	var ips []string
	done := make(chan struct{})
	go func() {
		ips, err = w.dns.LookupHost(ctx, w.host)
		close(done)
	}()
	late := time.NewTimer(w.patience)
	defer late.Stop()
	select {
	case <-done:
	case <-late.C:
		w.conn.ReportError(fmt.Errorf("lookup %s: no answer within the connect timeout", w.host))
		<-done
	}
	for _, ip := range ips {
		addresses = append(addresses, resolver.Address{Addr: net.JoinHostPort(ip, w.port)})
	}
	return addresses, err
}
