package restride

import (
	"reflect"
	"unsafe"

	"google.golang.org/grpc/codes"

	pb "example.com/restride/restridepb"
)

// Go cannot recover from an allocation that fails, and one broadcast can ask for a terabyte.
const maxResultBytes = 1<<31 - 16

// Result is a tensor that the caller owns.
type Result struct {
	Dtype pb.Dtype
	Shape []int64
	// Data is row-major and little-endian.
	Data []byte
	// Reports are of a map's bad samples, or with Trace of all, in order. Its results share them.
	Reports []*pb.SampleReport
}

// Values returns the elements of a result, and fails if T is not their type. The floats of 16 and
// 8 bits come as their bits, in uint16 and uint8. The slice shares its memory with Data, unless it
// is of bool or Data has been replaced by a slice that is not aligned.
func Values[T Element](result *Result) ([]T, error) {
	kind, data := kindOf[T](), result.Data
	if dtypes[result.Dtype].kind != kind {
		return nil, invalid("the result is %v, which cannot be read as %v", result.Dtype, kind)
	}
	var element T
	if kind == reflect.Bool {
		// Any byte but 0 is true, whereas Go relies on 1.
		flags := make([]bool, len(data))
		for i, b := range data {
			flags[i] = b != 0
		}
		return reinterpret[T](flags), nil
	}
	if len(data) > 0 && uintptr(unsafe.Pointer(&data[0]))%unsafe.Alignof(element) != 0 {
		data = alignedBytes(int64(len(data)))
		copy(data, result.Data)
	}
	return reinterpret[T](data), nil
}

func alignedBytes(size int64) []byte {
	return reinterpret[byte](make([]uint64, (size+7)/8))[:size:size]
}

// collector is the writer that cuts a reply into its results. They take turns, each with an equal
// share of its bytes every time.
type collector struct {
	turns   int64
	results []*Result
	reports []*pb.SampleReport

	shares   int    // how many have been begun
	unfilled []byte // of the last of them
}

func (c *collector) begin(header *pb.BatchHeader) error {
	if header.ByteCount > maxResultBytes {
		return newError(codes.ResourceExhausted, "LIMIT_EXCEEDED",
			"the results have %d bytes; stream those of 2 GiB or more", header.ByteCount)
	}
	for _, spec := range header.Results {
		c.results = append(c.results, &Result{Dtype: spec.Dtype, Shape: spec.Shape, Data: alignedBytes(byteCount(spec))})
	}
	return nil
}

func (c *collector) add(report *pb.SampleReport) error {
	c.reports = append(c.reports, report)
	return nil
}

func (c *collector) Write(chunk []byte) (int, error) {
	for rest := chunk; len(rest) > 0; {
		if len(c.unfilled) == 0 {
			turn, data := c.shares/len(c.results), c.results[c.shares%len(c.results)].Data
			size := len(data) / int(c.turns)
			c.unfilled = data[turn*size:][:size]
			c.shares++
		}
		n := copy(c.unfilled, rest)
		rest, c.unfilled = rest[n:], c.unfilled[n:]
	}
	return len(chunk), nil
}

func (c *collector) finish() []*Result {
	for _, result := range c.results {
		result.Reports = c.reports
	}
	return c.results
}
