#ifndef RESTRIDE_S3_XML_H_
#define RESTRIDE_S3_XML_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace restride::internal::s3 {

// Is shown each element as it ends. `path` leads to it from the root, as in "Error/Code", without
// namespaces. `text` is what follows its last child, so for most elements all that they hold.
using XmlVisitor = absl::FunctionRef<void(const std::string& path, const std::string& text)>;

// False unless it is well-formed to its end, and declares no document type.
bool VisitXml(std::string_view xml, XmlVisitor visit);

// Of the last element at that path. Empty if there is none.
std::string XmlText(std::string_view xml, std::string_view path);

}  // namespace restride::internal::s3

#endif  // RESTRIDE_S3_XML_H_
