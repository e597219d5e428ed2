#ifndef RESTRIDE_SERVER_PERIODIC_H_
#define RESTRIDE_SERVER_PERIODIC_H_

#include <chrono>
#include <functional>
#include <thread>

namespace restride::server {

// Runs `work` after each `period`, on a thread that ends with the result.
std::jthread RunPeriodically(std::chrono::milliseconds period, std::function<void()> work);

// The same, and once at the start.
std::jthread RunNowAndPeriodically(std::chrono::milliseconds period, std::function<void()> work);

}  // namespace restride::server

#endif  // RESTRIDE_SERVER_PERIODIC_H_
