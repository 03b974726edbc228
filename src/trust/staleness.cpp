#include "trust/staleness.hpp"

#include <algorithm>
#include <limits>
#include <string_view>
#include <vector>

#include "runtime/compiler/headers.hpp"
#include "stile/stile.h"
#include "support/sha256.hpp"

namespace stile::trust {
namespace {

struct Header {
  std::string_view text;
  std::string digest;
};

const std::map<std::string_view, Header>& library() {
  static const auto headers = [] {
    std::map<std::string_view, Header> by_name;
    for (const auto& [name, text] : detail::embedded_headers()) by_name[name] = {text, sha256(text)};
    return by_name;
  }();
  return headers;
}

}  // namespace

// Any mention of a name counts, so one that reaches an #include through a macro does too.
HeaderDigests library_headers_of(std::span<const std::string> texts) {
  constexpr std::string_view prefix = "stile/";
  HeaderDigests reached;
  std::vector<std::string_view> pending(texts.begin(), texts.end());
  while (!pending.empty()) {
    const std::string_view text = pending.back();
    pending.pop_back();
    for (std::size_t at = text.find(prefix); at != std::string_view::npos; at = text.find(prefix, at + 1)) {
      const auto header = library().find(text.substr(at, text.find_first_of("\"> \r\n", at) - at));
      if (header == library().end() || !reached.emplace(header->first, header->second.digest).second) continue;
      pending.push_back(header->second.text);
    }
  }
  const auto is_kernel = [](const auto& header) { return header.first.starts_with("stile/kernels/"); };
  return std::ranges::any_of(reached, is_kernel) ? reached : HeaderDigests();
}

bool are_current(const HeaderDigests& headers) {
  return std::ranges::all_of(headers, [](const auto& header) {
    const auto own = library().find(header.first);
    return own != library().end() && own->second.digest == header.second;
  });
}

int version_at(const std::optional<JsonField>& field) {
  return field ? static_cast<int>(field->integer(0, std::numeric_limits<int>::max())) : 0;
}

bool is_current(int written_by) { return written_by == 0 || written_by == STILE_VERSION_NUMBER; }

}  // namespace stile::trust
