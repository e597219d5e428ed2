package restride

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "example.com/restride/restridepb"
)

func hasMasks(request *pb.Mapping) bool {
	return len(request.GetSamples()) > 0 && request.Samples[0].GetMask() != nil
}

// areResultsOf tells whether a batch could have results of this number and these shapes.
func areResultsOf(batch *pb.Batch, results []*pb.TensorSpec) bool {
	if batch.Map == nil {
		if len(batch.Results) == 0 {
			return len(results) == 1
		}
		return len(results) == len(batch.Results)
	}
	for _, spec := range results {
		if len(spec.Shape) == 0 || spec.Shape[0] != turns(batch) {
			return false
		}
	}
	if hasMasks(batch.Map) {
		return len(results) == 2*len(batch.Map.Recipes)
	}
	return len(results) == len(batch.Map.Recipes)
}

// turns is how many times the reply goes through the results: once for each sample of a map.
func turns(batch *pb.Batch) int64 {
	if samples := len(batch.GetMap().GetSamples()); samples > 0 {
		return int64(samples)
	}
	return 1
}

// reportLog checks the reports of all attempts against the request, the bytes and each other.
// Positions count the bytes of the whole reply, as a range does.
type reportLog struct {
	request     *pb.Mapping // nil if the batch has none
	sampleBytes int64
	begin, end  int64 // of the caller's range

	seen []*pb.SampleReport
	next int // the place in seen that the present attempt has reached
}

func newReportLog(batch *pb.Batch, header *pb.BatchHeader, begin int64) reportLog {
	log := reportLog{request: batch.Map, begin: begin, end: begin + header.ByteCount}
	for _, spec := range header.Results {
		log.sampleBytes += byteCount(spec) / turns(batch)
	}
	return log
}

// resume expects again the reports of the samples that end after position.
func (l *reportLog) resume(position int64) {
	for l.next > 0 && (l.sampleBytes == 0 || (l.seen[l.next-1].Sample+1)*l.sampleBytes > position) {
		l.next--
	}
}

// add takes a report that came at position, and tells whether it is new.
func (l *reportLog) add(report *pb.SampleReport, position int64) (bool, error) {
	switch {
	case l.next < len(l.seen):
		if !proto.Equal(report, l.seen[l.next]) {
			return false, dataLoss("the server's report of sample %d differs from the last attempt's", report.Sample)
		}
		l.next++
		return false, nil
	case !l.fits(report):
		return false, dataLoss("the server's report of sample %d does not fit the request", report.Sample)
	case !l.isInTurn(report.Sample, position):
		return false, dataLoss("the server's report of sample %d is out of place", report.Sample)
	}
	l.seen = append(l.seen, report)
	l.next++
	return true, nil
}

// checkNoneIsMissing is for when data has come up to position.
func (l *reportLog) checkNoneIsMissing(position int64) error {
	if sample, isDue := l.due(); isDue && sample*l.sampleBytes < position {
		return dataLoss("the server sent no report of sample %d before its bytes", sample)
	}
	return nil
}

// due gives the sample that the next report must be about, if that is known.
func (l *reportLog) due() (sample int64, isDue bool) {
	switch {
	case l.next < len(l.seen):
		return l.seen[l.next].Sample, true
	case !l.request.GetTrace() || l.sampleBytes == 0:
		return 0, false
	}
	return l.begin/l.sampleBytes + int64(len(l.seen)), true
}

func (l *reportLog) isInTurn(sample, position int64) bool {
	if due, isDue := l.due(); isDue && sample != due || len(l.seen) > 0 && sample <= l.seen[len(l.seen)-1].Sample {
		return false
	}
	start := sample * l.sampleBytes
	isInRange := start < l.end && start+l.sampleBytes > l.begin
	return l.sampleBytes == 0 || isInRange && (position <= start || position == l.begin)
}

func (l *reportLog) fits(report *pb.SampleReport) bool {
	if report.Sample < 0 || report.Sample >= int64(len(l.request.GetSamples())) {
		return false
	}
	if e := report.Error; e != nil {
		return l.request.ZeroBadSamples && len(report.Traces) == 0 && (!e.OfMask || hasMasks(l.request)) &&
			e.Code > 0 && e.Code <= int32(codes.Unauthenticated) && e.Reason != "" && e.Message != ""
	}
	for _, trace := range report.Traces {
		if len(trace.Matrix) != 6 {
			return false
		}
	}
	return l.request.Trace && len(report.Traces) == len(l.request.Recipes)
}
