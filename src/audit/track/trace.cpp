#include "audit/track/trace.hpp"

#include <algorithm>

#include "sim/warp.hpp"

namespace stile::audit {
namespace {

using sim::event::Lanes;

constexpr std::size_t most_visits = 32;  // of one warp to one instruction

}  // namespace

class Trace::Recorder final : public sim::LaunchObserver, public sim::ClusterObserver {
 public:
  explicit Recorder(Trace& trace) : trace_(trace) {}

  bool watches_instructions() const override { return true; }
  std::unique_ptr<ClusterObserver> begin_cluster(Dim3 /*first_block*/) override {
    return std::make_unique<Recorder>(trace_);
  }
  void fault(const sim::event::Fault& /*fault*/) override { trace_.faulted = true; }
  void end(std::uint64_t /*warp_instructions*/, const std::string& /*no_verdict*/) override {}

  void guard(const Lanes& at, const sim::Warp& warp) override { record(at, warp, /*at_guard=*/true); }

  void instruction(const Lanes& by, const sim::Warp& warp) override {
    if (++trace_.instructions_ > trace_.budget_) throw NoVerdict("the trace is long enough");
    record(by, warp, /*at_guard=*/false);
  }

  void access(const sim::event::Access& access) override { trace_.accesses.add(access); }
  void copy(const sim::event::Copy& copy) override { trace_.accesses.add(copy); }
  void wgmma(const sim::event::Wgmma& wgmma) override { trace_.accesses.add(wgmma); }

 private:
  static std::uint64_t value_at(const Sighting& sighting, const sim::Warp& warp, unsigned lane) {
    if (sighting.cause == Sighting::Cause::guard) return warp.active >> lane & 1;
    if (!sighting.steering.address) return warp.row(sighting.steering.row)[lane];
    return sim::generic_address(
        sim::resolve(warp, warp.instruction->operands->addresses[*sighting.steering.address], lane));
  }

  void record(const Lanes& by, const sim::Warp& warp, bool at_guard) {
    const std::size_t pc = warp.instruction - trace_.launch_.executable.code.data();
    for (std::size_t index = 0; index < trace_.watched_.size(); ++index) {
      const Sighting& sighting = trace_.watched_[index];
      if (sighting.pc != pc || at_guard != (sighting.cause == Sighting::Cause::guard)) continue;
      std::vector<Visit>& visits = trace_.visits_[index][by.warp];
      if (visits.size() == most_visits) continue;
      Visit visit{};
      for (const unsigned lane : sim::LanesOf{by.mask & sighting.lanes_that_steer}) {
        if (callers_of(warp, lane) != sighting.callers) continue;
        visit.lanes |= sim::Mask{1} << lane;
        visit.values[lane] = value_at(sighting, warp, lane);
      }
      if (visit.lanes != 0) visits.push_back(visit);
    }
  }

  Trace& trace_;
};

Trace::Trace(const sim::Launch& launch, std::span<const Sighting> watched, std::uint64_t budget)
    : accesses(launch, watched.front().warp / launch.warps_per_block),
      launch_(launch),
      watched_(watched),
      budget_(budget),
      visits_(watched.size()) {}

std::unique_ptr<sim::LaunchObserver> Trace::begin_launch(const sim::LaunchView& /*launch*/) {
  return std::make_unique<Recorder>(*this);
}

std::optional<Trace::Difference> Trace::difference(const Trace& other, std::size_t index) const {
  for (const auto& [warp, visits] : visits_[index]) {
    const auto others = other.visits_[index].find(warp);
    if (others == other.visits_[index].end()) continue;
    for (std::size_t visit = 0; visit < std::min(visits.size(), others->second.size()); ++visit) {
      const Visit &first = visits[visit], &second = others->second[visit];
      for (const unsigned lane : sim::LanesOf{first.lanes & second.lanes}) {
        if (first.values[lane] != second.values[lane])
          return Difference{warp, lane, {first.values[lane], second.values[lane]}};
      }
    }
  }
  return std::nullopt;
}

}  // namespace stile::audit
