#ifndef RESTRIDE_SERVER_METHODS_JOB_H_
#define RESTRIDE_SERVER_METHODS_JOB_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/pipeline.h"
#include "restride/v1/batch.pb.h"
#include "server/methods/sources.h"
#include "server/methods/upload.h"
#include "server/rpc/call.h"

namespace restride::server {

// What one call computes: a range of the results of some parts, planned against the call's sources.
// The call and the sources must outlive it.
class Job {
 public:
  struct Request {
    std::vector<Part> parts;
    std::vector<int64_t> results{};
    v1::OutputRange range{};
    bool overlap = false;               // for an upload
    const v1::Batch* mapped = nullptr;  // a batch whose map has been checked; it outlives the job
  };

  static absl::StatusOr<Job> Plan(Call& call, Sources& sources, Request request);

  const internal::Graph& graph() const { return *graph_; }
  const internal::Pipeline& pipeline() const { return pipeline_; }

  // Everything but the request.
  int64_t memory_bytes() const;

  // Reserves that memory, and then computes the range one slab at a time and sends each in chunks,
  // the first with `header`. Chunks without data fill a long silence.
  absl::Status Serve(const google::protobuf::Message& header) const;

 private:
  Job(Call& call, Sources& sources, std::shared_ptr<const internal::Graph> graph,
      internal::Pipeline pipeline);

  static absl::StatusOr<Job> Build(Call& call, Sources& sources,
                                   std::shared_ptr<const internal::Graph> graph,
                                   internal::ByteRange range, bool overlap,
                                   internal::PipelineOptions options, internal::Meter meter);
  int64_t window_bytes() const;
  // `upload` may be null.
  absl::Status Send(const google::protobuf::Message* header, Upload* upload) const;
  // Sends the reports of some samples, after the header if that is still to go.
  absl::Status Report(std::pair<int64_t, int64_t> samples,
                      const google::protobuf::Message*& header) const;
  // Lets all of the upload slide past its reductions.
  absl::Status PlayPrelude(Upload& upload) const;
  internal::Run run() const;
  absl::Status Produce(internal::ByteRange slab, absl::Span<std::byte> out, Upload* upload) const;

  Call* call_;
  Sources* sources_;
  std::shared_ptr<const internal::Graph> graph_;
  internal::Pipeline pipeline_;
  const v1::Batch* mapped_ = nullptr;
  std::function<bool(int64_t)> grow_;
  std::optional<int64_t> window_span_;  // absent unless an upload slides through its window
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_METHODS_JOB_H_
