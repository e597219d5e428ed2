package restride

import (
	"bytes"
	"io"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "example.com/restride/restridepb"
)

const (
	// For all sources together. Below this, waiting to be admitted costs more than it saves.
	maxInlineBytes = 1 << 20
	chunkBytes     = 512 << 10
)

// upload is the data of a source that follows the request in chunks.
type upload struct {
	source int
	size   int64
	data   io.ReaderAt
}

// splitUploads returns a batch that fits one message, and the data that follows it. The caller may
// replace the sources of that batch, but change nothing else.
func splitUploads(batch *pb.Batch, readers []io.ReaderAt) (*pb.Batch, []upload, error) {
	request := shallowCopy(batch)
	request.Sources = append([]*pb.Source(nil), request.Sources...)
	var uploads []upload
	room, wanted := maxInlineBytes, 0
	for i, source := range request.Sources {
		next := upload{source: i}
		data := inlineData(source)
		switch {
		case isUpload(source):
			if wanted++; wanted <= len(readers) {
				next.data = readers[wanted-1]
			}
		case len(data) > room:
			source = asUpload(source)
			request.Sources[i], next.data = source, bytes.NewReader(data)
		default:
			room -= len(data)
			continue
		}
		if next.size = uploadSize(source); next.size < 0 {
			return nil, nil, invalid("sources[%d] has no valid dtype and size: %v", i, source)
		}
		if data != nil && int64(len(data)) != next.size {
			return nil, nil, sizeMismatch("sources[%d] has %d bytes; its dtype and shape need %d", i, len(data), next.size)
		}
		uploads = append(uploads, next)
	}
	if wanted != len(readers) {
		return nil, nil, invalid("%d of the sources are uploads, but the data of %d was given", wanted, len(readers))
	}
	return request, uploads, nil
}

func inlineData(source *pb.Source) []byte {
	if tensor := source.GetTensor(); tensor != nil {
		return tensor.Data
	}
	return source.GetPicture().GetData()
}

func isUpload(source *pb.Source) bool {
	_, isPicture := source.GetPicture().GetContent().(*pb.Picture_UploadBytes)
	return isPicture || source.GetUpload() != nil
}

// asUpload describes an inline tensor or picture without its data.
func asUpload(source *pb.Source) *pb.Source {
	if tensor := source.GetTensor(); tensor != nil {
		spec := &pb.TensorSpec{Dtype: tensor.Dtype, Shape: tensor.Shape}
		return &pb.Source{Kind: &pb.Source_Upload{Upload: spec}}
	}
	picture := shallowCopy(source.GetPicture())
	picture.Content = &pb.Picture_UploadBytes{UploadBytes: int64(len(picture.GetData()))}
	return &pb.Source{Kind: &pb.Source_Picture{Picture: picture}}
}

// uploadSize is negative if the source is not valid.
func uploadSize(source *pb.Source) int64 {
	if spec := source.GetUpload(); spec != nil {
		return byteCount(spec)
	}
	return source.GetPicture().GetUploadBytes()
}

// sendUploads returns only its own errors. If send fails, the reply's status says why.
func sendUploads(uploads []upload, send func(chunk []byte) error) error {
	// Read one byte more than is sent, to notice data that is too long.
	buffer := make([]byte, chunkBytes+1)
	for _, u := range uploads {
		for at, last := int64(0), false; !last; at += chunkBytes {
			size := u.size - at
			if last = size <= chunkBytes; !last {
				size = chunkBytes
			}
			n, err := u.data.ReadAt(buffer[:size+1], at)
			switch {
			case err != nil && err != io.EOF:
				return err
			case int64(n) < size:
				return sizeMismatch("the data of sources[%d] ends after %d of %d bytes", u.source, at+int64(n), u.size)
			case last && int64(n) > size:
				return sizeMismatch("the data of sources[%d] has more than its %d bytes", u.source, u.size)
			}
			// Without stats handlers, gRPC is done with the buffer when send returns.
			if send(buffer[:size]) != nil {
				return nil
			}
		}
	}
	return nil
}

// shallowCopy shares the values of all fields, however many the contract gains. Nil gives an empty
// message.
func shallowCopy[M proto.Message](message M) M {
	from := message.ProtoReflect()
	to := from.New()
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		to.Set(field, value)
		return true
	})
	to.SetUnknown(from.GetUnknown())
	return to.Interface().(M)
}
