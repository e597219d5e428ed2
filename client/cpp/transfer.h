#ifndef RESTRIDE_CLIENT_CPP_TRANSFER_H_
#define RESTRIDE_CLIENT_CPP_TRANSFER_H_

#include "client/cpp/connection.h"
#include "restride/client.h"
#include "restride/v1/tensor.pb.h"

namespace restride::internal {

// Sends a chain by whichever RPC suits it, and takes the result to the sink. After a broken
// attempt it asks for the rest.
absl::StatusOr<ResultInfo> Transfer(Connection& connection, const Source& source,
                                    absl::Span<const Operation> operations, Sink& sink,
                                    const OutputRange& range);

// For a source that is not a RemoteFile.
const TensorSpec& LocalSpec(const Source& source);

v1::FileSource ToWire(const RemoteFile& file);
absl::StatusOr<ResultInfo> FromWire(const v1::ResultHeader& header);

}  // namespace restride::internal

#endif  // RESTRIDE_CLIENT_CPP_TRANSFER_H_
