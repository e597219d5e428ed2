// Package restride is the client of the restride tensor service.
//
// Requests are the messages of package restridepb. The client chooses how their data travels,
// spreads calls over replicas, and retries and resumes them.
//
// A call's context bounds it, retries included; without a deadline, a call keeps trying a server
// that is busy. The context's outgoing metadata, such as x-request-id, goes along with the call.
package restride

import (
	"context"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	pb "example.com/restride/restridepb"
)

// Options are the settings of a Client. The zero value is plain text without a token.
type Options struct {
	// TLS turns TLS on, even if it is empty.
	TLS *TLS
	// Token is sent with every call, as a bearer token.
	Token string
	// AllowPlaintextToken lets a token, or an authorization header, go without TLS to an address
	// that is not local, as where a service mesh encrypts the connection.
	AllowPlaintextToken bool
	// Headers are sent with every call, unless its context has others of the same names.
	Headers map[string]string
	// ConnectTimeout is how long a call keeps trying while no server answers. Zero means 3 s.
	ConnectTimeout time.Duration
}

// TLS names PEM files.
type TLS struct {
	// CAFile has the authorities to trust. Empty means the system's.
	CAFile string
	// CertFile and KeyFile are for mutual TLS. They are read again for each new connection.
	CertFile, KeyFile string
	// ServerName is expected in the server's certificate. Empty means the host of the address.
	ServerName string
}

// A Client is safe for concurrent use. It never changes the messages that it is given.
type Client struct {
	replicas       *replicas
	headers        func() metadata.MD // gives a copy; as a function, fmt cannot print the token
	exposedAddress string             // the first that must not be sent a token
	connectTimeout time.Duration
}

// NewClient takes one HOST:PORT or unix:PATH, or several with commas between. Calls take turns over
// them, and over all that each name resolves to. Nothing connects before the first call. The
// options may be nil.
func NewClient(addresses string, options *Options) (*Client, error) {
	if !isLittleEndian() {
		return nil, invalid("tensor data is little-endian, and this machine is not")
	}
	if options == nil {
		options = &Options{}
	}
	headers := metadata.New(options.Headers)
	c := &Client{headers: headers.Copy, connectTimeout: options.ConnectTimeout}
	if c.connectTimeout < 0 {
		return nil, invalid("the connect timeout is %v; it must not be negative", c.connectTimeout)
	}
	if c.connectTimeout == 0 {
		c.connectTimeout = 3 * time.Second
	}
	if options.Token != "" {
		headers.Set(tokenKey, "Bearer "+options.Token)
	}
	list, err := splitAddresses(addresses)
	if err != nil {
		return nil, err
	}
	if options.TLS == nil && !options.AllowPlaintextToken {
		c.exposedAddress = firstNotLocal(list)
	}
	if err := c.checkHeaders(headers); err != nil {
		return nil, err
	}
	if c.replicas, err = newReplicas(list, options.TLS, c.connectTimeout); err != nil {
		return nil, err
	}
	return c, nil
}

// Close ends the client's connections, and cancels the calls that are under way.
func (c *Client) Close() error {
	return c.replicas.close()
}

// Chain returns the batch that applies operations to one source.
func Chain(source *pb.Source, operations ...*pb.Operation) *pb.Batch {
	return &pb.Batch{
		Sources: []*pb.Source{source},
		Parts:   []*pb.Part{{Input: &pb.Part_Source{}, Operations: operations}},
	}
}

// Transform applies operations to a source of any size. The result must be under 2 GiB.
func (c *Client) Transform(ctx context.Context, source *pb.Source, operations ...*pb.Operation) (*Result, error) {
	results, err := c.TransformBatch(ctx, Chain(source, operations...))
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// TransformBatch returns the results of a batch, which must have less than 2 GiB in all.
func (c *Client) TransformBatch(ctx context.Context, batch *pb.Batch) ([]*Result, error) {
	sink := collector{turns: turns(batch)}
	if _, err := c.Stream(ctx, batch, &sink, &StreamOptions{OnHeader: sink.begin, OnReport: sink.add}); err != nil {
		return nil, err
	}
	return sink.finish(), nil
}

// StreamOptions are the settings of one call of Stream.
type StreamOptions struct {
	// Uploads has the data of each source that is an upload, or a picture with upload_bytes, in
	// their order. A retry reads them again. They are not used once Stream has returned.
	Uploads []io.ReaderAt
	// Range asks for part of the results' bytes. Nil means all.
	Range *pb.OutputRange
	// OnHeader is called once, before any data is written. An error from it ends the call.
	OnHeader func(*pb.BatchHeader) error
	// OnReport is called once for each report of a map, in order and before its sample's bytes are
	// written. An error from it ends the call.
	OnReport func(*pb.SampleReport) error
}

// Stream writes the results of a batch to w, end to end or for a map sample by sample, and holds only
// a few chunks at a time. Each byte is written once and in order, whatever is retried, but the bytes
// are right only if Stream returns no error. An error of w, an upload, OnHeader or OnReport is
// returned as it is. The options may be nil.
func (c *Client) Stream(ctx context.Context, batch *pb.Batch, w io.Writer, options *StreamOptions) (*pb.BatchHeader, error) {
	if options == nil {
		options = &StreamOptions{}
	}
	request, uploads, err := splitUploads(batch, options.Uploads)
	if err != nil {
		return nil, err
	}
	t := &transfer{batch: request, uploads: uploads, options: options, w: w}
	if err := c.retry(ctx, request, t.attempt); err != nil {
		return nil, err
	}
	return t.header, nil
}

// PromoteShapes gives the shape and dtype of an elementwise operation on some operands.
func (c *Client) PromoteShapes(ctx context.Context, request *pb.PromoteShapesRequest) (*pb.PromoteShapesResponse, error) {
	return unary(ctx, c, stub.PromoteShapes, request)
}

// InferFormat gives a new tensor's formats and storage shape, or applies one inference rule.
func (c *Client) InferFormat(ctx context.Context, request *pb.InferFormatRequest) (*pb.InferFormatResponse, error) {
	return unary(ctx, c, stub.InferFormat, request)
}

// Explain describes the result and cost of a chain or batch without running it. The request is
// sent as it is, so give a large tensor as its spec.
func (c *Client) Explain(ctx context.Context, request *pb.ExplainRequest) (*pb.ExplainResponse, error) {
	return unary(ctx, c, stub.Explain, request)
}

// ListTensors lists a directory, or the tensors in a file. It joins all pages into one.
func (c *Client) ListTensors(ctx context.Context, request *pb.ListTensorsRequest) (*pb.ListTensorsResponse, error) {
	request = shallowCopy(request)
	all := &pb.ListTensorsResponse{}
	for {
		page, err := unary(ctx, c, stub.ListTensors, request)
		if err != nil {
			return nil, err
		}
		all.Entries = append(all.Entries, page.Entries...)
		all.OutsideLinks += page.OutsideLinks
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return all, nil
		}
	}
}

func unary[Request, Response proto.Message](
	ctx context.Context,
	c *Client,
	method func(stub, context.Context, Request, ...grpc.CallOption) (Response, error),
	request Request,
) (response Response, err error) {
	err = c.retry(ctx, request, func(ctx context.Context, s stub) (o outcome) {
		response, o.status = method(s, ctx, request, grpc.Trailer(&o.trailer))
		return o
	})
	return response, err
}
