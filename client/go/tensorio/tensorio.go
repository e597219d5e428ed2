// Package tensorio moves tensor data over the streams of the generated stubs.
package tensorio

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "example.com/restride/gen/restride/v1"
)

const chunkSize = 1 << 20

// CallError is a status other than OK. The functions of package status accept it.
type CallError struct {
	Status *status.Status
	Reason string // such as "SOURCE_CHANGED"; empty unless the service itself raised the error
}

// NewCallError joins the error of a failed call with the reason in that call's trailer.
func NewCallError(err error, trailer metadata.MD) *CallError {
	failure := &CallError{Status: status.Convert(err)}
	if reasons := trailer.Get("restride-reason"); len(reasons) > 0 {
		failure.Reason = reasons[0]
	}
	return failure
}

func (e *CallError) Error() string {
	return fmt.Sprintf("%v %s: %s", e.Status.Code(), e.Reason, e.Status.Message())
}

// GRPCStatus is how package status finds the status in an error.
func (e *CallError) GRPCStatus() *status.Status { return e.Status }

// Reply is one message from any RPC that returns a tensor.
type Reply interface {
	GetHeader() *pb.ResultHeader
	GetData() []byte
}

// Stream is the receiving side of such an RPC.
type Stream[R Reply] interface {
	Recv() (R, error)
	Trailer() metadata.MD
}

// Receive copies a result to out and returns its header. After an error, discard what was written
// and cancel the call's context.
func Receive[R Reply](stream Stream[R], out io.Writer) (*pb.ResultHeader, error) {
	var header *pb.ResultHeader
	var received int64
	for {
		reply, err := stream.Recv()
		if err == io.EOF { // the status is OK
			break
		}
		if err != nil {
			return nil, NewCallError(err, stream.Trailer())
		}
		if header == nil {
			header = reply.GetHeader()
		}
		if _, err := out.Write(reply.GetData()); err != nil {
			return nil, err
		}
		received += int64(len(reply.GetData()))
	}
	if header == nil {
		return nil, errors.New("the reply has no header")
	}
	if received != header.GetByteCount() {
		return nil, fmt.Errorf("received %d bytes of %d", received, header.GetByteCount())
	}
	return header, nil
}

// Upload applies operations to the tensor whose bytes are in `in`, and copies the result to out.
func Upload(
	ctx context.Context, client pb.TensorTransformServiceClient,
	spec *pb.TensorSpec, operations []*pb.Operation, in io.Reader, out io.Writer,
) (*pb.ResultHeader, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // frees the server's memory if `in` or out fails
	stream, err := client.TransformUpload(ctx)
	if err != nil {
		return nil, NewCallError(err, nil)
	}
	err = send(stream, &pb.UploadHeader{Input: spec, Operations: operations}, in)
	// io.EOF means that the server has ended the call, and Receive finds out why.
	if err != nil && err != io.EOF {
		return nil, err
	}
	return Receive[*pb.TransformUploadResponse](stream, out)
}

func send(stream pb.TensorTransformService_TransformUploadClient, header *pb.UploadHeader, in io.Reader) error {
	if err := stream.Send(&pb.TransformUploadRequest{Header: header}); err != nil {
		return err
	}
	for {
		chunk := make([]byte, chunkSize) // gRPC forbids changing a message after Send
		n, err := io.ReadFull(in, chunk)
		if err == io.EOF {
			return stream.CloseSend()
		}
		if err != nil && err != io.ErrUnexpectedEOF {
			return err
		}
		// Send blocks while the flow-control window is full.
		if err := stream.Send(&pb.TransformUploadRequest{Data: chunk[:n]}); err != nil {
			return err
		}
	}
}
