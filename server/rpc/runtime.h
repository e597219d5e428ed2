#ifndef RESTRIDE_SERVER_RPC_RUNTIME_H_
#define RESTRIDE_SERVER_RPC_RUNTIME_H_

#include <algorithm>
#include <memory>
#include <utility>

#include "base/buffer.h"
#include "restride/thread_pool.h"
#include "server/admission/admission.h"
#include "server/admission/watchdog.h"
#include "server/options.h"
#include "server/secret_files.h"
#include "storage/header_cache.h"

namespace restride::server {

class Storages;

// What all calls share. Every member is thread-safe.
struct Runtime {
  static constexpr int64_t kMaxIdleBytes = int64_t{1} << 30;
  static constexpr int64_t kMaxHeaderCacheBytes = 256 << 20;

  explicit Runtime(Options server_options) : options(std::move(server_options)) {}

  const Options options;
  SecretFiles secrets{options};
  internal::HeaderCache headers{std::min(options.memory_budget / 16, kMaxHeaderCacheBytes)};
  ThreadPool threads{options.threads};
  const std::shared_ptr<internal::BufferPool> buffers = std::make_shared<internal::BufferPool>(
      std::min(options.memory_budget / 2, kMaxIdleBytes), options.memory_budget);
  Admission admission{options};
  Watchdog watchdog{options, admission};
  const Storages* storages = nullptr;  // set before the first call
};

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_RPC_RUNTIME_H_
