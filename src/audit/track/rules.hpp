// How secrets pass through each instruction of a kernel, and which of its operands must be public.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "audit/track/paths.hpp"
#include "audit/track/wires.hpp"
#include "sim/exec/shuffle.hpp"
#include "sim/executable.hpp"

namespace stile::audit {

enum class Family : std::uint8_t {
  // These touch only their own lane's registers, so a secret guard is just one more operand.
  compute,  // every result depends on every operand
  wired,
  select,
  declassify,

  shuffle,
  collective,  // a result depends on what all the members offer
  warp_wide,   // every result depends on every lane's operands
  barrier,
  wgmma,
  load,
  matrix_load,
  fragment_load,

  // These write memory.
  store,
  atomic,
  matrix_store,
  fragment_store,
  copy,
  tensor_copy,
  async_store,
  publish_map,

  mbarrier,
  call,     // its events say what it passes
  control,  // it carries no data: its operands all steer, and its results are public
};

// None for an instruction that the audit cannot follow.
std::optional<Family> family_of(std::string_view opcode);

// A register that decides which memory is touched, or what runs.
struct Steering {
  sim::Row row = 0;
  FindingKind kind = FindingKind::secret_address;
  std::optional<std::uint8_t> address = {};  // indexes OperandList::addresses, if it is one of those
};

// The calls that a lane is in, innermost first, each by its pc. One that recurs is listed once.
using Callers = std::vector<std::uint32_t>;
Callers callers_of(const sim::Warp& warp, unsigned lane);

// An instruction as some callers reach it.
struct Stop {
  mutable std::atomic<const Site*> site{nullptr};
  // What KernelRules::step gave last, each under the label that it was given.
  mutable std::array<std::atomic<std::uint64_t>, 4> steps{};
};

struct Rule {
  Family family = Family::compute;
  std::vector<Steering> steering;
  sim::Mask steering_lanes = sim::all_lanes;       // ldmatrix and stmatrix read only some lanes' addresses
  std::size_t data_operands = 0;                   // how many of the first sources go to memory
  const sim::OperandValue* source_size = nullptr;  // of a cp.async, or its predicate that says there is no source
  std::optional<Wiring> wiring;
  bool is_plain = false;  // it has fixed wires to one row, and no guard
  bool transposes = false;
  bool exchanges = false;    // an atomic whose result in memory does not depend on what was there
  bool initializes = false;  // mbarrier.init
  sim::Shuffle shuffle = {};
  std::uint8_t tensor_map = 0;  // indexes OperandList::addresses
  const ptx::Instruction* source = nullptr;
  Stop in_kernel;  // with no callers

  bool is_lanewise() const { return family <= Family::declassify; }
  bool writes_memory() const { return family >= Family::store && family <= Family::publish_map; }
};

class KernelRules {
 public:
  // Throws NoVerdict if the kernel can reach an instruction of no known family.
  KernelRules(const sim::Executable& executable, Paths& paths);

  std::size_t size() const { return rules_.size(); }
  const Rule& operator[](std::size_t pc) const { return rules_[pc]; }
  // Its site's chain goes on through the callers' lines, as if the functions had been inlined.
  const Stop& stop_of(const Rule& rule, Callers callers) const;
  const Stop& stop_of(const Rule& rule) const {
    if (rule.in_kernel.site == nullptr) rule.in_kernel.site = &site_of(rule, {});
    return rule.in_kernel;
  }

  // The label of what the instruction makes from something with the secret label `from`.
  Label step(const Rule& rule, const Stop& stop, Label from) const {
    std::atomic<std::uint64_t>& memo = stop.steps[from / 2 % stop.steps.size()];
    const std::uint64_t known = memo.load(std::memory_order_relaxed);
    if (known >> 32 == from) return static_cast<Label>(known);
    const Label label = paths_.extend(from, *stop.site, rule.writes_memory());
    memo.store(std::uint64_t{from} << 32 | label, std::memory_order_relaxed);
    return label;
  }

 private:
  const Site& site_of(const Rule& rule, const Callers& callers) const;

  std::shared_ptr<const sim::LoadedModule> module_;
  std::string kernel_;
  Paths& paths_;
  std::vector<Rule> rules_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<const Rule*, Callers>, Stop> in_functions_;
};

}  // namespace stile::audit
