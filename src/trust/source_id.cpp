#include "trust/source_id.hpp"

#include <algorithm>

#include "runtime/compiler/cache.hpp"
#include "runtime/trust.hpp"
#include "support/extension.hpp"
#include "support/text_file.hpp"

namespace stile::detail {
namespace {

// With LF for CRLF, and without PTX's table of file names.
std::string portable_text(const Source& source) {
  std::string_view rest = plain_text(source.text, source.name);
  const bool is_ptx = holds_ptx(source);
  std::string kept;
  while (!rest.empty()) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (is_ptx && line.substr(std::min(line.find_first_not_of(" \t"), line.size())).starts_with(".file")) continue;
    kept.append(line).push_back('\n');
  }
  return kept;
}

}  // namespace

bool holds_ptx(const Source& source) { return has_extension(source.name, ".ptx"); }

Source ptx_source(std::string_view ptx, std::string_view name) {
  Source source{.text = std::string(plain_text(ptx, name)), .name = std::string(name)};
  if (!holds_ptx(source)) source.name += ".ptx";
  return source;
}

std::string source_id(const Source& source) {
  cache::Key key;
  key.add(holds_ptx(source) ? "ptx" : "cu").add(source.scrub ? "scrub" : "").add(portable_text(source));
  for (const std::string& option : source.options) {
    if (!option.empty()) key.add(option);
  }
  return key.digest();
}

}  // namespace stile::detail
