#include "sim/check/spare_reads.hpp"

#include <algorithm>

namespace stile::sim::check {

void SpareReads::note_global_write(const event::Lanes& by) {
  writers_.try_emplace(by.instruction, context_.geometry.warps_per_cluster()).first->second[by.warp] |= by.mask;
}

void SpareReads::hold(const Conflict& conflict, Mask readers, std::uint64_t sector) {
  const unsigned warp = conflict.plain_read()->warp;
  const auto [entry, is_new] =
      indices_.try_emplace({conflict.earlier.touch.site, conflict.later.touch.site, warp}, held_.size());
  if (is_new) held_.push_back({conflict, 0, sector});
  held_[entry->second].readers |= readers;
}

void SpareReads::finish(bool ended) {
  for (const auto& [conflict, readers, sector] : held_) {
    if (ended && !is_used(*conflict.plain_read(), readers)) continue;
    context_.findings.add(conflict, Conflict::Lack::order, event::Space::global, sector);
  }
}

bool SpareReads::is_used(const Touch& read, Mask readers) const {
  const Reach reach = sites_.reach_of(read.site);
  if (reach.steers || reach.stored_volatile) return true;
  return std::ranges::any_of(reach.global_writes, [&](const ptx::Instruction* write) {
    const auto lanes = writers_.find(write);
    return lanes != writers_.end() && (lanes->second[read.warp] & (reach.crosses_lanes ? all_lanes : readers)) != 0;
  });
}

}  // namespace stile::sim::check
