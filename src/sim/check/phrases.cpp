#include "sim/check/phrases.hpp"

#include "sim/check/ordering.hpp"
#include "support/text.hpp"

namespace stile::sim::check {
namespace {

using event::Space;

std::string_view verb_of(Operation operation) {
  switch (operation) {
    case Operation::read: return "reads";
    case Operation::write: return "writes";
    case Operation::update: return "updates";
    case Operation::mbarrier_init: return "sets up or ends the mbarrier at";
    case Operation::mbarrier_use: break;
  }
  return "uses the mbarrier at";
}

std::string_view noun_of(const Touch& touch) {
  if (touch.engine == Engine::wgmma) return "wgmma";
  if (touch.engine != Engine::thread) return "copy";
  return touch.operation == Operation::read     ? "read"
         : touch.operation <= Operation::update ? "write"
                                                : "mbarrier operation";
}

}  // namespace

std::string Phrases::name_of(const Actor& actor) const {
  const Touch& touch = actor.touch;
  if (touch.engine == Engine::wgmma) return "the wgmma of " + geometry_.warpgroup_name(actor.cluster, touch.warp);
  std::string thread = touch.merged
                           ? "a thread of " + geometry_.block_name(actor.cluster, geometry_.rank_of_warp(touch.warp))
                           : geometry_.thread_name(actor.cluster, touch.warp, actor.lane);
  switch (touch.engine) {
    case Engine::cp_async: return "the cp.async of " + thread;
    case Engine::st_async: return "the asynchronous store of " + thread;
    case Engine::bulk: return "the bulk copy of " + thread;
    default: return thread;
  }
}

std::string Phrases::deed_of(const Actor& actor) const {
  return text("{} {}", name_of(actor), verb_of(actor.touch.operation));
}

std::string Phrases::place_of(Space space, std::uint64_t address, std::uint32_t cluster) const {
  const std::string name = launch_.describe(space, address);
  if (space != Space::shared) return text("{} in global memory", name);
  if (geometry_.blocks_per_cluster() == 1) return text("{} in shared memory", name);
  return text("{} in the shared memory of {}", name, geometry_.block_name(cluster, rank_of(address)));
}

std::string Phrases::how_to_synchronize(const Actor& from, const Actor& to) const {
  if (from.cluster != to.cluster) {
    return "signal through global memory, with a release (or __threadfence() and an atomic) in one block and an "
           "acquire (or an atomic and __threadfence()) in the other";
  }
  if (geometry_.rank_of_warp(from.touch.warp) != geometry_.rank_of_warp(to.touch.warp)) {
    return "put a cluster barrier, or an mbarrier arrive and its wait, between them";
  }
  if (from.touch.warp == to.touch.warp && to.touch.engine != Engine::wgmma) return "put __syncwarp() between them";
  return "put __syncthreads(), a named barrier, or an mbarrier arrive and its wait between them";
}

// What puts all of `actor`'s access before `other`'s.
std::string Phrases::how_to_end(const Actor& actor, const Actor& other) const {
  std::string wait;
  switch (actor.touch.topic.fact()) {
    case Fact::phases_done:
      return text("wait for the phase of the mbarrier {} that counts its bytes",
                  launch_.describe(Space::shared, mbarrier_of(actor.touch.topic)));
    case Fact::wgmmas_done:
      return "commit it and run a wgmma.wait_group that covers it before the arrive or barrier that frees these bytes";
    case Fact::cp_asyncs_done: wait = "cp.async.wait_group"; break;
    case Fact::bulk_reads_done: wait = "cp.async.bulk.wait_group.read"; break;
    case Fact::bulk_writes_done: wait = "cp.async.bulk.wait_group without .read"; break;
    default: return how_to_synchronize(actor, other);
  }
  const bool same_thread = actor.cluster == other.cluster && actor.touch.warp == other.touch.warp &&
                           actor.lane == other.lane && other.touch.engine != Engine::wgmma;
  return text("have its thread commit it and run a {} that covers its group{}", wait,
              same_thread ? "" : ", then " + how_to_synchronize(actor, other));
}

std::string Phrases::remedy_of(const Conflict& conflict) const {
  const Actor &earlier = conflict.earlier, &later = conflict.later;
  if (conflict.lack == Conflict::Lack::proxy_fence) {
    return text(
        "The {0} works through the async proxy, and no proxy fence lies between them: have the writing thread run "
        "fence.proxy.async after its write, and before the barrier that leads to the {0}.",
        noun_of(later.touch));
  }
  if (conflict.lack == Conflict::Lack::order_of_volatiles) {
    return text("Nothing orders them, and `volatile` does not: {}; or use atomics.",
                how_to_synchronize(earlier, later));
  }
  if (conflict.lack == Conflict::Lack::atomicity) {
    return "Each reads it and writes it back, so one update is lost, `volatile` or not: use an atomic.";
  }
  if (earlier.touch.operation == Operation::mbarrier_init && later.touch.operation == Operation::mbarrier_use) {
    return text("Nothing orders the use after the set-up: {}.", how_to_synchronize(earlier, later));
  }
  if (earlier.touch.strong && later.touch.strong) {
    return "Their scopes do not take in each other's thread: give both a wider scope, such as .gpu.";
  }
  if (!earlier.is_async() && !later.is_async()) {
    return text("Nothing orders them: {}{}.", how_to_synchronize(earlier, later),
                earlier.cluster != later.cluster ? "; or make both atomic" : "");
  }
  // Which of the two the author meant to come first is not known.
  const bool alike = noun_of(earlier.touch) == noun_of(later.touch);
  std::string first = text("Nothing orders them. To put the {}{} first, {}.", alike ? "former " : "",
                           noun_of(earlier.touch), how_to_end(earlier, later));
  if (alike) return first;
  return text("{} To put the {} first, {}.", first, noun_of(later.touch), how_to_end(later, earlier));
}

}  // namespace stile::sim::check
