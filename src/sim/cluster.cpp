#include "sim/cluster.hpp"

#include <algorithm>
#include <cstring>

#include "sim/interpreter.hpp"

namespace stile::sim {
namespace {

constexpr std::int64_t slice_steps = 4096;
// Enough to take a lock, use it and give it back. More would keep the other host threads idle.
constexpr std::int64_t turn_steps = 256;
constexpr std::uint64_t rounds_between_timeouts = 16;
constexpr std::uint64_t cycles_to_read_clock = 64;

std::size_t shared_rows(const Launch& launch) {
  return align_up(launch.shared_end(), sizeof(Storage::value_type)) / sizeof(Storage::value_type);
}

std::size_t rows_per_block(const Launch& launch) {
  return shared_rows(launch) + std::size_t{launch.warps_per_block} * launch.executable.rows;
}

bool any_strand(const Warp& warp, std::initializer_list<Wait> waits) {
  return std::any_of(warp.strands.parked.begin(), warp.strands.parked.end(), [&](const Strand& strand) {
    return std::find(waits.begin(), waits.end(), strand.wait) != waits.end();
  });
}

}  // namespace

Cluster::Cluster(const Launch& launch, std::uint64_t index, ClusterObserver* observer, Storage storage)
    : launch(launch), index(index), observer(observer), storage_(std::move(storage)) {
  const unsigned block_count = volume(launch.config().cluster);
  storage_.resize(block_count * rows_per_block(launch));
  blocks.reserve(block_count);
  warps_.reserve(block_count * launch.warps_per_block);
  for (unsigned rank = 0; rank < block_count; ++rank) {
    PerLane<std::uint32_t>* rows = &storage_[rank * rows_per_block(launch)];
    blocks.push_back({*this, block_index(launch.config(), index, rank), rank, reinterpret_cast<std::byte*>(rows)});
    std::memset(rows, 0, launch.shared_end());
  }
  for (Block& block : blocks) {
    PerLane<std::uint32_t>* rows = &storage_[block.rank * rows_per_block(launch) + shared_rows(launch)];
    block.warps.reserve(launch.warps_per_block);
    for (; block.live_warps < launch.warps_per_block; ++block.live_warps, rows += launch.executable.rows) {
      warps_.push_back(&block.warps.emplace_back(block, block.live_warps, rows));
    }
  }
  live_warps = warps_.size();
}

std::uint64_t Cluster::bytes_for(const Launch& launch) {
  const std::uint64_t stacks = launch.executable.static_stack_bytes * volume(launch.config().block);
  return volume(launch.config().cluster) * (rows_per_block(launch) * sizeof(Storage::value_type) + stacks);
}

Storage Cluster::take_storage() {
  warps_ = std::vector<Warp*>();
  blocks = std::vector<Block>();
  return std::move(storage_);
}

bool Cluster::run(std::uint64_t quantum) {
  polls_memory = false;
  for (Warp* warp : warps_) warp->strands.wake(Wait::rest);
  if (++rounds_ % rounds_between_timeouts == 0) time_out_waits();

  const std::uint64_t end = steps + quantum;
  for (std::size_t idle_warps = 0; steps < end && !finished();) {
    Warp& warp = *warps_[next_warp_];
    next_warp_ = next_warp_ + 1 == warps_.size() ? 0 : next_warp_ + 1;
    idle_warps = run_slice(warp, std::min<std::int64_t>(slice_steps, end - steps)) ? 0 : idle_warps + 1;
    if (idle_warps < warps_.size()) continue;
    if (wants_turn() || !time_out_waits()) return false;
    idle_warps = 0;
  }
  return true;
}

void Cluster::run_turn() {
  has_turn = true;
  for (Warp* warp : warps_) {
    if (warp->hold != Warp::Hold::turn) continue;
    warp->hold = Warp::Hold::none;
    run_slice(*warp, turn_steps);
    polls_memory = true;
  }
  has_turn = false;
}

// False if the warp could not run.
bool Cluster::run_slice(Warp& warp, std::int64_t fuel) {
  if (warp.hold >= Warp::Hold::turn || warp.strands.live() == 0) return false;
  warp.hold = Warp::Hold::none;
  warp.strands.wake_if([&](const Strand& strand) { return strand.wait >= Wait::mbarrier && strand.stamp != stamp(); });
  warp.fuel = fuel;
  interpret(warp);
  steps += fuel - warp.fuel;
  return warp.fuel != fuel;
}

bool Cluster::time_out_waits() {
  bool any = false;
  for (Warp* warp : warps_) {
    if (warp->hold != Warp::Hold::mbarrier) continue;
    warp->hold = Warp::Hold::none;
    any = warp->doze.timed_out = true;
  }
  return any;
}

bool Cluster::wants_turn() const {
  return std::any_of(warps_.begin(), warps_.end(), [](const Warp* warp) { return warp->hold == Warp::Hold::turn; });
}

bool Cluster::stuck() const {
  return std::none_of(warps_.begin(), warps_.end(), [](const Warp* warp) {
    return warp->strands.current.lanes != 0 || any_strand(*warp, {Wait::none, Wait::rest});
  });
}

bool Cluster::may_wait_for_others() const {
  return polls_memory || std::any_of(warps_.begin(), warps_.end(), [](const Warp* warp) {
           return any_strand(*warp, {Wait::memory, Wait::loop});
         });
}

std::uint64_t Cluster::read_clock() {
  if (launch.time_stands_still) return launch.time;
  clock_offset += cycles_to_read_clock;
  return clock_offset + warp_instructions;
}

}  // namespace stile::sim
