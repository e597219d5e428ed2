package restride

import (
	"context"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "example.com/restride/restridepb"
)

// transfer is the attempts at one batch. It checks their replies, and joins them into one.
type transfer struct {
	batch   *pb.Batch
	uploads []upload
	options *StreamOptions
	w       io.Writer

	header   *pb.BatchHeader // of the first reply
	received int64
	reports  reportLog
}

type reply interface {
	GetHeader() *pb.BatchHeader
	GetReports() []*pb.SampleReport
	GetData() []byte
}

// attempt asks for what is still missing.
func (t *transfer) attempt(ctx context.Context, s stub) outcome {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if len(t.uploads) == 0 {
		stream, err := s.TransformBatch(ctx, &pb.TransformBatchRequest{Batch: t.batch, Range: t.rest()})
		if err != nil {
			return outcome{status: err}
		}
		return t.receive(stream, func() (reply, error) { return stream.Recv() })
	}

	stream, err := s.TransformBatchUpload(ctx)
	if err != nil {
		return outcome{status: err}
	}
	// Sent from here, because the first reply changes t.batch. If it fails, Recv says why.
	header := &pb.BatchUploadHeader{Batch: t.batch, Range: t.rest(), Overlap: true}
	_ = stream.Send(&pb.TransformBatchUploadRequest{Header: header})
	sent := make(chan error, 1)
	go func() {
		err := t.send(stream)
		if err != nil {
			cancel()
		}
		sent <- err
	}()
	o := t.receive(stream, func() (reply, error) { return stream.Recv() })
	cancel()
	if err := <-sent; err != nil {
		o.local = err
	}
	return o
}

// position is that of the next byte, in the whole reply.
func (t *transfer) position() int64 {
	return t.options.Range.GetOffset() + t.received
}

func (t *transfer) rest() *pb.OutputRange {
	rest := shallowCopy(t.options.Range)
	rest.Offset = t.position()
	if rest.Length != nil {
		rest.Length = proto.Int64(*rest.Length - t.received)
	}
	return rest
}

func (t *transfer) send(stream pb.TensorTransformService_TransformBatchUploadClient) error {
	// The server sends its metadata once it has memory for the call, and none if it refuses.
	if admitted, _ := stream.Header(); admitted == nil {
		return nil
	}
	err := sendUploads(t.uploads, func(chunk []byte) error {
		return stream.Send(&pb.TransformBatchUploadRequest{Data: chunk})
	})
	if err != nil {
		return err
	}
	return stream.CloseSend()
}

func (t *transfer) receive(stream grpc.ClientStream, next func() (reply, error)) (o outcome) {
	for replies := 0; o.local == nil; replies++ {
		message, err := next()
		if err != nil {
			if o.trailer = stream.Trailer(); err == io.EOF {
				o.local = t.onEnd(replies)
			} else {
				o.status = err
			}
			return o
		}
		if replies == 0 {
			o.local = t.onHeader(message.GetHeader())
		}
		if o.local == nil {
			o.local = t.onReports(message)
		}
		if o.local == nil {
			o.local = t.onData(message.GetData())
			o.gotData = o.gotData || len(message.GetData()) > 0
		}
	}
	return o
}

func (t *transfer) onHeader(header *pb.BatchHeader) error {
	if header == nil {
		return dataLoss("the server's reply does not start with a header")
	}
	if !t.fits(header) {
		return dataLoss("the server's header does not fit the request")
	}
	if t.header != nil {
		t.reports.resume(t.position())
		return nil
	}
	t.header, t.reports = header, newReportLog(t.batch, header, t.position())
	// A retry must read the same version of every file.
	for i, source := range t.batch.Sources {
		if source.GetFile() != nil {
			file := shallowCopy(source.GetFile())
			file.Version = header.SourceVersions[i]
			t.batch.Sources[i] = &pb.Source{Kind: &pb.Source_File{File: file}}
		}
	}
	if t.options.OnHeader == nil {
		return nil
	}
	return t.options.OnHeader(proto.Clone(header).(*pb.BatchHeader))
}

// fits tells whether a header could be the answer to the present attempt.
func (t *transfer) fits(header *pb.BatchHeader) bool {
	if t.header != nil {
		whole := shallowCopy(header)
		whole.ByteCount += t.received
		return proto.Equal(whole, t.header)
	}
	if !areResultsOf(t.batch, header.Results) || len(header.SourceVersions) != len(t.batch.Sources) {
		return false
	}
	total := int64(0)
	for _, spec := range header.Results {
		size := byteCount(spec)
		if total += size; size < 0 || total > maxTensorBytes {
			return false
		}
	}
	wanted := t.rest()
	if wanted.Offset < 0 || header.ByteCount < 0 || header.ByteCount > total-wanted.Offset {
		return false
	}
	if wanted.Length != nil {
		return header.ByteCount == *wanted.Length
	}
	return header.ByteCount == total-wanted.Offset
}

func (t *transfer) onReports(message reply) error {
	if len(message.GetReports()) > 0 && len(message.GetData()) > 0 {
		return dataLoss("the server sent reports and data in one message")
	}
	for _, report := range message.GetReports() {
		isNew, err := t.reports.add(report, t.position())
		if isNew && t.options.OnReport != nil {
			err = t.options.OnReport(proto.Clone(report).(*pb.SampleReport))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *transfer) onData(data []byte) error {
	if int64(len(data)) > t.header.ByteCount-t.received {
		return dataLoss("the server sent more than the %d bytes that it announced", t.header.ByteCount)
	}
	if len(data) == 0 {
		return nil
	}
	t.received += int64(len(data))
	if err := t.reports.checkNoneIsMissing(t.position()); err != nil {
		return err
	}
	n, err := t.w.Write(data)
	if err == nil && n < len(data) {
		return io.ErrShortWrite
	}
	return err
}

func (t *transfer) onEnd(replies int) error {
	if replies == 0 {
		return t.onHeader(nil)
	}
	if t.received < t.header.ByteCount {
		return dataLoss("the server sent %d of the %d bytes that it announced", t.received, t.header.ByteCount)
	}
	return nil
}
