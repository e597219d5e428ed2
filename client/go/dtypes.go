package restride

import (
	"reflect"
	"unsafe"

	pb "example.com/restride/restridepb"
)

const maxTensorBytes = 1 << 60

// Element is a type that has a dtype.
type Element interface {
	~bool | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// dtypes has the size of each dtype, and the kind that holds an element or else its bits.
var dtypes = map[pb.Dtype]struct {
	size   int64
	kind   reflect.Kind
	asBits bool
}{
	pb.Dtype_DTYPE_BOOL:          {1, reflect.Bool, false},
	pb.Dtype_DTYPE_INT8:          {1, reflect.Int8, false},
	pb.Dtype_DTYPE_INT16:         {2, reflect.Int16, false},
	pb.Dtype_DTYPE_INT32:         {4, reflect.Int32, false},
	pb.Dtype_DTYPE_INT64:         {8, reflect.Int64, false},
	pb.Dtype_DTYPE_UINT8:         {1, reflect.Uint8, false},
	pb.Dtype_DTYPE_UINT16:        {2, reflect.Uint16, false},
	pb.Dtype_DTYPE_UINT32:        {4, reflect.Uint32, false},
	pb.Dtype_DTYPE_UINT64:        {8, reflect.Uint64, false},
	pb.Dtype_DTYPE_FLOAT16:       {2, reflect.Uint16, true},
	pb.Dtype_DTYPE_BFLOAT16:      {2, reflect.Uint16, true},
	pb.Dtype_DTYPE_FLOAT32:       {4, reflect.Float32, false},
	pb.Dtype_DTYPE_FLOAT64:       {8, reflect.Float64, false},
	pb.Dtype_DTYPE_COMPLEX64:     {8, reflect.Complex64, false},
	pb.Dtype_DTYPE_COMPLEX128:    {16, reflect.Complex128, false},
	pb.Dtype_DTYPE_FLOAT8_E4M3FN: {1, reflect.Uint8, true},
	pb.Dtype_DTYPE_FLOAT8_E5M2:   {1, reflect.Uint8, true},
}

func kindOf[T Element]() reflect.Kind {
	var element T
	return reflect.TypeOf(element).Kind()
}

func dtypeOf[T Element]() pb.Dtype {
	kind := kindOf[T]()
	for dtype, each := range dtypes {
		if each.kind == kind && !each.asBits {
			return dtype
		}
	}
	panic("restride: no dtype for " + kind.String())
}

// byteCount is negative for an unknown dtype, a negative extent, or a size past the limit.
func byteCount(spec *pb.TensorSpec) int64 {
	size := dtypes[spec.GetDtype()].size
	if size == 0 {
		return -1
	}
	for _, extent := range spec.Shape {
		switch {
		case extent < 0:
			return -1
		case extent > 0 && size > maxTensorBytes/extent:
			size = maxTensorBytes + 1 // a later extent may still be 0
		default:
			size *= extent
		}
	}
	if size > maxTensorBytes {
		return -1
	}
	return size
}

// reinterpret views the same memory, which must be aligned for To.
func reinterpret[To, From Element](from []From) []To {
	if len(from) == 0 {
		return nil
	}
	var to To
	count := uintptr(len(from)) * unsafe.Sizeof(from[0]) / unsafe.Sizeof(to)
	return unsafe.Slice((*To)(unsafe.Pointer(&from[0])), count)
}

func isLittleEndian() bool {
	return reinterpret[byte]([]uint16{1})[0] == 1
}
