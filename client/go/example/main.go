// Example calls the restride server at $RESTRIDE_SERVER, or at localhost:50051.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	pb "example.com/restride/gen/restride/v1"
	"example.com/restride/tensorio"
)

type client = pb.TensorTransformServiceClient

// matrix is [[1, 2, 3], [4, 5, 6]].
var matrix = &pb.Source{Kind: &pb.Source_Tensor{Tensor: &pb.Tensor{
	Dtype: pb.Dtype_DTYPE_UINT8,
	Shape: []int64{2, 3},
	Data:  []byte{1, 2, 3, 4, 5, 6},
}}}

func main() {
	address := os.Getenv("RESTRIDE_SERVER")
	if address == "" {
		address = "localhost:50051"
	}
	if err := run(address); err != nil {
		log.Fatal(err)
	}
}

func run(address string) error {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	for _, step := range []func(context.Context, client) error{
		slice, reverse, reverseSequence, promoteShapes, inferFormat, upload, badRequest,
	} {
		if err := step(ctx, pb.NewTensorTransformServiceClient(conn)); err != nil {
			return err
		}
	}
	return nil
}

func show[R tensorio.Reply](label string, stream tensorio.Stream[R]) error {
	var data bytes.Buffer
	header, err := tensorio.Receive(stream, &data)
	if err != nil {
		return err
	}
	fmt.Println(label, header.GetShape(), data.Bytes())
	return nil
}

func slice(ctx context.Context, c client) error {
	stream, err := c.Slice(ctx, &pb.SliceRequest{
		Source: matrix,
		Slice:  &pb.SliceOp{Spelling: &pb.SliceOp_Expression{Expression: ":, ::-2"}},
	})
	if err != nil {
		return err
	}
	return show[*pb.SliceResponse]("slice", stream)
}

func reverse(ctx context.Context, c client) error {
	stream, err := c.Reverse(ctx, &pb.ReverseRequest{
		Source:  matrix,
		Reverse: &pb.ReverseOp{Axes: []int64{0}},
	})
	if err != nil {
		return err
	}
	return show[*pb.ReverseResponse]("reverse", stream)
}

func reverseSequence(ctx context.Context, c client) error {
	stream, err := c.ReverseSequence(ctx, &pb.ReverseSequenceRequest{
		Source: matrix,
		ReverseSequence: &pb.ReverseSequenceOp{
			Lengths:   []int64{3, 2},
			BatchAxis: proto.Int64(0),
			SeqAxis:   proto.Int64(1),
		},
	})
	if err != nil {
		return err
	}
	return show[*pb.ReverseSequenceResponse]("reverse-sequence", stream)
}

func promoteShapes(ctx context.Context, c client) error {
	reply, err := c.PromoteShapes(ctx, &pb.PromoteShapesRequest{
		Shapes: []*pb.Shape{{Extents: []int64{5_000_000_000, 1}}, {Extents: []int64{3}}},
		Dtypes: []pb.Dtype{pb.Dtype_DTYPE_INT32, pb.Dtype_DTYPE_FLOAT16},
	})
	if err != nil {
		return err
	}
	fmt.Println("promote", reply.GetShape(), reply.GetDtype())
	return nil
}

func inferFormat(ctx context.Context, c client) error {
	reply, err := c.InferFormat(ctx, &pb.InferFormatRequest{
		Shape:  []int64{2, 35, 7, 7},
		Dtype:  pb.Dtype_DTYPE_FLOAT16,
		Format: pb.Format_FORMAT_NC1HWC0,
	})
	if err != nil {
		return err
	}
	fmt.Println("infer-format", reply.GetStorageShape().GetExtents(), reply.GetStorageFormat())
	return nil
}

func upload(ctx context.Context, c client) error {
	spec := &pb.TensorSpec{Dtype: pb.Dtype_DTYPE_FLOAT32, Shape: []int64{2048, 8192}}
	transpose := &pb.Operation{Kind: &pb.Operation_Transpose{Transpose: &pb.TransposeOp{}}}
	in := bytes.NewReader(make([]byte, 64<<20))
	header, err := tensorio.Upload(ctx, c, spec, []*pb.Operation{transpose}, in, io.Discard)
	if err != nil {
		return err
	}
	fmt.Println("upload", header.GetShape(), header.GetByteCount())
	return nil
}

func badRequest(ctx context.Context, c client) error {
	stream, err := c.Reverse(ctx, &pb.ReverseRequest{
		Source:  matrix,
		Reverse: &pb.ReverseOp{Axes: []int64{2}},
	})
	if err != nil {
		return err
	}
	err = show[*pb.ReverseResponse]("reverse", stream)
	var refusal *tensorio.CallError
	if errors.As(err, &refusal) && refusal.Reason != "" {
		fmt.Println("refused", refusal.Reason)
		return nil
	}
	return err
}
