// Which kernel takes which sequences.
#include "ops/attention/forward.hpp"

#include <algorithm>
#include <array>

#include "ops/entry.hpp"

namespace stile::ops {
namespace {

// From this many queries on, a sequence fills enough of a tall tile to be worth one.
constexpr int long_queries = 64;

// Whether the choice of kernel, and of its tile's height, may follow the number of queries.
bool follows_queries(const Call& call) {
  return !call.general() || (call.generality() == Generality::any_extents && !call.context().batch_invariant);
}

// Of one sequence, as far as the host may know.
int typical_queries(const AttentionProblem& problem, const Call& call) {
  const AttentionShape& shape = problem.shape;
  if (!follows_queries(call)) return static_cast<int>(ceil_div(long_queries, shape.group()));
  if (!problem.q.packed) return shape.queries;
  return call.context().batch_invariant ? 1 : shape.queries / std::max(shape.sequences, 1);
}

// The portable kernel puts a group's heads in one tile, which is what few queries need.
bool has_few_queries(const AttentionProblem& problem, const Call& call) {
  constexpr int few_rows = 32;
  if (!follows_queries(call) || (problem.q.packed && call.context().batch_invariant)) return false;
  return typical_queries(problem, call) <= std::max(few_rows / problem.shape.group(), few_rows / 4);
}

// It also splits the keys, which is what few tiles need.
bool has_few_tiles(const AttentionProblem& problem, const Call& call) {
  constexpr int tile_queries = 128, long_keys = 2048;
  const AttentionShape& shape = problem.shape;
  if (!follows_queries(call) || call.context().batch_invariant) return false;
  const std::int64_t keys = problem.k.packed ? shape.keys / std::max(shape.sequences, 1) : shape.keys;
  const std::int64_t tiles = ceil_div(shape.queries, tile_queries) * (problem.q.packed ? 1 : shape.sequences);
  return keys >= long_keys && tiles * shape.heads * 4 <= call.card().sm_count;
}

// The Hopper kernel neither widens nor scales what it reads.
bool hopper_can_read(const AttentionProblem& problem) {
  const auto is_one = [](const CacheScale& scale) { return scale.value == 1 && scale.per_head == nullptr; };
  return problem.k.dtype == problem.q.dtype && is_one(problem.paging.k_scale) && is_one(problem.paging.v_scale);
}

// Whether a batch that would go to the portable kernel might hide long sequences among short ones.
bool may_be_mixed(const AttentionProblem& problem, const Call& call) {
  const AttentionShape& shape = problem.shape;
  if (!problem.q.packed || call.general() || shape.queries < long_queries) return false;
  if (call.context().batch_invariant) return true;
  return shape.sequences > 1 && shape.queries - (shape.sequences - 1) >= long_queries &&
         (problem.paged() || typical_queries(problem, call) < long_queries);
}

void run_whole(AttentionProblem problem, const ForwardKernel& kernel, Call& call) {
  const auto [workspace] =
      make_readable(std::array{&problem.q, &problem.k, &problem.v}, std::array{kernel.workspace_bytes}, call);
  kernel.launch(problem, workspace);
}

// Only the device knows which sequences are long, so both kernels run, one after the other in the same workspace.
void run_mixed(AttentionProblem problem, const ForwardKernel& for_long, Call& call) {
  constexpr int short_rows = 32;
  AttentionShape& shape = problem.shape;
  const int queries = std::min(typical_queries(problem, call), std::max(short_rows / shape.group(), 1));
  const ForwardKernel for_short = portable_kernel(problem, queries, call);
  const std::size_t entries = shape.sequences + std::size_t{3};
  const auto [workspace, slots] = make_readable(
      std::array{&problem.q, &problem.k, &problem.v},
      std::array{std::max(for_long.workspace_bytes, for_short.workspace_bytes), 2 * entries * sizeof(unsigned)}, call);

  auto* const long_slots = static_cast<unsigned*>(slots);
  auto* const short_slots = long_slots + entries;
  const SharingArguments arguments{
      shape,
      {{long_queries, AttentionShape::longest, for_long.tile_rows, for_long.query_rows, long_slots},
       {0, long_queries - 1, for_short.tile_rows, for_short.query_rows, short_slots}}};
  call.launch(Entry{"stile_share_sequences", "attention/slots", "SharingArguments", "share_sequences"}.recipe(),
              {.grid = {2}, .block = {32}, .dependent_launch = true}, arguments);
  shape.first_slots = long_slots;
  for_long.launch(problem, workspace);
  shape.first_slots = short_slots;
  for_short.launch(problem, workspace);
}

}  // namespace

void run_portable_attention(const AttentionProblem& problem, Call& call) {
  if (may_be_mixed(problem, call)) return run_mixed(problem, portable_kernel(problem, long_queries, call), call);
  run_whole(problem, portable_kernel(problem, typical_queries(problem, call), call), call);
}

void run_hopper_attention(const AttentionProblem& problem, Call& call) {
  if (!hopper_can_read(problem) || has_few_tiles(problem, call)) return run_portable_attention(problem, call);
  // Requests in pages have long keys, so it takes more queries to make up for leaving those unsplit.
  const bool suits_hopper = problem.paged() ? !call.general() && problem.shape.sequences == 1 &&
                                                  typical_queries(problem, call) >= long_queries
                                            : !has_few_queries(problem, call);
  if (suits_hopper) return run_whole(problem, hopper_kernel(problem, call), call);
  if (may_be_mixed(problem, call)) return run_mixed(problem, hopper_kernel(problem, call), call);
  run_portable_attention(problem, call);
}

}  // namespace stile::ops
