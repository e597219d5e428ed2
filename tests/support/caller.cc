// The C++ client as a process that tests keep for many calls; see callers.py.
#include <iostream>
#include <string>
#include <vector>

#include "restride/client.h"

// NOLINTNEXTLINE(bugprone-exception-escape): wrong arguments may end it.
int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  restride::ClientOptions options{.timeout = absl::Seconds(std::stod(arguments.at(1))),
                                  .connect_timeout = absl::Seconds(std::stod(arguments.at(2)))};
  if (arguments.size() > 3) options.tls = {arguments.at(3), arguments.at(4), arguments.at(5)};
  const restride::Client client = restride::Client::Connect(arguments[0], options).value();
  int64_t size = 0;
  for (std::string token; std::cin >> size >> token;) {
    std::vector<std::byte> input(size);
    for (int64_t i = 0; i < size; ++i) input[i] = static_cast<std::byte>(i);
    const restride::Client caller =
        token == "none" ? client : client.WithMetadata({{"authorization", "Bearer " + token}});
    const auto result =
        caller.Transform(restride::TensorView{{restride::Dtype::kUint8, {size}}, input}, {});
    if (result.ok()) {
      std::cout << (result->data == input ? "OK" : "wrong bytes");
    } else {
      std::cout << absl::StatusCodeToString(result.status().code()) << " "
                << restride::ErrorReason(result.status());
    }
    std::cout << "\n" << std::flush;
  }
}
