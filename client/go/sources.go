package restride

import pb "example.com/restride/restridepb"

// Tensor is the source with these row-major values, which it does not copy. No shape is a scalar.
// For a dtype that Go lacks, pass its bits and then set the Dtype of the source's tensor.
func Tensor[T Element](values []T, shape ...int64) *pb.Source {
	tensor := &pb.Tensor{Dtype: dtypeOf[T](), Shape: shape, Data: reinterpret[byte](values)}
	return &pb.Source{Kind: &pb.Source_Tensor{Tensor: tensor}}
}

// Picture is the source whose pixels the server decodes from a picture, which it does not copy.
func Picture(encoded []byte) *pb.Source {
	picture := &pb.Picture{Content: &pb.Picture_Data{Data: encoded}}
	return &pb.Source{Kind: &pb.Source_Picture{Picture: picture}}
}

// File is the source at a path under the server's data root.
func File(path string) *pb.Source {
	return &pb.Source{Kind: &pb.Source_File{File: &pb.FileSource{Path: path}}}
}
