// setmaxnreg, by which warps give registers to their block's pool and wait for more.
#include <algorithm>
#include <optional>
#include "sim/cluster.hpp"
#include "sim/decoder.hpp"
#include "sim/exec/families.hpp"
#include "sim/linker.hpp"

namespace stile::sim {
namespace {

// ptxas gives a kernel that uses setmaxnreg all that its directives allow. With none it ignores the instruction.
std::optional<unsigned> registers_at_entry(const ptx::Function& kernel) {
  constexpr unsigned most = 256, unit = 8;
  if (kernel.max_registers) return align_up(std::min(*kernel.max_registers, most), unit);
  const ptx::Function::Extents& threads = kernel.required_threads ? kernel.required_threads : kernel.max_threads;
  if (!threads) return std::nullopt;
  const std::uint64_t resident =
      align_up(volume(as_dim3(*threads)), warp_size * warps_per_warpgroup) * kernel.min_blocks.value_or(1);
  return std::min<std::uint64_t>(h100::registers_per_sm / resident / unit * unit, most);
}

void release_registers(Warp& warp, unsigned count) {
  warp.block().spare_registers += count;
  for (Warp& other : warp.block().warps) other.strands.wake(Wait::registers);
}

// setmaxnreg.{inc,dec}.sync.aligned.u32 count
void decode_set_registers(Decoder& d) {
  d.choice({"inc", "dec"});
  d.require("sync");
  d.require("aligned");
  d.type({Type::u32});
  const std::int64_t wanted = d.immediate();
  if (wanted < 24 || wanted > 256 || wanted % 8 != 0) d.malformed("the count must be a multiple of 8 from 24 to 256");
  const std::optional<unsigned> at_entry = registers_at_entry(d.linker().kernel());
  if (!at_entry) return d.emit_nothing();
  d.meet(Meeting::warp);
  d.emit([wanted, at_entry = *at_entry](Warp& warp) {
    const std::int64_t more = wanted - (warp.registers_per_thread != 0 ? warp.registers_per_thread : at_entry);
    if (more > warp.block().spare_registers) return warp.wait_and_retry(warp.active, Wait::registers, more);
    if (more < 0) release_registers(warp, -more);
    if (more > 0) warp.block().spare_registers -= more;
    warp.registers_per_thread = wanted;
    ++warp.cluster().effects;
  });
}

}  // namespace

Opcodes register_pool_opcodes() { return {{"setmaxnreg", decode_set_registers}}; }

}  // namespace stile::sim
