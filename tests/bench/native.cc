// C entry points to the public API, so that one process can time restride beside its peers on the
// same buffers. native.py is the other side. A failure ends the process.
#include <cstdlib>
#include <iostream>
#include <memory>

#include "echo.grpc.pb.h"
#include "grpcpp/grpcpp.h"
#include "kernels/copy_kernel.h"
#include "restride/batch.h"
#include "restride/client.h"
#include "restride/plan.h"
#include "restride/v1/service.pb.h"
#include "wire/convert.h"

namespace restride::bench {
namespace {

void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::abort();
}

template <typename T>
T Checked(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

class EchoService final : public Echo::Service {
  grpc::Status Repeat(grpc::ServerContext* /*context*/, const Payload* request,
                      Payload* response) override {
    *response = *request;
    return grpc::Status::OK;
  }
};

}  // namespace

struct Job {
  TensorView input;
  std::vector<Operation> operations;
  absl::Span<std::byte> output;
};

// What these make lives until the process ends, but for a client, which would keep reconnecting.
extern "C" {

Job* NewJob(const char* encoded_header, int header_size, const std::byte* input, size_t input_size,
            std::byte* output, size_t output_size) {
  v1::UploadHeader header;
  if (!header.ParseFromArray(encoded_header, header_size)) std::abort();
  return new Job{{Checked(wire::SpecFromWire(header.input().dtype(), header.input().shape())),
                  {input, input_size}},
                 Checked(wire::FromWire(header.operations())),
                 {output, output_size}};
}

ThreadPool* NewPool(int threads) { return new ThreadPool(threads); }

void PlanAndExecute(const Job* job, ThreadPool* pool) {
  const Plan plan = Checked(Plan::Create(job->input.spec, job->operations));
  Check(plan.Execute(job->input.data, job->output, {.pool = pool}));
}

// For a batch whose only source is the job's input.
std::vector<Part>* NewParts(const char* encoded_batch, int size) {
  v1::Batch batch;
  if (!batch.ParseFromArray(encoded_batch, size)) std::abort();
  return new std::vector<Part>(Checked(wire::PartsFromWire(batch)));
}

void PlanAndExecuteParts(const Job* job, const std::vector<Part>* parts) {
  const BatchPlan plan = Checked(BatchPlan::Create({job->input.spec}, *parts));
  Check(plan.Execute({job->input.data}, job->output));
}

// Not the public API, but the library's two loops for plain copies, as a yardstick.
void PlainCopy(std::byte* dst, const std::byte* src, int64_t size, bool bypass_cache) {
  const internal::VectorKernels& kernels = internal::GetVectorKernels();
  (bypass_cache ? kernels.stream : kernels.copy)(dst, src, size, {internal::kPrefetchBytes});
  internal::FlushStreams();
}

Client* NewClient(const char* address, const char* ca_file) {
  ClientOptions options;
  if (ca_file != nullptr) options.tls = TlsOptions{.ca_file = ca_file};
  return new Client(Checked(Client::Connect(address, options)));
}

void DeleteClient(const Client* client) { delete client; }

void CallServer(const Job* job, const Client* client) {
  Check(client->Transform(job->input, job->operations, job->output).status());
}

int StartEchoServer() {
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 6);
  builder.RegisterService(new EchoService);
  static const grpc::Server* const server = builder.BuildAndStart().release();
  return server != nullptr ? port : 0;
}

Echo::Stub* NewEchoStub(const char* address) {
  return Echo::NewStub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials())).release();
}

void CallEcho(const Job* job, Echo::Stub* stub) {
  Payload request;
  Payload response;
  request.set_data(job->input.data.data(), job->input.data.size());
  grpc::ClientContext context;
  if (!stub->Repeat(&context, request, &response).ok()) std::abort();
  response.data().copy(reinterpret_cast<char*>(job->output.data()), job->output.size());
}

}  // extern "C"
}  // namespace restride::bench
