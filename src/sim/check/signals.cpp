#include "sim/check/signals.hpp"

#include <algorithm>
#include <utility>

namespace stile::sim::check {

using event::Scope;
using Kind = event::Access::Kind;

bool Signals::apply(const event::Access& access, const InstructionFacts& facts, std::uint32_t cluster,
                    Ordering& ordering) {
  if ((access.kind == Kind::load || access.kind == Kind::atomic) && !pages_.empty())
    acquire(access, facts, cluster, ordering);
  if (access.kind == Kind::load) return false;

  Sequence own = released_by(access, cluster, ordering);
  const bool is_wide = !own.wide.empty(), has_release = is_wide || !own.narrow.empty();
  // An atomic continues the sequence that it finds; a store begins a new one.
  const bool continues = access.kind != Kind::store;
  if (!has_release && (continues || pages_.empty())) return false;

  const SequencePointer alone = has_release ? std::make_shared<const Sequence>(std::move(own)) : nullptr;
  SequencePointer before, after;  // neighbouring lanes mostly find the same sequence
  bool lanes_meet = false;
  const SequencePointer* previous = nullptr;
  for (const unsigned lane : LanesOf{access.by.mask}) {
    SequencePointer* slot = slot_of(access.address[lane], has_release);
    lanes_meet |= slot && std::exchange(previous, slot) == slot;
    if (!slot || (after && *slot == after)) continue;
    if (!continues || !*slot) {
      *slot = alone;
      continue;
    }
    if (*slot != before) after = extended(*(before = *slot), *alone);
    *slot = after;
  }
  // Lanes take turns at one address, so the last has read what the others released.
  if (lanes_meet && access.kind == Kind::atomic && facts.has_used_result()) acquire(access, facts, cluster, ordering);
  return is_wide;
}

void Signals::acquire(const event::Access& access, const InstructionFacts& facts, std::uint32_t cluster,
                      Ordering& ordering) {
  const unsigned rank = geometry_.rank_of_warp(access.by.warp);
  GridClock wide;
  const Sequence* previous = nullptr;
  for (const unsigned lane : LanesOf{access.by.mask}) {
    const SequencePointer* slot = slot_of(access.address[lane], false);
    if (!slot || !*slot || slot->get() == previous) continue;
    previous = slot->get();
    wide.join(previous->wide);
    for (const Narrow& release : previous->narrow) {
      const Scope needed = release.rank == rank ? Scope::block : Scope::cluster;
      if (release.cluster != cluster || release.scope < needed || access.scope < needed) continue;
      ordering.receive(access.by, access.order, needed, *release.knowledge);
    }
  }
  if (const Clock* own = wide.of(cluster)) ordering.receive(access.by, access.order, Scope::block, {*own, {}});
  if (wide.empty() || access.scope < Scope::gpu) return;
  ordering.receive(access.by, access.order, Scope::gpu, {{}, {wide, {}, {}, {}}});
  if (facts.is_classic_atomic && facts.has_used_result()) ordering.learn(access.by, {{}, {{}, {}, wide, {}}});
}

Signals::Sequence Signals::released_by(const event::Access& access, std::uint32_t cluster, Ordering& ordering) const {
  const Scope widest = std::min(access.scope, access.space == event::Space::shared ? Scope::cluster : Scope::gpu);
  Sequence sequence;
  std::shared_ptr<const Knowledge> wider;
  for (const Scope scope : {Scope::gpu, Scope::cluster, Scope::block}) {
    if (scope > widest) continue;
    // A fence of a narrow scope may be later than the last wide one, and so release more.
    auto past = ordering.released(access.by, access.order, scope);
    if (!past || (wider && past->cluster == wider->cluster)) continue;
    if (scope == Scope::gpu) {
      sequence.wide = past->foreign.seen;
      sequence.wide.join({cluster, past->cluster});
    } else {
      sequence.narrow.push_back({cluster, geometry_.rank_of_warp(access.by.warp), scope, past});
    }
    if (releases(access.order)) break;
    wider = std::move(past);
  }
  return sequence;
}

Signals::SequencePointer Signals::extended(const Sequence& sequence, const Sequence& by) {
  auto result = std::make_shared<Sequence>(sequence);
  result->wide.join(by.wide);
  for (const Narrow& release : by.narrow) {
    // Narrow releases of two clusters at one address race, so those of other clusters need not be kept.
    std::erase_if(result->narrow, [&](const Narrow& other) { return other.cluster != release.cluster; });
    const auto same = std::find_if(result->narrow.begin(), result->narrow.end(), [&](const Narrow& other) {
      return other.rank == release.rank && other.scope == release.scope;
    });
    if (same == result->narrow.end()) {
      result->narrow.push_back(release);
    } else {
      auto both = std::make_shared<Knowledge>(*same->knowledge);
      both->join(*release.knowledge);
      same->knowledge = std::move(both);
    }
  }
  return result;
}

Signals::SequencePointer* Signals::slot_of(std::uint64_t address, bool create) {
  const std::uint64_t word = address / word_bytes;
  if (create) return &pages_[word / page_words][word % page_words];
  const auto page = pages_.find(word / page_words);
  return page == pages_.end() ? nullptr : &page->second[word % page_words];
}

}  // namespace stile::sim::check
