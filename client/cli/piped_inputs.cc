#include "client/cli/piped_inputs.h"

#include <unistd.h>

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/errors.h"
#include "client/cli/scratch_file.h"
#include "client/cli/streams.h"

namespace restride::cli {
namespace {

using internal::Descriptor;

// By the path as typed.
std::map<std::string, Descriptor>& PipedFiles() {
  static std::map<std::string, Descriptor> files;
  return files;
}

std::string PathOf(const Descriptor& file) { return absl::StrCat("/proc/self/fd/", file.get()); }

std::string NameOfPipe(const std::string& path) {
  return path == "-" ? "standard input" : internal::Quoted(path);
}

absl::StatusOr<Descriptor> FileFromStream(const std::string& path) {
  ASSIGN_OR_RETURN(Descriptor stream, OpenStream(path, Direction::kIn));
  // A whole file, as after `< x.npy`, needs no copy.
  if (lseek(stream.get(), 0, SEEK_CUR) == 0 && internal::File::Open(PathOf(stream)).ok()) {
    return stream;
  }
  ASSIGN_OR_RETURN(ScratchFile copy, ScratchFile::Create());
  std::string buffer;
  for (int64_t size = 0;;) {
    ASSIGN_OR_RETURN(const std::string_view data, ReadSome(stream.get(), buffer));
    if (data.empty()) return std::move(copy).Finish();
    RETURN_IF_ERROR(copy.WriteAt(size, data));
    size += std::ssize(data);
  }
}

}  // namespace

absl::StatusOr<std::string> RereadablePath(const std::string& path) {
  if (!IsStream(path, Direction::kIn)) return path;
  if (!PipedFiles().contains(path)) {
    if (IsTerminal(path, Direction::kIn)) {
      return internal::Invalid("%s is a terminal; pipe a file into it, or name one",
                               NameOfPipe(path));
    }
    ASSIGN_OR_ANNOTATE(PipedFiles()[path], FileFromStream(path), NameOfPipe(path));
  }
  return PathOf(PipedFiles()[path]);
}

absl::Status WithPipesNamed(const absl::Status& status) {
  std::map<std::string, std::string> names;
  for (const auto& [path, file] : PipedFiles()) {
    names[internal::Quoted(PathOf(file))] = NameOfPipe(path);
  }
  return internal::Reworded(status, absl::StrReplaceAll(status.message(), names));
}

}  // namespace restride::cli
