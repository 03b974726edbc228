// Races in global memory that do no harm, since the thread that reads has no use for the value. Triton has all threads
// load a tensor that is smaller than the block, and only some store it back.
#pragma once

#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "sim/check/context.hpp"

namespace stile::sim::check {

class SpareReads {
 public:
  SpareReads(const ClusterContext& context, Sites& sites) : context_(context), sites_(sites) {}

  void note_global_write(const event::Lanes& by);
  // Keeps back a race in which `readers` are the lanes of a plain read.
  void hold(const Conflict& conflict, Mask readers, std::uint64_t sector);
  // Reports those whose readers wrote what they could have made from the value; all, unless the cluster has `ended`.
  void finish(bool ended);

 private:
  struct Held {
    Conflict conflict;
    Mask readers = 0;
    std::uint64_t sector = 0;
  };

  bool is_used(const Touch& read, Mask readers) const;

  const ClusterContext& context_;
  Sites& sites_;
  std::unordered_map<const ptx::Instruction*, std::vector<Mask>> writers_;  // by warp
  std::vector<Held> held_;
  std::map<std::tuple<SiteId, SiteId, unsigned>, std::size_t> indices_;  // by the two sites and the reading warp
};

}  // namespace stile::sim::check
