#include "audit/track/tracker.hpp"

#include <bit>

#include "sim/cluster.hpp"
#include "sim/exec/shuffle.hpp"

namespace stile::audit {
namespace {

using Cause = Sighting::Cause;
using sim::LanesOf;

// Never with the offset, which is what is secret.
std::string memory_at(const sim::Launch& launch, sim::Place place) {
  constexpr const char* spaces[] = {"global", "shared", "local", "constant", "parameter"};
  const sim::Allocation* buffer = launch.memory.allocation_near(place.address);
  if (place.space == sim::event::Space::global && buffer != nullptr) return buffer->name;
  return spaces[static_cast<std::size_t>(place.space)] + std::string(" memory");
}

}  // namespace

Tracker::Tracker(const sim::Launch& launch, const KernelRules& rules, HostShadow& host,
                 std::span<const Label> parameters)
    : WriteOrder(launch),
      memory(launch, host, parameters, *this),
      launch_(launch),
      rules_(rules),
      offers_(volume(launch.config().cluster) * launch.warps_per_block),
      running_threads_(volume(launch.config().cluster) * volume(launch.config().block)) {
  rows_.resize(offers_.size() * launch.executable.rows);
}

void Tracker::begin(const sim::Warp& warp) {
  warp_ = &warp;
  rule_ = &rules_[warp.instruction - launch_.executable.code.data()];
}

const Stop& Tracker::stop_in_function(Mask lanes) const {
  const sim::Strand& strand = warp_->strands.current;
  const Mask here = lanes & strand.lanes;
  return rules_.stop_of(*rule_, callers_of(*warp_, sim::first_lane(here != 0 ? here : strand.lanes)));
}

void Tracker::set_row(unsigned warp, sim::Row row, Mask lanes, Taint value) {
  value.label = stepped(value.any().within(lanes)).label;
  rows_of(warp)[row].assign(lanes, value);
}

void Tracker::sight(Cause cause, Steering steering, unsigned warp, SecretLanes secret) {
  const Site& site = *stop_for(secret.lanes).site;
  if (!sighted_.insert(Sighting::key_of(site, steering, cause)).second) return;
  const auto pc = static_cast<std::uint32_t>(rule_ - &rules_[0]);
  const unsigned lane = sim::first_lane(secret.lanes);
  Sighting sighting{cause, steering, pc, callers_of(*warp_, lane), &site, secret.label, warp, lane, instructions_};
  if (steering.address) {
    sighting.lanes_that_steer = rule_->steering_lanes;
    sighting.memory = memory_at(launch_, sim::resolve(*warp_, operands().addresses[*steering.address], sighting.lane));
  }
  sightings.push_back(std::move(sighting));
}

void Tracker::guard(const Lanes& at, const sim::Warp& warp) {
  const WarpTaint rows = rows_of(at.warp);
  const SecretLanes secret = rows[warp.instruction->guard.low].any().within(at.mask);
  if (!secret) return;
  begin(warp);
  if (!rule_->is_lanewise()) {
    sight(Cause::guard, {.kind = FindingKind::secret_branch}, at.warp, secret);
    // Under another secret, the lanes that skip it would use their addresses.
    Lanes skipping = at;
    skipping.mask = secret.lanes & ~warp.active;
    return judge_steering(skipping);
  }
  // That a register kept its value tells as much as a new one.
  rows.assign(writes(), secret.lanes & ~warp.active, stepped(secret));
}

// The lanes of a cp.async that only fill with zeros, whatever the secrets are.
Mask Tracker::lanes_without_source(const Lanes& by) {
  const sim::OperandValue& size = *rule_->source_size;
  const bool ignores = size.type == ptx::Type::pred;
  Mask lanes = 0;
  for (const unsigned lane : LanesOf{by.mask}) {
    if (warp_->read<bool>(size.reg, lane) == ignores) lanes |= Mask{1} << lane;
  }
  return lanes & ~rows_of(by.warp).word(size, 0).any().lanes;
}

void Tracker::judge_steering(const Lanes& by) {
  const WarpTaint rows = rows_of(by.warp);
  secret_address_ = {};
  for (const Steering& steering : rule_->steering) {
    SecretLanes secret = rows[steering.row].any().within(by.mask & rule_->steering_lanes);
    if (secret && rule_->source_size && steering.address == 1) secret.lanes &= ~lanes_without_source(by);
    if (!secret) continue;
    sight(steering.address ? Cause::address : Cause::operand, steering, by.warp, secret);
    if (steering.kind == FindingKind::secret_address) secret_address_ |= secret;
  }
}

// A wait or an atomic may be announced more than once, so what they change is left to their events.
void Tracker::instruction(const Lanes& by, const sim::Warp& warp) {
  ++instructions_;
  begin(warp);
  if (rule_->is_plain && follow_plainly(by)) return;
  if (rule_->is_lanewise()) return follow_lanewise(by);
  judge_steering(by);
  const WarpTaint rows = rows_of(by.warp);
  switch (rule_->family) {
    case Family::shuffle: return shuffle(by);
    case Family::collective: return collect(by);
    case Family::warp_wide:
      return rows.assign(writes(), by.mask, stepped(rows.any(warp.instruction->reads, by.mask).spread()));
    case Family::fragment_load:
    case Family::control: return rows.assign(writes(), by.mask, stepped(secret_address_.spread()));
    case Family::tensor_copy: return judge_tensor_map(by);
    case Family::publish_map: return publish_map(by);
    case Family::mbarrier: return judge_mbarriers(by);
    default: return;
  }
}

void Tracker::follow_lanewise(const Lanes& by) {
  const sim::Instruction& instruction = *warp_->instruction;
  const WarpTaint rows = rows_of(by.warp);
  const SecretLanes guard = rows[instruction.guard.low].any().within(by.mask);
  const SecretLanes secret = rows.any(instruction.reads, by.mask);
  if (!secret || rule_->family == Family::compute) {
    rows.assign(writes(), by.mask, stepped(secret));
  } else if (rule_->family == Family::wired) {
    follow_wiring(by);
  } else if (rule_->family == Family::select) {
    select(by);
  } else {
    sight(Cause::declassified, {}, by.warp, secret);
    rows.assign(writes(), by.mask, {});
  }
  if (guard) rows.assign(writes(), guard.lanes, stepped(guard));
}

// What follow_wires does, but faster, where the lanes that run are alike. False if they are not.
inline bool Tracker::follow_plainly(const Lanes& by) {
  const WarpTaint rows = rows_of(by.warp);
  std::uint32_t bits = 0;
  Label label = untouched;
  for (const Wire& wire : rule_->wiring->wires()) {
    const Taint& from = rows[wire.from];
    const std::optional<std::uint32_t> alike = from.bits_alike_in(by.mask);
    if (!alike) return false;
    const std::uint32_t secret = *alike & wire.from_bits;
    if (secret == 0) continue;
    if (bits == 0) label = from.label;
    bits |= wire.reached_by(secret);
    if (bits == ~0U) break;
  }
  if (bits != 0 && warp_->instruction->flow != sim::Flow::copy) label = stepped(label, by.mask);
  rows[writes()[0]].assign(by.mask, Taint::in_all_lanes(bits, label));
  return true;
}

// A count or a selector in a register is followed where it is public, for the first few values that the lanes hold.
void Tracker::follow_wiring(const Lanes& by) {
  constexpr unsigned most_values = 4;
  const Wiring& wiring = *rule_->wiring;
  if (wiring.controls().empty()) {
    return writes().size() <= 2 ? follow_wires<2>(by.warp, by.mask, wiring.wires())
                                : follow_wires<most_wired_rows>(by.warp, by.mask, wiring.wires());
  }
  const WarpTaint rows = rows_of(by.warp);
  Mask left = by.mask, open = by.mask & ~rows.any(wiring.controls(), by.mask).lanes;
  for (unsigned tried = 0; tried < most_values && open != 0; ++tried, open &= left) {
    std::array<std::uint32_t, 2> values{};
    Mask alike = open;
    for (std::size_t index = 0; index < wiring.controls().size(); ++index) {
      values[index] = warp_->read<std::uint32_t>(wiring.controls()[index].reg, sim::first_lane(open));
      alike = warp_->lanes_agreeing(wiring.controls()[index].reg, alike);
    }
    wiring.connect(values, wires_);
    follow_wires<2>(by.warp, alike, wires_);
    left &= ~alike;
  }
  if (left != 0) rows.assign(writes(), left, stepped(rows.any(warp_->instruction->reads, left)));
}

// Gives each result the label of the first secret that is wired to it. A mov is no step of a path, since compilers put
// them at any line.
template <std::size_t most_rows>
void Tracker::follow_wires(unsigned warp, Mask lanes, std::span<const Wire> wires) {
  const WarpTaint rows = rows_of(warp);
  std::array<Taint, most_rows> results;
  results.fill(Taint::blank());
  for (const Wire& wire : wires) {
    const Taint& from = rows[wire.from];
    for (std::uint32_t left = wire.from_bits & ~from.public_bits; left != 0;) {
      const SecretLanes secret = from.byte(std::countr_zero(left) / 8);
      const std::uint32_t bits = left & from.bytes_secret_in(secret.lanes);
      if (secret.within(lanes)) results[wire.to].add_bits(wire.reached_by(bits), secret.within(lanes));
      left &= ~bits;
    }
  }
  const bool is_step = warp_->instruction->flow != sim::Flow::copy;
  for (std::size_t index = 0; index < writes().size(); ++index) {
    if (is_step) results[index].label = stepped(results[index].any()).label;
    rows[writes()[index]].assign(lanes, results[index]);
  }
}

// With a public condition, only the operand that is chosen counts.
void Tracker::select(const Lanes& by) {
  const WarpTaint rows = rows_of(by.warp);
  const auto sources = operands().sources;
  const Mask first = warp_->ballot(sources[2].reg);
  for (unsigned word = 0; word < writes().size(); ++word) {
    Taint result;
    result.assign(by.mask & first, rows.word(sources[0], word));
    result.assign(by.mask & ~first, rows.word(sources[1], word));
    result.add(rows.word(sources[2], 0).any().within(by.mask));
    set_row(by.warp, writes()[word], by.mask, result);
  }
}

// Lanes may meet from different instructions, which then run one after another on what all had offered before.
const Taint& Tracker::gather_offers(const Lanes& by) {
  const WarpTaint rows = rows_of(by.warp);
  Taint& offers = offers_[by.warp];
  const auto gather = [&](Mask lanes, sim::Register offer) {
    Taint offered = rows[offer.low];
    offered.add(rows[offer.high].any());
    offers.assign(lanes, offered);
  };
  // On a card, a shuffle from a lane outside the party may still get its register.
  gather(by.mask | ~warp_->party, warp_->instruction->offer);
  for (const sim::Strand& strand : warp_->strands.parked) {
    if (strand.wait == sim::Wait::members) gather(strand.lanes & warp_->party, strand.waits_at->offer);
  }
  return offers;
}

void Tracker::shuffle(const Lanes& by) {
  const WarpTaint rows = rows_of(by.warp);
  const auto sources = operands().sources, destinations = operands().destinations;
  const Taint& offers = gather_offers(by);
  const SecretLanes secret_lane = rows.any(sources.subspan(1, 2), by.mask);
  Taint result{.label = offers.label, .public_bits = offers.public_bits};
  for (const unsigned lane : LanesOf{offers.any() ? by.mask : 0}) {
    const auto operand = [&](unsigned index) { return warp_->read<std::uint32_t>(sources[index].reg, lane); };
    const unsigned from = sim::shuffle_source(rule_->shuffle, static_cast<int>(lane), operand(1), operand(2)).first;
    for (unsigned byte = 0; byte < 4; ++byte) result.bytes[byte] |= (offers.bytes[byte] >> from & 1) << lane;
  }
  result.add(secret_lane);
  for (const sim::OperandValue& out : destinations) {
    if (out.rows > 0)
      set_row(by.warp, out.reg.low, by.mask, out.type == ptx::Type::pred ? Taint::whole(secret_lane) : result);
  }
}

void Tracker::collect(const Lanes& by) {
  const SecretLanes offers = gather_offers(by).any().within(warp_->party);
  SecretLanes result{0, offers.label};
  for (const unsigned lane : LanesOf{offers ? by.mask : 0}) {
    if (offers.within(warp_->read<Mask>(warp_->instruction->members, lane))) result.lanes |= Mask{1} << lane;
  }
  rows_of(by.warp).assign(writes(), by.mask, stepped(result));
}

void Tracker::barrier_arrive(const Lanes& by, unsigned barrier, bool waits) {
  WriteOrder::barrier_arrive(by, barrier, waits);
  if (warp_->instruction->flow != sim::Flow::block) return;
  BarrierVote& vote = votes_[{warp_->block().rank, barrier}];
  vote.voters.push_back({warp_, by, warp_->instruction});
  vote.secret |= stepped(rows_of(by.warp).any(warp_->instruction->reads, by.mask));
}

void Tracker::barrier_complete(unsigned rank, unsigned barrier, bool whole_block) {
  WriteOrder::barrier_complete(rank, barrier, whole_block);
  const auto found = votes_.find({rank, barrier});
  if (found == votes_.end()) return;
  BarrierVote& vote = found->second;
  for (const BarrierVote::Voter& voter : vote.voters) {
    rows_of(voter.by.warp).assign(voter.instruction->writes, voter.by.mask, vote.secret.spread());
  }
  // The lanes of a warp that has arrived only in part belong to the next phase too.
  std::erase_if(vote.voters, [&](const BarrierVote::Voter& voter) {
    return voter.warp->block().barriers[barrier].arrived[voter.warp->index()] == 0;
  });
  if (vote.voters.empty()) votes_.erase(found);
}

void Tracker::exit(const Lanes& by) {
  WriteOrder::exit(by);
  running_threads_ -= std::popcount(by.mask);
}

}  // namespace stile::audit
