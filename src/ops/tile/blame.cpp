#include "ops/tile/blame.hpp"

#include <algorithm>
#include <charconv>

#include "support/text.hpp"

namespace stile::ops {
namespace {

// The whole number after the last `marker`, or 0.
int number_after(std::string_view words, std::string_view marker) {
  int number = 0;
  if (const std::size_t at = words.rfind(marker); at != std::string_view::npos) {
    std::from_chars(words.data() + at + marker.size(), words.data() + words.size(), number);
  }
  return number;
}

}  // namespace

void blame_source_line(const tile::Function& function, std::string_view ptx, std::string_view refusal) {
  const std::size_t start = std::min(refusal.find(".ptx, line "), refusal.find(".ptx:"));
  if (start == std::string_view::npos) return;
  const std::string_view first = refusal.substr(start, refusal.find('\n', start) - start);
  std::size_t end = 0;
  for (int line = std::max(number_after(first, ".ptx, line "), number_after(first, ".ptx:")); line > 0; --line) {
    end = std::min(ptx.find('\n', end + 1), ptx.size());
  }
  const std::size_t mark = ptx.rfind("\t.loc ", end), cause = first.find(": ");
  if (mark == std::string_view::npos || cause == std::string_view::npos) return;
  // .loc FILE LINE 0
  const int line = number_after(ptx.substr(mark, ptx.find(" 0", mark) - mark), " ");
  const tile::Op* found = nullptr;
  walk(function.body(), [&](const tile::Op& op) {
    if (op.location && op.location->line == line && (!found || op.code == tile::Opcode::assembly)) found = &op;
  });
  if (!found) return;
  const std::string_view what = found->code == tile::Opcode::assembly ? "this assembly" : "the PTX of this line";
  fail_at(found->location, text("{} is refused: {}", what, first.substr(cause + 2)));
}

}  // namespace stile::ops
