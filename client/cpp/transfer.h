#ifndef RESTRIDE_CLIENT_CPP_TRANSFER_H_
#define RESTRIDE_CLIENT_CPP_TRANSFER_H_

#include "client/cpp/batch_message.h"
#include "client/cpp/connection.h"
#include "restride/client.h"

namespace restride::internal {

// Sends a batch or a map by whichever RPC suits it, and takes the results to the sink. After a
// broken attempt it asks for the rest, from the same version of every file.
absl::StatusOr<ResultInfo> Transfer(Connection& connection, const BatchView& batch, Sink& sink,
                                    const OutputRange& range);

absl::StatusOr<Explanation> Explain(Connection& connection, const BatchView& batch);

}  // namespace restride::internal

#endif  // RESTRIDE_CLIENT_CPP_TRANSFER_H_
