// Conformance makes calls for the tests. tests/conformance/drivers.py describes the lines that it
// reads and writes.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "example.com/restride/gen/restride/v1"
	"example.com/restride/tensorio"
)

func main() {
	conn, err := grpc.NewClient(os.Args[1], grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	defer conn.Close()
	client := pb.NewTensorTransformServiceClient(conn)

	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		fields := strings.Split(lines.Text(), "\t")
		out, err := os.Create(fields[3])
		check(err)
		reply, err := call(client, fields[0], fields[1], fields[2], out)
		check(out.Close())
		var refusal *tensorio.CallError
		switch {
		case errors.As(err, &refusal):
			fmt.Printf("status\t%d\t%s\n", refusal.Status.Code(), refusal.Reason)
		case err != nil:
			fmt.Printf("failure\t%v\n", err)
		default:
			text, err := protojson.Marshal(reply)
			check(err)
			fmt.Printf("ok\t%s\n", text)
		}
	}
	check(lines.Err())
}

func call(c pb.TensorTransformServiceClient, method, request, path string, out io.Writer) (proto.Message, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	switch method {
	case "Slice":
		stream, err := c.Slice(ctx, parse(request, &pb.SliceRequest{}))
		check(err)
		return tensorio.Receive[*pb.SliceResponse](stream, out)
	case "Reverse":
		stream, err := c.Reverse(ctx, parse(request, &pb.ReverseRequest{}))
		check(err)
		return tensorio.Receive[*pb.ReverseResponse](stream, out)
	case "ReverseSequence":
		stream, err := c.ReverseSequence(ctx, parse(request, &pb.ReverseSequenceRequest{}))
		check(err)
		return tensorio.Receive[*pb.ReverseSequenceResponse](stream, out)
	case "PromoteShapes":
		return unary(ctx, c.PromoteShapes, parse(request, &pb.PromoteShapesRequest{}))
	case "InferFormat":
		return unary(ctx, c.InferFormat, parse(request, &pb.InferFormatRequest{}))
	case "TransformUpload":
		in, err := os.Open(path)
		check(err)
		defer in.Close()
		header := parse(request, &pb.UploadHeader{})
		return tensorio.Upload(ctx, c, header.GetInput(), header.GetOperations(), in, out)
	}
	return nil, fmt.Errorf("no method %s", method)
}

func unary[Q any, R proto.Message](
	ctx context.Context, method func(context.Context, Q, ...grpc.CallOption) (R, error), request Q,
) (proto.Message, error) {
	var trailer metadata.MD
	reply, err := method(ctx, request, grpc.Trailer(&trailer))
	if err != nil {
		return nil, tensorio.NewCallError(err, trailer)
	}
	return reply, nil
}

func parse[M proto.Message](text string, message M) M {
	check(protojson.Unmarshal([]byte(text), message))
	return message
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
