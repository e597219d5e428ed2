#include "server/rpc/endless_calls.h"

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "grpcpp/server_context.h"
#include "grpcpp/support/server_interceptor.h"

namespace restride::server {

using grpc::experimental::InterceptionHookPoints;

// An interceptor is the one way to reach the calls of gRPC's own health service.
class EndlessCalls::Entry final : public grpc::experimental::Interceptor {
 public:
  Entry(EndlessCalls& calls, grpc::ServerContextBase* context) : calls_(calls), context_(context) {}

  ~Entry() override { Unlist(); }

  // A call is listed only between its start and its status, while its context is whole.
  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(InterceptionHookPoints::POST_RECV_INITIAL_METADATA)) {
      const internal::Lock lock(calls_.mutex_);
      calls_.open_.insert(context_);
    }
    if (batch->QueryInterceptionHookPoint(InterceptionHookPoints::PRE_SEND_STATUS)) Unlist();
    batch->Proceed();
  }

 private:
  void Unlist() {
    const internal::Lock lock(calls_.mutex_);
    calls_.open_.erase(context_);
  }

  EndlessCalls& calls_;
  grpc::ServerContextBase* context_;
};

class EndlessCalls::Factory final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  explicit Factory(EndlessCalls& calls) : calls_(calls) {}

  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* info) override {
    const std::string_view method = info->method() != nullptr ? info->method() : "";
    const bool endless =
        method == "/grpc.health.v1.Health/Watch" || method.ends_with("/ServerReflectionInfo");
    return endless ? new Entry(calls_, info->server_context()) : nullptr;
  }

 private:
  EndlessCalls& calls_;
};

void EndlessCalls::Track(grpc::ServerBuilder& builder) {
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<Factory>(*this));
  builder.experimental().SetInterceptorCreators(std::move(factories));
}

void EndlessCalls::CancelAll() {
  const internal::Lock lock(mutex_);
  for (grpc::ServerContextBase* context : open_) context->TryCancel();
}

}  // namespace restride::server
