// Happens-before within one cluster: what each lane knows, and how barriers, fences and waits pass it on.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sim/check/clock.hpp"
#include "sim/check/geometry.hpp"
#include "sim/h100.hpp"
#include "sim/observer.hpp"

namespace stile::sim::check {

inline bool acquires(event::Order order) { return order == event::Order::acquire || order >= event::Order::acq_rel; }
inline bool releases(event::Order order) { return order >= event::Order::release; }

// An mbarrier is the subject of its phases under its shared address, which is a multiple of 8.
inline Topic phases_of(std::uint64_t mbarrier) { return {Fact::phases_done, static_cast<std::uint32_t>(mbarrier / 8)}; }
inline std::uint64_t mbarrier_of(Topic phases) { return std::uint64_t{phases.subject()} * 8; }

class Ordering {
 public:
  explicit Ordering(const Geometry& geometry);

  Time now(unsigned warp) const { return warps_[warp].now; }
  const WarpKnowledge& knowledge(unsigned warp) const { return warps_[warp].knowledge; }
  // What each lane knows of its own cp.async operations, which its neighbours do not.
  const Clock& own_copies(unsigned warp) const { return warps_[warp].own_copies; }
  // Counts of the wgmmas that the warp has issued, and has waited for.
  Time wgmmas_issued(unsigned warp) const { return warps_[warp].wgmma_issued.count; }
  Time wgmmas_done(unsigned warp) const { return warps_[warp].wgmmas_done; }
  // The number of the mbarrier's current phase, from 1. It runs on through a second mbarrier.init.
  Time current_phase(std::uint64_t mbarrier) { return mbarriers_[mbarrier].phase; }
  // What the arrivals at the mbarrier knew.
  const Clock& arrived_at(std::uint64_t mbarrier) { return mbarriers_[mbarrier].arrived.cluster; }
  // What the threads of a block knew as they exited.
  const Clock& known_at_exit(unsigned rank) const { return blocks_[rank].exited.cluster; }

  // Accesses between two synchronising instructions share a time, so that the shadow can merge them.
  void step(unsigned warp) { warps_[warp].now += std::exchange(warps_[warp].now_is_known, false); }
  void note_read(unsigned warp) { warps_[warp].lanes_that_met = 0; }

  void sync_lanes(const event::Lanes& by);
  // A shuffle or vote does not order the lanes' own writes. But their reads are over when they meet, and what one has
  // acquired holds for all.
  void meet_lanes(const event::Lanes& by);
  void barrier_arrive(const event::Lanes& by, unsigned barrier, bool waits);
  void barrier_complete(unsigned rank, unsigned barrier, bool whole_block);
  void cluster_arrive(const event::Lanes& by, event::Order order);
  void cluster_complete();
  void cluster_wait(const event::Lanes& by);
  void mbarrier(const event::Mbarrier& operation);
  void mbarrier_complete(std::uint64_t mbarrier);
  void copy(const event::Copy& copy);
  void issue_wgmma(unsigned first_warp);
  void commit_group(const event::Lanes& by, event::Group group);
  void wait_group(const event::Lanes& by, event::Group group, unsigned pending, bool reads_only);
  void fence(const event::Fence& fence);
  void exit(const event::Lanes& by);

  // What a strong write passes to readers within `scope`: the past if it releases, else the past of its latest fence
  // and of those that it knows others to have run. Null when there is nothing.
  std::shared_ptr<const Knowledge> released(const event::Lanes& by, event::Order order, event::Scope scope);
  // A strong read learns `knowledge` at once if it acquires, else at the next fence of at least `scope`.
  void receive(const event::Lanes& by, event::Order order, event::Scope scope, const Knowledge& knowledge);
  void learn(const event::Lanes& by, const Knowledge& knowledge);

 private:
  static constexpr unsigned scopes = 3;  // one simulated card makes the system scope that of the GPU

  // When each lane committed its recent groups.
  class Commits {
   public:
    void commit(Mask lanes, Time now);
    // visit(Mask, Time): those lanes' operations up to that time are in groups older than the `pending` newest.
    template <class Visit>
    void completed(Mask lanes, unsigned pending, const Visit& visit) const;

   private:
    std::vector<std::vector<Time>> times_;
  };

  struct WgmmaIssue {
    Time count = 0;
    std::array<Time, warps_per_warpgroup> times{};
  };

  struct WarpState {
    Time now = 1;
    bool now_is_known = false;
    WarpKnowledge knowledge;
    std::array<WarpKnowledge, scopes> fenced, awaiting_fence;
    Mask lanes_that_met = all_lanes;  // since the last read
    Clock own_copies;
    Commits cp_async_groups, bulk_groups;
    WgmmaIssue wgmma_issued;
    std::vector<WgmmaIssue> wgmma_groups;
    Time wgmmas_done = 0;
  };

  struct Barrier {
    Knowledge arrived;
    std::vector<event::Lanes> waiting;
  };

  struct BlockState {
    std::array<Barrier, h100::named_barriers> barriers;
    Knowledge exited;
  };

  struct MbarrierState {
    Time phase = 1;
    Knowledge arrived, completed;
  };

  // The warp's time, for a clock or a group. Its next instruction has a later one.
  Time stamp(unsigned warp);
  void add_own_past(const event::Lanes& by, Clock& to);
  void offer(const event::Lanes& by, Knowledge& to);
  void offer_execution(const event::Lanes& by, Knowledge& to);
  void arrive(const event::Lanes& by, event::Order order, Knowledge& at);
  void learn(unsigned warp, Mask lanes, Clock::Entry entry);
  void pool_knowledge(const event::Lanes& by);
  void memory_fence(const event::Fence& fence);
  void extend_past_to(const event::Lanes& by, Fact fact);
  void wait_for_wgmmas(const event::Lanes& by, unsigned pending);

  const Geometry& geometry_;
  std::vector<WarpState> warps_;
  std::vector<BlockState> blocks_;
  std::unordered_map<std::uint64_t, MbarrierState> mbarriers_;
  Knowledge cluster_arrived_, cluster_completed_;
  bool has_device_fence_ = false;
};

}  // namespace stile::sim::check
