// Branches, and the instructions that stop or delay a thread.
#include <algorithm>

#include "sim/cluster.hpp"
#include "sim/decoder.hpp"
#include "sim/exec/barrier.hpp"
#include "sim/exec/families.hpp"
#include "sim/linker.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

std::uint64_t take_label(Decoder& d) {
  const ptx::Operand& label = d.take();
  if (label.kind != ptx::Operand::Kind::label) d.malformed("its last operand must be a label");
  return label.value;
}

// The lanes become the current strand, and any others of it stay where they are.
void jump(Warp& warp, Mask lanes, std::uint32_t target) {
  Strands& strands = warp.strands;
  if (lanes != strands.current.lanes) strands.split(strands.current.lanes & ~lanes);
  strands.current.pc = target;
  if (warp.cluster().launch.executable.code[target].rank <= warp.instruction->rank) warp.spin.lap(warp);
}

// bra{.uni} label
void decode_branch(Decoder& d) {
  d.flag("uni");
  const std::uint32_t target = d.linker().pc_of(take_label(d));
  d.emit([=](Warp& warp) { jump(warp, warp.active, target); });
}

// brx.idx{.uni} index, targets
void decode_indexed_branch(Decoder& d) {
  d.flag("uni");
  const Register index = d.source(Type::u32);
  std::vector<std::uint32_t> pcs;
  for (const std::uint32_t label : d.linker().routine().function->labels[take_label(d)].targets) {
    pcs.push_back(d.linker().pc_of(label));
  }
  if (pcs.empty()) d.malformed("its label must be that of a .branchtargets");
  d.steer();
  d.emit([index, targets = d.keep_all(pcs)](Warp& warp) {
    for (Mask left = warp.active;;) {
      const auto choice = warp.read<std::uint32_t>(index, first_lane(left));
      if (choice >= targets.size()) {
        warp.fault(event::Fault::Kind::trap, first_lane(left),
                   text("the index is {}, but there are {} targets", choice, targets.size()));
      }
      const Mask lanes = warp.lanes_agreeing(index, left);
      left &= ~lanes;
      if (left == 0) return jump(warp, lanes, targets[choice]);
      warp.strands.split(lanes).pc = targets[choice];
    }
  });
}

void decode_exit(Decoder& d) {
  d.emit([](Warp& warp) { exit_lanes(warp); });
}

// trap and brkpt, which with no debugger are alike
void decode_trap(Decoder& d) {
  d.emit([](Warp& warp) { warp.fault(event::Fault::Kind::trap, first_lane(warp.active), "the kernel trapped"); });
}

// nanosleep.u32 t
void decode_sleep(Decoder& d) {
  const Register duration = d.source(d.type({Type::u32}));
  d.emit([=](Warp& warp) {
    constexpr std::uint32_t longest = 1'000'000;
    warp.cluster().clock_offset += std::min(warp.read<std::uint32_t>(duration, first_lane(warp.active)), longest);
  });
}

// pmevent{.mask} a, which only a profiler sees
void decode_profiler_event(Decoder& d) {
  d.flag("mask");
  d.immediate();
  d.emit_nothing();
}

}  // namespace

Opcodes control_opcodes() {
  return {{"bra", decode_branch},
          {"brx.idx", decode_indexed_branch},
          {"exit", decode_exit},
          {"trap", decode_trap},
          {"brkpt", decode_trap},
          {"nanosleep", decode_sleep},
          {"pmevent", decode_profiler_event}};
}

}  // namespace stile::sim
