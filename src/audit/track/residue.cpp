#include "audit/track/residue.hpp"

#include <algorithm>
#include <unordered_set>

namespace stile::audit {

using Span = ResiduePicture::Span;

std::vector<std::uint32_t> first_of_each_secret_label(std::span<const Label> shared) {
  std::vector<std::uint32_t> offsets;
  std::unordered_set<Label> seen;
  Label before = untouched;
  for (std::uint32_t offset = 0; offset < shared.size(); before = shared[offset++]) {
    if (shared[offset] != before && is_secret(shared[offset]) && seen.insert(shared[offset]).second)
      offsets.push_back(offset);
  }
  return offsets;
}

ResiduePicture picture_residue(const sim::Launch& launch, std::span<const Label> shared, std::string block) {
  const std::uint32_t begin = launch.executable.shared_begin;
  ResiduePicture picture{std::move(block), launch.shared_end() - begin, {}, {}};
  for (const sim::Placed& variable : launch.executable.shared_variables) {
    const auto offset = static_cast<std::uint32_t>(variable.address - begin);
    // The dynamic part has no size of its own.
    const auto bytes = static_cast<std::uint32_t>(variable.bytes != 0 ? variable.bytes : picture.shared_bytes - offset);
    if (!picture.variables.empty() && picture.variables.back().offset == offset) continue;
    picture.variables.push_back({offset, bytes, sim::source_name(variable.name)});
  }
  for (std::uint32_t offset = begin; offset < shared.size(); ++offset) {
    if (!is_secret(shared[offset])) continue;
    if (offset == begin || !is_secret(shared[offset - 1])) picture.secret.push_back({offset - begin, 0});
    ++picture.secret.back().bytes;
  }
  return picture;
}

void widen_to_variables(ResiduePicture& picture) {
  std::vector<Span> widened;
  for (const Span& variable : picture.variables) {
    const auto overlaps = [&](const Span& run) {
      return run.offset < variable.offset + variable.bytes && variable.offset < run.offset + run.bytes;
    };
    if (std::any_of(picture.secret.begin(), picture.secret.end(), overlaps)) widened.push_back(variable);
  }
  picture.secret = std::move(widened);
  picture.is_exact = false;
}

}  // namespace stile::audit
