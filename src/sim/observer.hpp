// The one interface through which checks watch the executor. The executor says what happened and judges nothing.
//
// Host threads. Each cluster (a lone block is a cluster of one) has its own ClusterObserver, which is called by one
// host thread at a time and shares nothing with the others, so observed runs use all cores. Observers may touch
// launch-wide state only in *serial* calls. Those never overlap, and their order depends neither on timing nor on the
// number of host threads, which is what makes reports deterministic. The serial calls are:
//   - ClusterObserver::access, for a global access whose order is not `weak`;
//   - ClusterObserver::retire;
//   - LaunchObserver::fault and LaunchObserver::end.
//
// Asynchronous operations take effect when they are issued. Observers reason about when they might have.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stile/module.hpp"

namespace stile::ptx {
struct Instruction;
struct Program;
}  // namespace stile::ptx

namespace stile::sim {

class Warp;

namespace event {

// Generic addresses are resolved first; an instruction whose lanes land in several spaces gives an event for each.
// A global address is the device address. A shared address is cluster-wide: see `shared_address`.
enum class Space : std::uint8_t { global, shared, local, constant, parameter };

inline constexpr int shared_rank_shift = 24;
constexpr std::uint64_t shared_address(unsigned block_rank, std::uint32_t offset) {
  return std::uint64_t{block_rank} << shared_rank_shift | offset;
}

// With PTX's defaults filled in: atom and red are relaxed.gpu, volatile and mmio are relaxed.sys, membar is an sc
// fence, mbarrier and cluster arrivals release, and their waits acquire.
enum class Order : std::uint8_t { weak, relaxed, acquire, release, acq_rel, sc };
enum class Scope : std::uint8_t { block, cluster, gpu, system };

// Some lanes of one warp, at one instruction.
struct Lanes {
  const ptx::Instruction* instruction = nullptr;
  std::uint32_t warp = 0;  // in the cluster: block rank * warps per block + warp in the block
  std::uint32_t mask = 0;  // the lanes that are active and whose guard holds; never empty
};

// ld, ldu, st, atom and red; also ldmatrix and stmatrix, as 16 bytes at each lane that supplies a row.
struct Access {
  enum class Kind : std::uint8_t { load, store, atomic, reduction };

  Lanes by;
  Kind kind = Kind::load;
  Space space = Space::global;
  Order order = Order::weak;
  Scope scope = Scope::gpu;
  bool matrix = false;                     // ldmatrix or stmatrix: the whole warp takes part in every row
  std::uint32_t bytes = 0;                 // for each lane: the whole vector
  const std::uint64_t* address = nullptr;  // indexed by lane; only the lanes in the mask are read
  const std::byte* stored = nullptr;       // for Kind::store: lane i writes the bytes at stored + i * bytes
};

// One contiguous run of an asynchronous copy.
struct Piece {
  static constexpr std::uint64_t no_source = ~std::uint64_t{0};

  std::uint64_t from = no_source;  // no_source for fill, and for the register operand of st.async and red.async
  std::uint64_t to = 0;
  std::uint32_t bytes = 0;
  std::uint32_t lane = 0;  // that issued it
};

// cp.async gives one event for the warp. The others give one for each issuing lane, and a multicast one for each
// destination block. Bytes that a tensor store clips have no piece.
struct Copy {
  enum class Kind : std::uint8_t { cp_async, bulk, tensor, st_async };
  static constexpr std::uint64_t no_mbarrier = ~std::uint64_t{0};

  Lanes by;
  Kind kind = Kind::cp_async;
  bool reduces = false;  // cp.reduce.async.bulk and red.async
  Space from = Space::global;
  Space to = Space::shared;
  std::span<const Piece> pieces;
  // The shared address of the mbarrier that counts these bytes in its current phase. With none, a group tracks them.
  std::uint64_t mbarrier = no_mbarrier;
};

struct Range {
  std::uint64_t address = 0;
  std::uint32_t bytes = 0;
};

// One wgmma.mma_async of a whole warpgroup. It runs once, when all four warps have reached it: one thread's
// wgmma.wait_group lets it release the operands for all four.
struct Wgmma {
  Lanes by;  // the first of the four warps
  // The shared bytes read, in any order. Each warp reads all of B and its own 16 rows of A, unless A is in registers.
  std::array<std::span<const Range>, 4> a;
  std::span<const Range> b;
  std::span<const std::uint32_t> accumulator;  // register rows
  std::span<const std::uint32_t> a_registers;
};

enum class Group : std::uint8_t { cp_async, bulk, wgmma };

// One mbarrier. Lanes that name the same one may share an event or have one each.
struct Mbarrier {
  static constexpr std::uint32_t bytes = 8;

  enum class Kind : std::uint8_t {
    init,
    invalidate,
    arrive,           // every form of mbarrier.arrive and arrive_drop, with or without expect_tx
    cp_async_arrive,  // cp.async.mbarrier.arrive
    transaction,      // a lone mbarrier.expect_tx or mbarrier.complete_tx
    wait_passed,      // a test_wait or try_wait that gave true
  };

  Lanes by;
  Kind kind = Kind::init;
  Order order = Order::relaxed;
  std::uint64_t address = 0;  // shared
};

struct Fence {
  enum class Kind : std::uint8_t {
    memory,         // fence and membar
    proxy_async,    // fence.proxy.async: `shared` and `global` say what it covers
    mbarrier_init,  // fence.mbarrier_init
    wgmma,          // wgmma.fence
  };

  Lanes by;
  Kind kind = Kind::memory;
  Order order = Order::acq_rel;
  Scope scope = Scope::gpu;
  bool shared = true, global = true;
};

// What a call or a return passes, in one lane.
struct Call {
  enum class Kind : std::uint8_t {
    enter,
    leave,
    system,  // printf or assert, before it runs: `to` gets a result that is not made from `from`
  };
  struct Slot {
    bool in_frame = false;
    std::uint32_t at = 0;  // a local address, or else the first of a register's rows
    std::uint32_t bytes = 0;
  };

  Lanes by;
  Kind kind = Kind::enter;
  std::span<const Slot> from, to;
  // The rows that a recursive call saves, and its return restores, between reading `from` and writing `to`.
  std::uint32_t first_saved_row = 0, end_saved_row = 0;
};

// What stops a launch. The executor throws DeviceError with the same message once the observer has ended.
struct Fault {
  // `trap` also stands for a failed assert, and for whatever else the card would refuse at run time.
  enum class Kind : std::uint8_t { out_of_bounds, misaligned, deadlock, trap };

  Kind kind = Kind::trap;
  // Names the thread and the address; for a deadlock, each waiting warp and the state of what it waits for.
  std::string message;
  std::vector<const ptx::Instruction*> where;  // for a deadlock, each instruction at which some warp waits
};

}  // namespace event

inline unsigned rank_of(std::uint64_t shared_address) { return shared_address >> event::shared_rank_shift; }
inline std::uint32_t offset_of(std::uint64_t shared_address) {
  return shared_address % (1 << event::shared_rank_shift);
}

// Where a variable lies in its state space, for reports.
struct Placed {
  std::string_view name;
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
};

// What the executor knows of a launch. It outlives the LaunchObserver, and any host thread may ask.
class LaunchView {
 public:
  virtual ~LaunchView() = default;
  virtual const ptx::Program& program() const = 0;
  virtual const std::string& kernel_name() const = 0;
  // With the cluster shape that is in force.
  virtual const LaunchConfig& config() const = 0;
  virtual std::span<const Argument> arguments() const = 0;
  // One past the highest valid offset in a block's shared memory.
  virtual std::uint32_t shared_end() const = 0;
  // The buffer or variable, and the offset in it: "tile+132".
  virtual std::string describe(event::Space space, std::uint64_t address) const = 0;
  // A static .shared variable, by its index in the program. Null if the kernel does not use it.
  virtual const Placed* shared_array(std::size_t variable) const = 0;
};

// Spans and pointers in an event last only for the call; instructions last as long as the LaunchView.
class ClusterObserver {
 public:
  virtual ~ClusterObserver() = default;

  // Before each instruction with a lane to run it, and before its other events. It may be repeated for a wait that is
  // retried. Called only if LaunchObserver::watches_instructions.
  virtual void instruction(const event::Lanes& /*by*/, const Warp& /*warp*/) {}
  // Likewise before each instruction with a guard, even if it holds in no lane. `at` has the lanes where it fails too.
  virtual void guard(const event::Lanes& /*at*/, const Warp& /*warp*/) {}

  virtual void call(const event::Call& /*call*/) {}
  // One lane's printf, or its failed assert, reads these bytes.
  virtual void print(const event::Lanes& /*by*/, event::Space /*space*/, event::Range /*bytes*/) {}

  // After the bounds and alignment checks; before or after memory changes.
  virtual void access(const event::Access& /*access*/) {}
  // Before the mbarrier, if there is one, counts the bytes.
  virtual void copy(const event::Copy& /*copy*/) {}
  virtual void wgmma(const event::Wgmma& /*wgmma*/) {}

  // commit_group, and wait_group with `pending` groups allowed. cp.async.wait_all is a commit and a wait for zero.
  virtual void commit_group(const event::Lanes& /*by*/, event::Group /*group*/) {}
  virtual void wait_group(const event::Lanes& /*by*/, event::Group /*group*/, unsigned /*pending*/,
                          bool /*reads_only*/) {}

  virtual void fence(const event::Fence& /*fence*/) {}

  // Once, when the lanes have met at bar.warp.sync (`orders_memory`) or at elect.sync, shfl, vote, match or redux.
  virtual void warp_sync(const event::Lanes& /*by*/, bool /*orders_memory*/) {}

  // bar and barrier: as lanes arrive (`waits` for sync and red), then once when the count is reached, even by an exit.
  virtual void barrier_arrive(const event::Lanes& /*by*/, unsigned /*barrier*/, bool /*waits*/) {}
  // `whole_block`: it was given no thread count, so threads that have exited count as arrived.
  virtual void barrier_complete(unsigned /*block_rank*/, unsigned /*barrier*/, bool /*whole_block*/) {}

  // barrier.cluster: as lanes arrive, once when all have, and as lanes get past the wait.
  virtual void cluster_arrive(const event::Lanes& /*by*/, event::Order /*order*/) {}
  virtual void cluster_complete() {}
  virtual void cluster_wait(const event::Lanes& /*by*/) {}

  // Before the operation changes the mbarrier. mbarrier_complete follows the event or copy that ends a phase.
  virtual void mbarrier(const event::Mbarrier& /*operation*/) {}
  virtual void mbarrier_complete(std::uint64_t /*address*/) {}

  // As lanes exit, before any barrier that this completes. A block's shared memory stays until the cluster ends.
  virtual void exit(const event::Lanes& /*by*/) {}

  // The last call: the cluster has ended, or it is where the launch stopped. A cluster that ran ahead of that point on
  // another host thread is destroyed without it.
  virtual void retire() {}
};

class LaunchObserver {
 public:
  virtual ~LaunchObserver() = default;
  virtual bool watches_instructions() const = 0;
  // From any host thread, before the cluster's first instruction. `first_block` is the blockIdx of rank 0. Ranks, like
  // threads, count along x first. With null, that cluster is not watched.
  virtual std::unique_ptr<ClusterObserver> begin_cluster(Dim3 first_block) = 0;
  // At most once, after the last retire.
  virtual void fault(const event::Fault& fault) = 0;
  // Always, and last. `no_verdict` is the message of a NoVerdict or other error that is about to be thrown, or empty.
  // An error that it throws takes the place of that one, or of the fault's.
  virtual void end(std::uint64_t warp_instructions, const std::string& no_verdict) = 0;
};

// A simulator stream may carry one. Launches on that stream can come from several host threads.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual std::unique_ptr<LaunchObserver> begin_launch(const LaunchView& launch) = 0;
};

}  // namespace stile::sim
