// Opening a path of this machine, without blocking the thread that asks.
#ifndef RESTRIDE_STORAGE_LOOKUP_H_
#define RESTRIDE_STORAGE_LOOKUP_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "storage/file.h"
#include "storage/pace.h"

namespace restride::internal {

struct Lookup {
  std::string path;
  int flags;  // of open(2)
  bool follows_links = true;
  bool looks_first =
      false;  // and opens only a regular file, since opening a device can have effects
  std::shared_ptr<const Descriptor> root{};  // that it must stay beneath, or null
};

struct Found {
  std::shared_ptr<const Descriptor> descriptor;
  FileState state{};
  // It is on a disk of this machine or in its memory, where nothing that the kernel holds has to be
  // confirmed by anyone else.
  bool local = false;
  std::string link_target{};  // with O_NOFOLLOW, if it is a link
};

// Under a root, the kernel takes every absolute link to leave it.
absl::StatusOr<Found> LookUp(Lookup lookup, const Pace& pace);

// The error for a path that leaves the root.
absl::Status Outside(const std::string& path);

}  // namespace restride::internal

#endif  // RESTRIDE_STORAGE_LOOKUP_H_
