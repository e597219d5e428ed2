// What is particular to Go. The tests in tests/conformance make the calls.
package restride_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/restride"
	pb "example.com/restride/restridepb"
)

func checkValues[T restride.Element](t *testing.T, dtype pb.Dtype, data string, want ...T) {
	t.Helper()
	got, err := restride.Values[T](&restride.Result{Dtype: dtype, Data: []byte(data)})
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v: got %v, %v; want %v", dtype, got, err, want)
	}
}

func checkBothWays[T restride.Element](t *testing.T, dtype pb.Dtype, data string, values ...T) {
	t.Helper()
	checkValues(t, dtype, data, values...)
	tensor := restride.Tensor(values, int64(len(values))).GetTensor()
	if tensor.Dtype != dtype || string(tensor.Data) != data {
		t.Errorf("%T: got %v; want %v and %q", values, tensor, dtype, data)
	}
}

func TestEveryElementType(t *testing.T) {
	type celsius float32
	one32, one64 := "\x00\x00\x80\x3f", "\x00\x00\x00\x00\x00\x00\xf0\x3f"
	zeros, ones := strings.Repeat("\x00", 8), strings.Repeat("\xff", 8)
	checkBothWays(t, pb.Dtype_DTYPE_BOOL, "\x01\x00", true, false)
	checkBothWays[int8](t, pb.Dtype_DTYPE_INT8, "\xfe\x01", -2, 1)
	checkBothWays[int16](t, pb.Dtype_DTYPE_INT16, "\xfe\xff\x01\x00", -2, 1)
	checkBothWays[int32](t, pb.Dtype_DTYPE_INT32, "\xfe"+ones[:3], -2)
	checkBothWays[int64](t, pb.Dtype_DTYPE_INT64, "\xfe"+ones[:7], -2)
	checkBothWays[uint8](t, pb.Dtype_DTYPE_UINT8, "\xfe", 254)
	checkBothWays[uint16](t, pb.Dtype_DTYPE_UINT16, "\x01\x02", 0x0201)
	checkBothWays[uint32](t, pb.Dtype_DTYPE_UINT32, "\x01"+zeros[:3], 1)
	checkBothWays[uint64](t, pb.Dtype_DTYPE_UINT64, "\x01"+zeros[:7], 1)
	checkBothWays[float32](t, pb.Dtype_DTYPE_FLOAT32, one32, 1)
	checkBothWays[celsius](t, pb.Dtype_DTYPE_FLOAT32, one32, 1)
	checkBothWays[float64](t, pb.Dtype_DTYPE_FLOAT64, one64, 1)
	checkBothWays[complex64](t, pb.Dtype_DTYPE_COMPLEX64, zeros[:4]+one32, 1i)
	checkBothWays[complex128](t, pb.Dtype_DTYPE_COMPLEX128, zeros+one64, 1i)
	checkBothWays[float32](t, pb.Dtype_DTYPE_FLOAT32, "")
	checkValues(t, pb.Dtype_DTYPE_BOOL, "\x02\x00", true, false)
	checkValues[uint16](t, pb.Dtype_DTYPE_FLOAT16, "\x00\x3c", 0x3c00)
	checkValues[uint8](t, pb.Dtype_DTYPE_FLOAT8_E5M2, "\x3c", 0x3c)
}

func TestValuesOfAnotherType(t *testing.T) {
	_, err := restride.Values[float32](&restride.Result{Dtype: pb.Dtype_DTYPE_INT32})
	if err == nil || !strings.Contains(err.Error(), "DTYPE_INT32, which cannot be read as float32") {
		t.Errorf("got %v", err)
	}
}

func TestValuesShareMemoryOnlyIfAligned(t *testing.T) {
	data := restride.Tensor([]uint32{0, 0}, 2).GetTensor().Data
	for offset, want := range [][]byte{{7, 0, 0, 0}, {0, 0, 0, 0}} {
		result := &restride.Result{Dtype: pb.Dtype_DTYPE_UINT32, Data: data[offset : offset+4]}
		values, err := restride.Values[uint32](result)
		if err != nil {
			t.Fatal(err)
		}
		if values[0] = 7; !bytes.Equal(result.Data, want) {
			t.Errorf("at offset %d: got %v; want %v", offset, result.Data, want)
		}
	}
}

func TestErrorsFitTheStandardHelpers(t *testing.T) {
	client, err := restride.NewClient("unix:"+t.TempDir()+"/absent", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	_, err = client.Transform(ctx, restride.File("x.npy"))
	if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) ||
		status.Code(err) != codes.DeadlineExceeded {
		t.Errorf("got %v", err)
	}
}

func TestARequestThatCannotBeEncoded(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	// It waits for the request, which never comes.
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		return stream.RecvMsg(&pb.Batch{})
	}))
	go server.Serve(listener)
	defer server.Stop()
	client, err := restride.NewClient(listener.Addr().String(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	ctx, latin1 := context.Background(), "caf\xe9.npy"
	large := restride.Tensor(make([]uint8, 2<<20), 2<<20)
	_, unary := client.ListTensors(ctx, &pb.ListTensorsRequest{Path: latin1})
	_, inline := client.Transform(ctx, restride.File(latin1))
	_, upload := client.TransformBatch(ctx, &pb.Batch{Sources: []*pb.Source{large, restride.File(latin1)}})
	for _, err := range []error{unary, inline, upload} {
		if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), "invalid UTF-8") {
			t.Errorf("got %v", err)
		}
	}
}

func TestPrintingAClientShowsNoToken(t *testing.T) {
	client, err := restride.NewClient("localhost:1", &restride.Options{Token: "s3cret"})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
		if text := fmt.Sprintf(verb, client); strings.Contains(text, "s3cret") {
			t.Errorf("%s gives %s", verb, text)
		}
	}
}

func TestALocalEndingDoesNotMakeAnAddressLocal(t *testing.T) {
	for _, address := range []string{"tensors.invalid?.localhost:1", "tensors.invalid#.localhost:1"} {
		_, err := restride.NewClient(address, &restride.Options{Token: "s3cret"})
		if err == nil || !strings.Contains(err.Error(), "AllowPlaintextToken") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}
