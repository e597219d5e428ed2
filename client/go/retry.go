package restride

import (
	"context"
	"math/rand"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "example.com/restride/restridepb"
)

const (
	firstPause         = 20 * time.Millisecond
	longestPause       = time.Second
	triesWithoutReason = 5
	maxStorageTimeouts = 3
)

// outcome is how one attempt ended.
type outcome struct {
	local   error // a failure on this side, which is final
	status  error // from gRPC
	trailer metadata.MD
	gotData bool // some bytes of the result came
}

// retry makes attempts by the rules of "Retries" in docs/protocol.md.
func (c *Client) retry(ctx context.Context, request proto.Message, attempt func(context.Context, stub) outcome) error {
	headers, err := c.headersFor(ctx)
	if err != nil {
		return err
	}
	ctx = metadata.NewOutgoingContext(ctx, headers)
	rules := patience{connectTimeout: c.connectTimeout, pause: firstPause}
	for {
		replica := c.replicas.next()
		o := attempt(ctx, pb.NewTensorTransformServiceClient(replica.conn))
		requestID := firstValue(requestIDKey, o.trailer, headers)
		if own, ok := o.local.(*Error); ok && own.RequestID == "" {
			named := *own // it may be the caller's
			named.RequestID = requestID
			return &named
		}
		if o.local != nil || o.status == nil {
			return o.local
		}
		s := status.Convert(o.status)
		failure := &Error{s.Code(), firstValue(reasonKey, o.trailer), requestID, s.Message()}
		if !mayPass(failure) {
			return failure
		}
		// gRPC gives this code to a request that it cannot encode, as to a broken connection.
		if failure.Code == codes.Internal {
			if _, err := proto.Marshal(request); err != nil {
				return &Error{codes.InvalidArgument, "INVALID_REQUEST", requestID, "the request cannot be encoded: " + err.Error()}
			}
		}
		if replica.conn.GetState() == connectivity.Shutdown {
			return &Error{codes.Canceled, "", requestID, "the client is closed"}
		}
		failure.Message = "server " + replica.address + ": " + failure.Message
		pause, again := rules.after(failure, o.gotData)
		if ctx.Err() == nil {
			c.replicas.markFailed(replica)
			if !again {
				return failure
			}
		}
		if err := sleep(ctx, pause); err != nil {
			code := status.FromContextError(err).Code()
			return &Error{code, "", requestID, err.Error() + "; last, " + failure.Message}
		}
	}
}

// mayPass tells whether another attempt could end differently. A status without a reason is not
// the service's, but these can come from a proxy, a broken connection or an eviction.
func mayPass(failure *Error) bool {
	switch failure.Code {
	case codes.Unavailable:
		return true
	case codes.Canceled, codes.Internal, codes.Unknown, codes.ResourceExhausted:
		return failure.Reason == ""
	}
	return false
}

// patience decides how long one call goes on.
type patience struct {
	connectTimeout  time.Duration
	pause           time.Duration
	unexplained     int       // failures without a reason, in a row
	since           time.Time // the first of them
	storageTimeouts int       // since data last came
}

func (p *patience) after(failure *Error, gotData bool) (pause time.Duration, again bool) {
	if gotData {
		p.unexplained, p.storageTimeouts, p.pause = 0, 0, firstPause
	}
	if failure.Reason == "STORAGE_TIMEOUT" {
		if p.storageTimeouts++; p.storageTimeouts == maxStorageTimeouts {
			return 0, false
		}
	}
	if failure.Reason != "" {
		p.unexplained = 0
	} else if p.unexplained++; p.unexplained == 1 {
		p.since = time.Now()
	}
	waited := failure.Code != codes.Unavailable || time.Since(p.since) >= p.connectTimeout
	if p.unexplained >= triesWithoutReason && waited {
		return 0, false
	}
	pause = p.pause - time.Duration(rand.Int63n(int64(p.pause/2)))
	if p.pause *= 2; p.pause > longestPause {
		p.pause = longestPause
	}
	return pause, true
}

func sleep(ctx context.Context, pause time.Duration) error {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}
