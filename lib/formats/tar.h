// Tar archives, whose members are files in their turn.
#ifndef RESTRIDE_FORMATS_TAR_H_
#define RESTRIDE_FORMATS_TAR_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/byte_range.h"
#include "formats/file_format.h"

namespace restride::internal {

// A tar is made of these. Each member has one before its data, its own header.
inline constexpr int64_t kTarBlockBytes = 512;

// Its header lists the members, and opens none: a FileSet does that.
extern const FileFormat kTarFormat;

// Of the tar, and of all that is in it. No other format gives the same.
std::string VersionOfTar(const FileState& state);

// Turns a choice by name into one with `member`. The header is of kTarFormat.
absl::StatusOr<TensorChoice> ChooseTarMember(const Header& header, TensorChoice choice);

// Where a member would lie with its own header. Fails unless that is within the tar.
absl::StatusOr<ByteRange> RecordOf(const TarMember& member, const StorageFile& tar);

// The same before the tar's size is known. It is empty if no tar could have such a member.
ByteRange ClaimedRecordOf(const TarMember& member);

// For the bytes of that range. Fails unless they start with the header of a file of their size.
absl::Status CheckTarRecord(const TarMember& member, const StorageFile& record);

}  // namespace restride::internal

#endif  // RESTRIDE_FORMATS_TAR_H_
