// The C++ client of restride.v1.TensorTransformService. Later releases may add members at the end
// of a struct, so prefer designated initialisers.
#ifndef RESTRIDE_CLIENT_H_
#define RESTRIDE_CLIENT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "restride/batch.h"
#include "restride/format.h"
#include "restride/ops.h"
#include "restride/promotion.h"
#include "restride/shape.h"
#include "restride/status.h"
#include "restride/stored.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace restride {

namespace internal {
class Connection;
}  // namespace internal

struct Tensor {
  TensorSpec spec;
  std::vector<std::byte> data;
};

// How a picture becomes a tensor of height, width and channels.
struct PictureOptions {
  // 3, 4 and 1 channels of uint8, as from Pillow's convert; or the file's own samples.
  enum class Mode : uint8_t { kRgb = 1, kRgba, kL, kUnchanged };

  Mode mode = Mode::kRgb;
  bool orient = true;  // apply the EXIF orientation
  // A JPEG may be decoded at down to an eighth of its size, as by Pillow's draft, where the resize
  // that follows still shrinks it. Sizes and positions stay those of the full picture.
  bool draft = false;

  bool operator==(const PictureOptions&) const = default;
};

// Dense, row-major data that the caller keeps alive until the call returns.
struct TensorView {
  TensorSpec spec;
  absl::Span<const std::byte> data;
  // If set, the data is a picture file. It travels as it is, and the source is its pixels.
  std::optional<PictureOptions> picture{};
};

// The view of such a file.
TensorView EncodedPicture(absl::Span<const std::byte> file, const PictureOptions& options = {});

// Data that need never be in memory whole. `read` fills `out` with the bytes from `offset` on. It
// runs on the calling thread, and starts again from 0 if the call is retried.
struct TensorReader {
  TensorSpec spec;
  std::function<absl::Status(int64_t offset, absl::Span<std::byte> out)> read;
  std::optional<PictureOptions> picture{};  // as in TensorView
};

// A tensor under the server's data root, in a file or in a folder that is a store.
struct RemoteFile {
  std::string path;
  std::optional<std::string> tensor{};  // its name, if the file or store has several
  std::optional<Dtype> dtype{};         // for a raw file, and for bfloat16 and float8 in .npy
  std::optional<Shape> raw_shape{};     // set for a file without a header; one extent may be -1
  int64_t raw_offset = 0;
  std::string version{};  // from an earlier ResultInfo; the call fails if the file has changed
  bool raw_big_endian = false;
  PictureOptions picture{};  // for a picture
};

using Source = std::variant<TensorView, TensorReader, RemoteFile>;

// Chains on many sources, joined, with one result or many. restride/batch.h has Part and the
// limits.
struct Batch {
  std::vector<Source> sources;
  std::vector<Part> parts;
  std::vector<int64_t> results{};  // places in `parts`; empty: the last part
};

struct Sample {
  Source picture;     // of height, width and perhaps channels
  uint64_t seed = 0;  // decides the draws
  // Follows the picture's geometry. A picture file gives its own numbers, unless its mode is kL.
  // All samples have one, or none has.
  std::optional<Source> mask{};
};

// Recipes on samples. There is a result for each recipe, and then, with masks, one for each
// recipe's masks. Each is a stack, whose item i depends only on the recipes and on sample i.
struct Map {
  std::vector<std::string> recipes;  // the JSON of a restride.v1.Recipe, for each view
  std::vector<Sample> samples{};
  // A sample that is missing, damaged or unfit gives zeros and a report, and does not fail the
  // call.
  bool zero_bad_samples = false;
  bool trace = false;                 // good samples have reports too
  std::optional<double> mask_fill{};  // where the picture is filled; absent: 255
  // The masks were drawn on upright pictures. Without this, a picture that has a mask and would be
  // turned by its orientation is a bad sample, since a mask may have been drawn either way.
  bool upright_masks = false;
};

// What a recipe drew for a sample.
struct Trace {
  std::vector<Operation> operations;  // they make the result from the picture
  // Row-major, 2 by 3: it takes (x, y, 1) in the picture to its place in the result.
  std::array<double, 6> matrix{};
};

struct SampleReport {
  int64_t sample = 0;           // a place in Map::samples
  absl::Status status{};        // of a bad sample: its error, with ErrorReason
  bool of_mask = false;         // that error is about the mask
  std::vector<Trace> traces{};  // of a good sample: one for each recipe
};

struct MapResult {
  std::vector<Tensor> values;         // one for each recipe
  std::vector<Tensor> masks;          // likewise, if the samples have masks
  std::vector<SampleReport> reports;  // in order: of the bad samples, or with Map::trace of all
};

// Bytes of a result, or of several results in the order in which a Sink takes them.
struct OutputRange {
  int64_t offset = 0;
  std::optional<int64_t> length{};  // absent: all the rest
};

struct ResultInfo {
  TensorSpec spec;             // of the whole result; of a batch with several, the first
  int64_t byte_count = 0;      // in the range
  std::string source_version;  // empty unless the only source is a RemoteFile
  // The same for every result, and for every source: of a map, each picture and then its mask.
  std::vector<TensorSpec> specs{};
  std::vector<std::string> source_versions{};
  int64_t sample_count = 0;  // of a map
};

// Takes results as they arrive, on the calling thread. A batch's come end to end. A map's come
// sample by sample: what the first sample has in each result, then the second, and so on. Retries
// are invisible here: Begin comes once, and then each byte and each report once, in order. They are
// right only if the call returns OK. An error from any method ends the call with that error.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual absl::Status Begin(const ResultInfo& info) = 0;
  virtual absl::Status Write(absl::Span<const std::byte> data) = 0;
  // For a map. A sample's report comes before its first byte.
  virtual absl::Status Report(const SampleReport& /*report*/) { return absl::OkStatus(); }
};

struct Promotion {
  Shape shape;
  std::optional<Dtype> dtype;  // absent if no dtypes were given
};

// The functions of restride/format.h.
enum class FormatQuery : uint8_t {
  kNewTensor,
  kBaseFormat,
  kFormatUnit,
  kStorageFormat,
  kStorageShape,
  kStorageShapeForConversion,
  kFormatWhenContiguous,
  kDefiniteAfterReshape,
};

struct FormatQuestion {
  FormatQuery query = FormatQuery::kNewTensor;
  Shape shape{};
  std::optional<Dtype> dtype{};  // needed for a storage shape in the FRACTAL_NZ family
  Format format = Format::kNd;
  Shape base_shape{};    // for kFormatWhenContiguous
  bool has_data = true;  // likewise
};

// The members that the query answers are set.
struct FormatAnswer {
  std::optional<Format> base_format;
  std::optional<Format> storage_format;
  std::optional<Shape> storage_shape;
  std::optional<bool> definite_after_reshape;
};

// Memory, stages and plan are for people, and may change in any release.
struct Explanation {
  ResultInfo result;
  int64_t memory_bytes = 0;
  int stage_count = 0;
  std::string plan;
  std::optional<ops::SliceByBounds> equivalent_slice;  // of the chain's last SliceByView
  // For each source, in order. Empty if none has chunks or attributes. It ends early, after at
  // least one, once it passes 512 KiB.
  std::vector<StoredInfo> stored{};
};

struct Entry {
  enum class Kind : uint8_t { kDirectory = 1, kFile, kTensor };

  std::string name;
  Kind kind = Kind::kFile;
  int64_t byte_count = 0;
  std::optional<Dtype> dtype;  // of a tensor, if restride has that dtype
  Shape shape;
  // Otherwise what keeps it from being read: a dtype, or a codec. Such a tensor of a .safetensors
  // file opens as Dtype::kUint8.
  std::string foreign_dtype{};
  std::string source_version{};  // of a tensor or member, for RemoteFile::version
  StoredInfo stored{};           // of a tensor
  int64_t offset = 0;            // of the data of a tar's member, which is a kFile; otherwise 0
};

struct ListOptions {
  bool tensors = false;  // list the tensors of a checkpoint's or Zarr store's folder, not its files
};

struct Listing {
  std::vector<Entry> entries;
  int64_t outside_links = 0;  // left out, because they lead outside the data root
};

// Paths of PEM files.
struct TlsOptions {
  std::string ca_file{};    // empty: the system's authorities
  std::string cert_file{};  // with key_file, for mutual TLS
  std::string key_file{};
  std::string server_name{};  // expected in the server's certificate; empty: the address's host
};

// Headers by name, in printable ASCII. The server logs x-request-id and the trace id of
// traceparent.
using Metadata = std::map<std::string, std::string>;

struct ClientOptions {
  std::optional<TlsOptions> tls{};
  std::string token{};
  // For each call, retries included. Until then, a call keeps trying a server that is busy.
  absl::Duration timeout = absl::InfiniteDuration();
  // How long a call keeps trying while no server answers at all.
  absl::Duration connect_timeout = absl::Seconds(3);
  Metadata metadata{};
  // Without TLS, a token or an authorization header goes only to a Unix socket, localhost or a
  // loopback address. Set this where something else encrypts, such as a service mesh.
  bool allow_plaintext_token = false;
};

// Thread-safe and cheap to copy. Calls block. They return the server's status, with ErrorReason.
class Client {
 public:
  // `addresses` is one HOST:PORT or unix:PATH, or several with commas between. Calls are spread
  // over them, and over all that each name resolves to. Nothing connects before the first call.
  static absl::StatusOr<Client> Connect(const std::string& addresses,
                                        const ClientOptions& options = {});

  // On a channel of the caller's making, so options.tls is not used, and the channel is trusted
  // with the token.
  explicit Client(std::shared_ptr<grpc::Channel> channel, const ClientOptions& options = {});

  // A client on the same connections that sends these headers too, in place of any of their names.
  Client WithMetadata(const Metadata& metadata) const;

  // A small input travels in the request, and a large one in chunks while the result comes back.
  absl::StatusOr<Tensor> Transform(const Source& source,
                                   absl::Span<const Operation> operations) const;
  absl::StatusOr<ResultInfo> Transform(const Source& source, absl::Span<const Operation> operations,
                                       Sink& sink, const OutputRange& range = {}) const;
  // `output` has exactly the size of the result or range, and does not overlap the source.
  absl::StatusOr<ResultInfo> Transform(const Source& source, absl::Span<const Operation> operations,
                                       absl::Span<std::byte> output,
                                       const OutputRange& range = {}) const;

  // The same three for a batch. Local sources past the first MiB are uploaded in their order, which
  // takes the server least memory if the results use them in that order too.
  absl::StatusOr<std::vector<Tensor>> TransformBatch(const Batch& batch) const;
  absl::StatusOr<ResultInfo> TransformBatch(const Batch& batch, Sink& sink,
                                            const OutputRange& range = {}) const;
  absl::StatusOr<ResultInfo> TransformBatch(const Batch& batch, absl::Span<std::byte> output,
                                            const OutputRange& range = {}) const;

  // And for a map, in one call too.
  absl::StatusOr<MapResult> TransformMap(const Map& map) const;
  absl::StatusOr<ResultInfo> TransformMap(const Map& map, Sink& sink,
                                          const OutputRange& range = {}) const;

  absl::StatusOr<Tensor> Slice(const Source& source, const std::string& expression) const;
  absl::StatusOr<Tensor> Reverse(const Source& source, const std::vector<int64_t>& axes) const;
  absl::StatusOr<Tensor> ReverseSequence(const Source& source, const std::vector<int64_t>& lengths,
                                         int64_t batch_axis, int64_t seq_axis) const;

  absl::StatusOr<Promotion> PromoteShapes(absl::Span<const Shape> shapes,
                                          absl::Span<const Dtype> dtypes = {},
                                          PromotionRules rules = PromotionRules::kTorch) const;
  absl::StatusOr<FormatAnswer> InferFormat(const FormatQuestion& question) const;

  // Reads and sends no tensor data, so a TensorView needs only its spec. An encoded picture needs
  // its bytes; one that would be uploaded is explained as an upload of its pixels.
  absl::StatusOr<Explanation> Explain(const Source& source,
                                      absl::Span<const Operation> operations) const;
  absl::StatusOr<Explanation> ExplainBatch(const Batch& batch) const;
  absl::StatusOr<Explanation> ExplainMap(const Map& map) const;

  // All pages of a directory under the data root, or of the tensors in a file.
  absl::StatusOr<Listing> List(const std::string& path, const ListOptions& options = {}) const;
  // Only the entries of that.
  absl::StatusOr<std::vector<Entry>> ListTensors(const std::string& path = "") const;

  // OK if the server says that it is serving.
  absl::Status CheckHealth() const;

 private:
  explicit Client(std::shared_ptr<internal::Connection> connection);

  std::shared_ptr<internal::Connection> connection_;
};

}  // namespace restride

#endif  // RESTRIDE_CLIENT_H_
