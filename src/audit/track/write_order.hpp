// A scrub counts only if it comes after the secret's store in every schedule. The simulator runs just one, and lands
// copies as they are issued, so this keeps the checks' happens-before. It takes a warp for one thread.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "audit/track/paths.hpp"
#include "sim/check/signals.hpp"

namespace stile::audit {

// It must see an event before the labels that the event writes.
class WriteOrder : public sim::ClusterObserver {
 public:
  using Lanes = sim::event::Lanes;

  explicit WriteOrder(const sim::LaunchView& launch);

  // Gives `held`, the bytes at a shared address, the new labels, except where a secret may land after a public value.
  void overwrite(std::uint64_t address, std::span<Label> held, std::span<const Label> labels);
  // Whether bytes with this label were kept for that reason.
  bool outlasted_a_scrub(Label label) const { return outlasting_.contains(label); }

  void access(const sim::event::Access& access) override;
  void copy(const sim::event::Copy& copy) override;
  void mbarrier(const sim::event::Mbarrier& operation) override;
  void mbarrier_complete(std::uint64_t address) override { ordering_.mbarrier_complete(address); }
  void commit_group(const Lanes& by, sim::event::Group group) override;
  void wait_group(const Lanes& by, sim::event::Group group, unsigned pending, bool reads_only) override;
  void fence(const sim::event::Fence& fence) override;
  void barrier_arrive(const Lanes& by, unsigned barrier, bool waits) override;
  void barrier_complete(unsigned rank, unsigned barrier, bool whole_block) override;
  void cluster_arrive(const Lanes& by, sim::event::Order order) override;
  void cluster_complete() override { ordering_.cluster_complete(); }
  void cluster_wait(const Lanes& by) override { ordering_.cluster_wait(next_step(by)); }
  void exit(const Lanes& by) override { ordering_.exit(next_step(by)); }

 private:
  // It is over for a warp that knows `topic` up to `time`.
  struct Write {
    sim::check::Topic topic;
    sim::check::Time time = 0;
    bool operator==(const Write&) const = default;
  };

  // The latest write of a secret to a word. Earlier ones to its other bytes are taken to be over.
  struct Word {
    Write write;
    std::uint8_t bytes = 0;  // a bit for each
  };

  // Moves the warp's time on, and gives all its lanes.
  Lanes next_step(const Lanes& by);
  bool is_over(Write earlier) const;

  const sim::check::Geometry geometry_;
  sim::check::Ordering ordering_;
  sim::check::Signals shared_signals_, global_signals_;
  std::vector<std::vector<Word>> words_;  // by block rank, then offset
  std::set<Label> outlasting_;

  // Of the event that is arriving.
  unsigned warp_ = 0;
  Write write_;
};

}  // namespace stile::audit
