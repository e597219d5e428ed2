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
	Uploads, Recipes        []string
	Pictures                int
	Headers                 map[string]string
	Timeout, CancelAfter    float64
	CloseAfter              float64

	// For Connect.
	Addresses, Token    string
	TLS                 *restride.TLS
	ConnectTimeout      float64
	AllowPlaintextToken bool
}

var (
	client  *restride.Client
	reports [][]byte // of the present order
)

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for input.More() {
		var o order
		check(input.Decode(&o))
		reports = nil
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
			check(output.Encode(map[string]any{"reply": must(proto.Marshal(reply)), "reports": reports}))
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
	batch, err := batchOf(o, request.Batch)
	if err != nil {
		return nil, err
	}
	if o.Method == "TransformBatch" {
		results, err := client.TransformBatch(ctx, batch)
		if err != nil {
			return nil, err
		}
		for _, report := range results[len(results)-1].Reports {
			check(keep(report))
		}
		return save(output, results...), nil
	}
	options := &restride.StreamOptions{Range: request.Range, OnReport: keep}
	for _, path := range o.Uploads {
		file := must(os.Open(path))
		defer file.Close()
		options.Uploads = append(options.Uploads, file)
	}
	return client.Stream(ctx, batch, output, options)
}

func batchOf(o order, given *pb.Batch) (*pb.Batch, error) {
	if o.Recipes == nil {
		return given, nil
	}
	var recipes []*pb.Recipe
	for _, path := range o.Recipes {
		recipe, err := restride.ParseRecipe(must(os.ReadFile(path)))
		if err != nil {
			return nil, err
		}
		recipes = append(recipes, recipe)
	}
	var seeds []uint64
	for _, sample := range given.Map.Samples {
		seeds = append(seeds, sample.Seed)
	}
	batch, err := restride.Map(recipes, given.Sources[:o.Pictures], seeds, given.Sources[o.Pictures:]...)
	if err != nil {
		return nil, err
	}
	batch.Map.MaskFill, batch.Map.ZeroBadSamples, batch.Map.Trace = given.Map.MaskFill, given.Map.ZeroBadSamples, given.Map.Trace
	return batch, nil
}

func keep(report *pb.SampleReport) error {
	encoded, err := proto.Marshal(report)
	reports = append(reports, encoded)
	return err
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
