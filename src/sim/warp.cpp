#include "sim/warp.hpp"

#include "sim/access.hpp"
#include "sim/cluster.hpp"
#include "sim/relaxed.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

Mask lanes_that_exist(const Block& block, unsigned warp) {
  const std::uint64_t threads = volume(block.cluster.launch.config().block) - warp * warp_size;
  return threads >= warp_size ? all_lanes : (Mask{1} << threads) - 1;
}

Access matrix_access(const Address& address, unsigned bytes, const std::byte* stored) {
  const auto kind = stored != nullptr ? event::Access::Kind::store : event::Access::Kind::load;
  return {.address = address, .bytes = bytes, .kind = kind, .matrix = true};
}

PerLane<std::byte*> perform(Warp& warp, const Access& access, const Located& located, Mask lanes,
                            const std::byte* stored) {
  for (const unsigned lane : LanesOf{stored != nullptr ? lanes : 0}) {
    copy_relaxed(located.host[lane], stored + lane * access.bytes, access.bytes);
  }
  located.report(warp, access, stored);
  return located.host;
}

}  // namespace

Warp::Warp(Block& block, unsigned index, PerLane<std::uint32_t>* rows)
    : strands(lanes_that_exist(block, index)),
      rows_(rows),
      block_(&block),
      cluster_(&block.cluster),
      observer_(block.cluster.observer),
      index_(index),
      index_in_cluster_(block.rank * block.cluster.launch.warps_per_block + index) {
  const Executable& executable = cluster_->launch.executable;
  std::memset(rows, 0, executable.rows * sizeof(*rows));
  for (const Preset& preset : executable.presets) {
    if (preset.special != nullptr) {
      preset.special(*this, preset.value, rows[preset.to.low]);
      continue;
    }
    rows[preset.to.low].fill(static_cast<std::uint32_t>(preset.value));
    if (preset.to.high != zero_row) rows[preset.to.high].fill(preset.value >> 32);
  }
  if (!executable.uses_stack) return;
  stacks.resize(warp_size);
  for (ThreadStack& stack : stacks) stack.local.resize(executable.kernel->frame_bytes);
}

void Warp::blend(Row to, const PerLane<std::uint32_t>& values) {
  if (active == all_lanes) {
    rows_[to] = values;
    return;
  }
  PerLane<std::uint32_t> blended;
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    const std::uint32_t kept = (active & lane_bits[lane]) == 0 ? ~0u : 0u;
    blended[lane] = (rows_[to][lane] & kept) | (values[lane] & ~kept);
  }
  rows_[to] = blended;
}

void Warp::write_words(Register to, const PerLane<std::uint32_t>& values, bool is_signed) {
  blend(to.low, values);
  if (to.high == sink_row) return;
  PerLane<std::uint32_t> high;
  for (unsigned lane = 0; lane < warp_size; ++lane) high[lane] = is_signed ? -(values[lane] >> 31) : 0;
  blend(to.high, high);
}

void Warp::write_double_words(Register to, const PerLane<std::uint64_t>& values) {
  PerLane<std::uint32_t> low, high;
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    low[lane] = static_cast<std::uint32_t>(values[lane]);
    high[lane] = static_cast<std::uint32_t>(values[lane] >> 32);
  }
  blend(to.low, low);
  if (to.high != sink_row) blend(to.high, high);
}

Mask Warp::ballot(Register predicate) const {
  Mask unset = 0;
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    unset |= lane_bits[lane] & (rows_[predicate.low][lane] == 0 ? ~0u : 0u);
  }
  return predicate.negated ? unset : ~unset;
}

Mask Warp::lanes_agreeing(Register on, Mask lanes) const {
  const PerLane<std::uint32_t>&low = rows_[on.low], &high = rows_[on.high];
  const unsigned first = first_lane(lanes) % warp_size;  // g++ 14 cannot tell that there is a lane
  const std::uint32_t first_low = low[first], first_high = high[first];
  Mask agreeing = 0;
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    agreeing |= lane_bits[lane] & (((low[lane] ^ first_low) | (high[lane] ^ first_high)) == 0 ? ~0u : 0u);
  }
  return agreeing & lanes;
}

PerLane<std::byte*> Warp::matrix_rows(const Address& address, Mask lanes, const std::byte* stored) {
  constexpr unsigned row_bytes = 16;
  const Access access = matrix_access(address, row_bytes, stored);
  const Located rows(*this, access, lanes);
  if (const Mask outside = lanes & ~rows.lanes_in(event::Space::shared)) {
    fault(event::Fault::Kind::out_of_bounds, first_lane(outside), "the address is not in shared memory");
  }
  return perform(*this, access, rows, lanes, stored);
}

PerLane<std::byte*> Warp::matrix_pieces(Address::Space space, const PerLane<std::uint64_t>& addresses, unsigned bytes,
                                        const std::byte* stored) {
  const Access access = matrix_access({space, {}}, bytes, stored);
  return perform(*this, access, Located(*this, access, addresses), all_lanes, stored);
}

std::span<std::byte> Warp::shared_memory() const { return {block_->shared, cluster_->launch.shared_end()}; }

std::uint64_t Warp::shared_event_address(std::uint32_t offset) const {
  return event::shared_address(block_->rank, offset);
}

Warp& Warp::warpgroup_member(unsigned index) const {
  return block_->warps[index_ / warps_per_warpgroup * warps_per_warpgroup + index];
}

void Warp::fault(event::Fault::Kind kind, unsigned lane, const std::string& what) const {
  const Launch& launch = cluster_->launch;
  const std::string message =
      text("`{}` in thread {} of block {}: {}", instruction->source->opcode,
           to_string(launch.thread_indices[index_ * warp_size + lane]), to_string(block_->index), what);
  throw KernelFault(launch.position_of(*instruction->source), {kind, message, {instruction->source}});
}

Strand& Warp::wait(Mask lanes, Wait what, std::uint64_t detail) {
  Strand& strand = strands.split(lanes);
  strand.wait = what;
  strand.waits_at = instruction;
  strand.detail = detail;
  strand.stamp = cluster_->stamp();
  return strand;
}

void Warp::hold_for(Hold reason) {
  hold = reason;
  strands.horizon = 0;
}

void Warp::retry_after(Hold reason) {
  hold_for(reason);
  --strands.current.pc;
  --cluster_->warp_instructions;
}

bool Warp::take_turn() {
  if (!cluster_->has_turn) retry_after(Hold::turn);
  return cluster_->has_turn;
}

}  // namespace stile::sim
