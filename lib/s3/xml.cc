#include "s3/xml.h"

#include <expat.h>

#include <climits>
#include <memory>
#include <new>

namespace restride::internal::s3 {
namespace {

struct XmlWalk {
  // Nothing may be thrown through Expat.
  template <typename Step>
  static void Take(void* data, Step step) {
    XmlWalk& walk = *static_cast<XmlWalk*>(data);
    try {
      step(walk);
    } catch (const std::bad_alloc&) {
      XML_StopParser(walk.parser, XML_FALSE);
    }
  }

  static void OnStart(void* data, const char* name, const char** /*attributes*/) {
    Take(data, [whole = std::string_view(name)](XmlWalk& walk) {
      walk.path.append(walk.path.empty() ? "" : "/").append(whole.substr(whole.find(':') + 1));
      walk.text.clear();
    });
  }

  static void OnText(void* data, const char* text, int size) {
    Take(data, [&](XmlWalk& walk) { walk.text.append(text, size); });
  }

  static void OnEnd(void* data, const char* /*name*/) {
    Take(data, [](XmlWalk& walk) {
      walk.visit(walk.path, walk.text);
      const size_t slash = walk.path.rfind('/');
      walk.path.resize(slash == std::string::npos ? 0 : slash);
      walk.text.clear();
    });
  }

  // Its entities could expand without bounds.
  static void OnDocumentType(void* data, const char* /*name*/, const char* /*system*/,
                             const char* /*public*/, int /*has_subset*/) {
    XML_StopParser(static_cast<XmlWalk*>(data)->parser, XML_FALSE);
  }

  XML_Parser parser;
  XmlVisitor visit;
  std::string path{};
  std::string text{};
};

}  // namespace

bool VisitXml(std::string_view xml, XmlVisitor visit) {
  const std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser(
      XML_ParserCreate(nullptr), XML_ParserFree);
  if (!parser || xml.size() > INT_MAX) return false;
  XmlWalk walk{parser.get(), visit};
  XML_SetUserData(parser.get(), &walk);
  XML_SetElementHandler(parser.get(), XmlWalk::OnStart, XmlWalk::OnEnd);
  XML_SetCharacterDataHandler(parser.get(), XmlWalk::OnText);
  XML_SetStartDoctypeDeclHandler(parser.get(), XmlWalk::OnDocumentType);
  return XML_Parse(parser.get(), xml.data(), static_cast<int>(xml.size()), XML_TRUE) ==
         XML_STATUS_OK;
}

std::string XmlText(std::string_view xml, std::string_view path) {
  std::string found;
  VisitXml(xml, [&](const std::string& at, const std::string& text) {
    if (at == path) found = text;
  });
  return found;
}

}  // namespace restride::internal::s3
