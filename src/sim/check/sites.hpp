// Places in the source. All the copies that a compiler makes of one statement's instruction are one site.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ptx/program.hpp"
#include "sim/check/origins.hpp"
#include "sim/check/uses.hpp"
#include "sim/observer.hpp"
#include "stile/check.hpp"

namespace stile::sim::check {

using SiteId = std::uint32_t;

struct Site {
  InliningChain where;
  std::string opcode;
  auto operator<=>(const Site&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it
};

struct InstructionFacts {
  SiteId site = 0;
  // Of a load or atomic: its results, and a bit for each that no instruction reads. Compilers widen loads.
  unsigned results = 1;
  std::uint32_t unused_results = 0;
  bool initializes = false;        // an atomic exch or and, which can set bits whatever they were
  bool swaps = false;              // an atomic cas
  bool is_classic_atomic = false;  // it names no memory order, as atomicAdd() does not
  bool is_volatile = false;
  // Of a volatile load: its value steers nothing, so it is no flag. It `folds` if a volatile store takes that value.
  bool reads_data = false, folds = false;
  // The static shared arrays, if any, that its first two addresses are made from.
  std::array<const Placed*, 2> arrays = {};

  bool has_used_result() const { return unused_results != (1U << results) - 1; }
};

// One for each launch. Any host thread may ask, so the order of ids means nothing.
class Sites {
 public:
  explicit Sites(const LaunchView& launch) : launch_(launch), program_(launch.program()) {}

  InstructionFacts facts_of(const ptx::Instruction& instruction);
  const Site& operator[](SiteId id) const;
  // Of all the loads at a site.
  Reach reach_of(SiteId id);

 private:
  struct FunctionFacts {
    FunctionFacts(const ptx::Program& program, const ptx::Function& function);

    std::vector<unsigned> mentions;  // how often it names each of its registers
    Origins origins;
    std::optional<Uses> uses;  // made when first needed
  };

  InstructionFacts study(const ptx::Instruction& instruction);
  const ptx::Function& function_around(const ptx::Instruction& instruction) const;
  FunctionFacts& facts_of(const ptx::Function& function);
  const Uses& uses_in(const ptx::Function& function);

  const LaunchView& launch_;
  const ptx::Program& program_;
  mutable std::mutex mutex_;
  std::unordered_map<const ptx::Instruction*, InstructionFacts> facts_;
  std::unordered_map<const ptx::Function*, FunctionFacts> functions_;
  std::unordered_map<SiteId, Reach> reaches_;
  std::map<Site, SiteId> ids_;
  std::vector<const Site*> sites_;
};

}  // namespace stile::sim::check
