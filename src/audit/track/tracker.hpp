// Follows secrets through one cluster. tracker.cpp has the registers, tracker_memory.cpp memory, and tracker_calls.cpp
// the stack. Only data flow is followed: where a secret steers, that is a sighting already.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "audit/track/access_map.hpp"
#include "audit/track/memory_shadow.hpp"
#include "audit/track/rules.hpp"
#include "audit/track/taint.hpp"
#include "audit/track/write_order.hpp"
#include "sim/warp.hpp"

namespace stile::audit {

// The first time that a secret did something at a line.
struct Sighting {
  enum class Cause : std::uint8_t { guard, address, operand, tensor_map, mbarrier, printed, declassified };

  Cause cause = Cause::guard;
  Steering steering = {};
  std::uint32_t pc = 0;
  Callers callers = {};
  const Site* site = nullptr;
  Label label = untouched;
  unsigned warp = 0, lane = 0;
  std::uint64_t instructions = 0;  // that its cluster had run
  std::string memory = {};         // for an address, what it points into
  Mask lanes_that_steer = sim::all_lanes;

  bool steers() const { return cause < Cause::printed; }
  // A report has one sighting with each.
  using Key = std::tuple<const InliningChain*, FindingKind, bool>;
  static Key key_of(const Site& site, Steering steering, Cause cause) {
    return {site.line, steering.kind, cause == Cause::declassified};
  }
};

class Tracker : public WriteOrder {
 public:
  Tracker(const sim::Launch& launch, const KernelRules& rules, HostShadow& host, std::span<const Label> parameters);

  void guard(const sim::event::Lanes& at, const sim::Warp& warp) override;
  void instruction(const sim::event::Lanes& by, const sim::Warp& warp) override;
  void barrier_arrive(const sim::event::Lanes& by, unsigned barrier, bool waits) override;
  void barrier_complete(unsigned rank, unsigned barrier, bool whole_block) override;
  void exit(const sim::event::Lanes& by) override;

  void access(const sim::event::Access& access) override;
  void copy(const sim::event::Copy& copy) override;
  void wgmma(const sim::event::Wgmma& wgmma) override;
  void mbarrier(const sim::event::Mbarrier& operation) override;

  void call(const sim::event::Call& call) override;
  void print(const sim::event::Lanes& by, sim::event::Space space, sim::event::Range bytes) override;

  bool has_finished() const { return running_threads_ == 0; }

  MemoryShadow memory;
  std::vector<Sighting> sightings;
  std::optional<AccessMap> accesses;  // kept only if it is set

 private:
  // What one access moves for each lane, by byte.
  using Payload = std::array<SecretLanes, 16>;

  struct BarrierVote {
    struct Voter {
      const sim::Warp* warp;
      Lanes by;
      const sim::Instruction* instruction;
    };

    std::vector<Voter> voters;
    SecretLanes secret;
  };

  // What a recursive call has saved of one lane of a row.
  struct SavedWord {
    std::uint8_t bytes = 0;
    Label label = untouched;
  };

  void begin(const sim::Warp& warp);
  WarpTaint rows_of(unsigned warp) { return WarpTaint(&rows_[std::size_t{warp} * launch_.executable.rows]); }
  const sim::OperandList& operands() const { return *warp_->instruction->operands; }
  std::span<const sim::Row> writes() const { return warp_->instruction->writes; }
  static unsigned thread_of(const Lanes& by, unsigned lane) { return by.warp * sim::warp_size + lane; }

  // The current instruction, as the first of those lanes that are at it has reached it.
  const Stop& stop_for(Mask lanes) const {
    return warp_->strands.current.depth == 0 ? rules_.stop_of(*rule_) : stop_in_function(lanes);
  }
  const Stop& stop_in_function(Mask lanes) const;
  // With the current instruction as the last step of the path.
  Label stepped(Label label, Mask lanes = sim::all_lanes) const {
    return is_secret(label) ? rules_.step(*rule_, stop_for(lanes), label) : written;
  }
  SecretLanes stepped(SecretLanes secret) const {
    return secret ? SecretLanes{secret.lanes, stepped(secret.label, secret.lanes)} : secret;
  }
  void set_row(unsigned warp, sim::Row row, Mask lanes, Taint value);

  void sight(Sighting::Cause cause, Steering steering, unsigned warp, SecretLanes secret);
  Mask lanes_without_source(const Lanes& by);
  void judge_steering(const Lanes& by);

  void follow_lanewise(const Lanes& by);
  bool follow_plainly(const Lanes& by);
  void follow_wiring(const Lanes& by);
  template <std::size_t most_rows>
  void follow_wires(unsigned warp, Mask lanes, std::span<const Wire> wires);
  void select(const Lanes& by);
  const Taint& gather_offers(const Lanes& by);
  void shuffle(const Lanes& by);
  void collect(const Lanes& by);

  Payload fetch(const sim::event::Access& access);
  void put(const sim::event::Access& access, const Payload& payload);
  void load(const sim::event::Access& access);
  void store(const sim::event::Access& access);
  void atomic(const sim::event::Access& access);
  void load_matrices(const sim::event::Access& access);
  void store_matrices(const sim::event::Access& access);
  void copy_piece(const sim::event::Copy& copy, const sim::event::Piece& piece, Label throughout);
  SecretLanes secret_in(std::span<const sim::event::Range> shared);
  void judge_tensor_map(const Lanes& by);
  void judge_mbarriers(const Lanes& by);
  void publish_map(const Lanes& by);

  std::vector<Label> read_slot(const Lanes& by, const sim::event::Call::Slot& slot);
  void write_slot(const Lanes& by, const sim::event::Call::Slot& slot, std::vector<Label> labels);
  void save_rows(const sim::event::Call& call);
  void restore_rows(const sim::event::Call& call);

  const sim::Launch& launch_;
  const KernelRules& rules_;
  std::vector<Taint> rows_;    // by warp, then row
  std::vector<Taint> offers_;  // by warp: what each lane showed at its last shuffle or vote
  std::map<std::pair<unsigned, unsigned>, BarrierVote> votes_;  // by block rank and barrier
  std::map<unsigned, std::vector<SavedWord>> saved_;            // by thread
  std::set<Sighting::Key> sighted_;
  std::vector<Wire> wires_;  // room for those that vary
  unsigned running_threads_;
  std::uint64_t instructions_ = 0;

  // Of the instruction whose events are arriving.
  const sim::Warp* warp_ = nullptr;
  const Rule* rule_ = nullptr;
  SecretLanes secret_address_;
};

}  // namespace stile::audit
