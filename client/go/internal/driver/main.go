// Driver makes calls for the tests. tests/conformance/drivers.py describes what it reads and writes.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"example.com/restride"
	pb "example.com/restride/restridepb"
)

type order struct {
	Method, Request, Output string
	Uploads                 []string
	Headers                 map[string]string
	Timeout, CancelAfter    float64
	CloseAfter              float64

	// For Connect.
	Addresses, Token    string
	TLS                 *restride.TLS
	ConnectTimeout      float64
	AllowPlaintextToken bool
}

var client *restride.Client

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for input.More() {
		var o order
		check(input.Decode(&o))
		reply, err := run(o)
		var failure *restride.Error
		switch {
		case errors.As(err, &failure):
			check(output.Encode(map[string]any{
				"code": failure.Code, "reason": failure.Reason,
				"requestId": failure.RequestID, "message": failure.Message,
			}))
		case err != nil:
			check(output.Encode(map[string]any{"failure": err.Error()}))
		default:
			check(output.Encode(map[string]any{"reply": must(proto.Marshal(reply))}))
		}
	}
}

func run(o order) (reply proto.Message, err error) {
	if o.Method == "Connect" {
		if client != nil {
			client.Close()
		}
		client, err = restride.NewClient(o.Addresses, &restride.Options{
			TLS: o.TLS, Token: o.Token, Headers: o.Headers, ConnectTimeout: seconds(o.ConnectTimeout),
			AllowPlaintextToken: o.AllowPlaintextToken,
		})
		return nil, err
	}
	ctx, cancel := context.WithCancel(metadata.NewOutgoingContext(context.Background(), metadata.New(o.Headers)))
	defer cancel()
	if o.CancelAfter > 0 {
		time.AfterFunc(seconds(o.CancelAfter), cancel)
	}
	if closing := client; o.CloseAfter > 0 {
		time.AfterFunc(seconds(o.CloseAfter), func() { closing.Close() })
	}
	if o.Timeout > 0 {
		var release func()
		ctx, release = context.WithTimeout(ctx, seconds(o.Timeout))
		defer release()
	}
	switch o.Method {
	case "PromoteShapes":
		return client.PromoteShapes(ctx, read(o, &pb.PromoteShapesRequest{}))
	case "InferFormat":
		return client.InferFormat(ctx, read(o, &pb.InferFormatRequest{}))
	case "Explain":
		return client.Explain(ctx, read(o, &pb.ExplainRequest{}))
	case "ListTensors":
		return client.ListTensors(ctx, read(o, &pb.ListTensorsRequest{}))
	}
	return transform(ctx, o)
}

func transform(ctx context.Context, o order) (*pb.BatchHeader, error) {
	output := must(os.OpenFile(o.Output, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600))
	defer output.Close()
	if o.Method == "Transform" {
		request := read(o, &pb.TransformRequest{})
		result, err := client.Transform(ctx, request.Source, request.Operations...)
		if err != nil {
			return nil, err
		}
		return save(output, result), nil
	}
	request := read(o, &pb.TransformBatchRequest{})
	original := proto.Clone(request)
	defer func() {
		if !proto.Equal(request, original) {
			log.Fatal("the client changed the request")
		}
	}()
	if o.Method == "TransformBatch" {
		results, err := client.TransformBatch(ctx, request.Batch)
		return save(output, results...), err
	}
	options := &restride.StreamOptions{Range: request.Range}
	for _, path := range o.Uploads {
		file := must(os.Open(path))
		defer file.Close()
		options.Uploads = append(options.Uploads, file)
	}
	return client.Stream(ctx, request.Batch, output, options)
}

func save(output io.Writer, results ...*restride.Result) *pb.BatchHeader {
	header := &pb.BatchHeader{}
	for _, result := range results {
		header.Results = append(header.Results, &pb.TensorSpec{Dtype: result.Dtype, Shape: result.Shape})
		header.ByteCount += int64(must(output.Write(result.Data)))
	}
	return header
}

func read[M proto.Message](o order, request M) M {
	check(proto.Unmarshal(must(os.ReadFile(o.Request)), request))
	return request
}

func seconds(count float64) time.Duration {
	return time.Duration(count * float64(time.Second))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
