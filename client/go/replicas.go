package restride

import (
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	pb "example.com/restride/restridepb"
)

const (
	// The header of a large batch passes gRPC's default of 4 MiB.
	maxReplyBytes = 64 << 20
	// How long an address that failed is passed over.
	restTime = time.Second
)

type stub = pb.TensorTransformServiceClient

// replica is one address, and all that it resolves to.
type replica struct {
	address  string
	conn     *grpc.ClientConn
	failedAt time.Time // guarded by replicas.mutex
}

// replicas hands out addresses in turn. It is safe for concurrent use.
type replicas struct {
	all   []*replica
	mutex sync.Mutex
	turn  int
}

func newReplicas(addresses []string, files *TLS, connectTimeout time.Duration) (*replicas, error) {
	credentials, err := transportCredentials(files)
	if err != nil {
		return nil, err
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(credentials),
		grpc.WithResolvers(lookups{connectTimeout}),
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithDisableRetry(), // ours can resume, and gRPC's would buffer
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: connectTimeout,
		}),
		// Notices a server that vanishes in mid-call without closing the connection.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
	}
	r := &replicas{}
	for _, address := range addresses {
		conn, err := dial(address, options)
		if err != nil {
			r.close()
			return nil, err
		}
		r.all = append(r.all, &replica{address: address, conn: conn})
	}
	// So that clients that call once also spread out.
	r.turn = int(time.Now().UnixMicro() % int64(len(r.all)))
	return r, nil
}

func dial(address string, options []grpc.DialOption) (*grpc.ClientConn, error) {
	if isLocal(address) { // a proxy would take the address for its own
		options = append([]grpc.DialOption{grpc.WithNoProxy()}, options...)
	}
	conn, err := grpc.NewClient(address, options...)
	if err != nil {
		return nil, invalid("the address %q: %v", address, err)
	}
	return conn, nil
}

// next passes over those that have just failed, unless all have.
func (r *replicas) next() *replica {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	step := 1
	for i := 1; i <= len(r.all); i++ {
		if time.Since(r.all[(r.turn+i)%len(r.all)].failedAt) >= restTime {
			step = i
			break
		}
	}
	r.turn = (r.turn + step) % len(r.all)
	return r.all[r.turn]
}

func (r *replicas) markFailed(failed *replica) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	failed.failedAt = time.Now()
}

func (r *replicas) close() (err error) {
	for _, each := range r.all {
		if failure := each.conn.Close(); err == nil {
			err = failure
		}
	}
	return err
}
