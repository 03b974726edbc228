#include "audit/track/write_order.hpp"

#include <algorithm>
#include <optional>

namespace stile::audit {

using sim::check::Fact;

WriteOrder::WriteOrder(const sim::LaunchView& launch)
    : geometry_(launch.config()),
      ordering_(geometry_),
      shared_signals_(geometry_),
      global_signals_(geometry_),
      words_(geometry_.blocks_per_cluster()) {}

WriteOrder::Lanes WriteOrder::next_step(const Lanes& by) {
  ordering_.step(by.warp);
  warp_ = by.warp;
  write_ = {{Fact::accesses_visible, by.warp}, ordering_.now(by.warp)};
  return {by.instruction, by.warp, sim::all_lanes};
}

bool WriteOrder::is_over(Write earlier) const {
  const bool is_store = earlier.topic.fact() == Fact::accesses_visible;
  if (is_store && earlier.topic.subject() == warp_) return true;
  sim::Mask known = ordering_.own_copies(warp_).known(earlier.topic, earlier.time);
  ordering_.knowledge(warp_).for_each(sim::all_lanes, [&](sim::Mask, const sim::check::Knowledge& knowledge) {
    known |= is_store ? knowledge.cluster.known_executed(earlier.topic.subject(), earlier.time)
                      : knowledge.cluster.known(earlier.topic, earlier.time);
  });
  return known != 0;
}

void WriteOrder::overwrite(std::uint64_t address, std::span<Label> held, std::span<const Label> labels) {
  std::vector<Word>& words = words_[sim::rank_of(address)];
  const std::size_t start = sim::offset_of(address);
  words.resize(std::max(words.size(), (start + held.size() + 3) / 4));
  std::optional<Write> over;
  for (std::size_t byte = 0; byte < held.size(); ++byte) {
    Word& word = words[(start + byte) / 4];
    const unsigned bit = 1U << (start + byte) % 4;
    if (is_secret(labels[byte])) {
      word = {write_, static_cast<std::uint8_t>(word.write == write_ ? word.bytes | bit : bit)};
    } else if (is_secret(held[byte]) && (word.bytes & bit) != 0 && word.write != over) {
      if (!is_over(word.write)) {
        outlasting_.insert(held[byte]);
        continue;
      }
      over = word.write;
    }
    held[byte] = labels[byte];
  }
}

void WriteOrder::access(const sim::event::Access& access) {
  using sim::event::Space;
  const Lanes warp = next_step(access.by);
  if (access.order == sim::event::Order::weak || (access.space != Space::shared && access.space != Space::global))
    return;
  (access.space == Space::shared ? shared_signals_ : global_signals_).apply(access, {}, 0, ordering_);
  ordering_.meet_lanes(warp);
}

void WriteOrder::copy(const sim::event::Copy& copy) {
  sim::event::Copy by_warp = copy;
  by_warp.by = next_step(copy.by);
  write_.topic = write_.topic.with(Fact::cp_asyncs_done);
  if (copy.mbarrier != sim::event::Copy::no_mbarrier) {
    write_ = {sim::check::phases_of(copy.mbarrier), ordering_.current_phase(copy.mbarrier)};
  }
  ordering_.copy(by_warp);
}

void WriteOrder::mbarrier(const sim::event::Mbarrier& operation) {
  ordering_.mbarrier({next_step(operation.by), operation.kind, operation.order, operation.address});
}

// The other groups hold nothing that writes to shared memory.
void WriteOrder::commit_group(const Lanes& by, sim::event::Group group) {
  if (group == sim::event::Group::cp_async) ordering_.commit_group(next_step(by), group);
}

void WriteOrder::wait_group(const Lanes& by, sim::event::Group group, unsigned pending, bool reads_only) {
  if (group == sim::event::Group::cp_async) ordering_.wait_group(next_step(by), group, pending, reads_only);
}

void WriteOrder::fence(const sim::event::Fence& fence) {
  if (fence.kind == sim::event::Fence::Kind::memory)
    ordering_.fence({next_step(fence.by), fence.kind, fence.order, fence.scope});
}

void WriteOrder::barrier_arrive(const Lanes& by, unsigned barrier, bool waits) {
  ordering_.barrier_arrive(next_step(by), barrier, waits);
}

void WriteOrder::barrier_complete(unsigned rank, unsigned barrier, bool whole_block) {
  ordering_.barrier_complete(rank, barrier, whole_block);
}

void WriteOrder::cluster_arrive(const Lanes& by, sim::event::Order order) {
  ordering_.cluster_arrive(next_step(by), order);
}

}  // namespace stile::audit
