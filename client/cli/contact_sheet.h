#ifndef RESTRIDE_CLIENT_CLI_CONTACT_SHEET_H_
#define RESTRIDE_CLIENT_CLI_CONTACT_SHEET_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/status/status.h"
#include "client/cpp/result_cursor.h"
#include "restride/client.h"

namespace restride::cli {

// Lays out the samples of a map in rows, each with its views side by side, and gives that as one
// RGB picture to another sink. Whatever the recipes did to the dtype, the scale of the values and
// the order of the axes is undone. It holds one row.
class ContactSheet final : public Sink {
 public:
  // The map has a trace and no masks, and fills whole rows. It and `sheet` must outlive this.
  ContactSheet(const Map& map, int64_t columns, Sink& sheet)
      : map_(map), columns_(columns), sheet_(sheet) {}

  absl::Status Begin(const ResultInfo& info) override;
  absl::Status Report(const SampleReport& report) override;
  absl::Status Write(absl::Span<const std::byte> data) override;

  // Of the sheet, after Begin.
  const ResultInfo& info() const { return info_; }

 private:
  // What a sample has in one result.
  struct View {
    TensorSpec spec;  // with three axes
    bool channels_first = false;
    int64_t height = 0;
    int64_t width = 0;
    int64_t channels = 0;
    int64_t left = 0;  // pixels into its sample's column
  };

  absl::Status DrawCell(size_t view);
  absl::Status EndSample();

  const Map& map_;
  const int64_t columns_;
  Sink& sheet_;
  ResultInfo info_;
  std::vector<View> views_;
  int64_t column_width_ = 0;
  internal::ResultCursor cursor_;
  std::map<int64_t, std::vector<Trace>> traces_;  // of the good samples that are still to come
  int64_t sample_ = 0;
  std::vector<std::byte> cell_;  // what has come of the view that is arriving
  std::vector<std::byte> row_;
};

}  // namespace restride::cli

#endif  // RESTRIDE_CLIENT_CLI_CONTACT_SHEET_H_
