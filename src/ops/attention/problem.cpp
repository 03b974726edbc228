#include "ops/attention/problem.hpp"

#include "ops/card_refusal.hpp"
#include "ops/gemm/repack.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

ReadableOperand readable(const Heads& heads) {
  return {heads, {.batches = heads.heads, .outer_batches = heads.outer_batches}, Major::row, heads.dtype};
}

// FP8 rows of such a length are read 8 bytes at a time.
bool has_short_vectors(const Heads& heads, const Call& call) {
  return size_of(heads.dtype) == 1 && heads.columns % 16 == 8 && heads.has_vectors(Major::row, 8) && !call.any_layout();
}

}  // namespace

std::size_t Heads::copy_bytes(const Call& call) const {
  return has_short_vectors(*this, call) ? 0 : readable(*this).workspace_bytes();
}

void Heads::make_readable(void* workspace, Call& call) {
  if (!has_short_vectors(*this, call)) static_cast<Matrix&>(*this) = readable(*this).prepare(workspace, call);
}

TensorMapSpec Heads::map(const Box& box) const {
  if (!packed) return map_spec(*this, box, heads, outer_batches);
  Matrix from_each_token = *this;
  from_each_token.outer_batch_stride = row_stride;
  return map_spec(from_each_token, box, heads, rows + 1);
}

std::int64_t AttentionProblem::slots(int tile_rows, int query_rows) const {
  const std::int64_t rows = std::int64_t{shape.queries} * query_rows;
  return q.packed ? rows / tile_rows + shape.sequences + 2 : ceil_div(rows, tile_rows) * shape.sequences;
}

std::string portable_attention_refusal(const AttentionProblem& problem, const DeviceInfo& card) {
  const std::string reason = portable_card_refusal(card, is_fp8(problem.k.dtype));
  return reason.empty() ? problem.beyond_kernels : reason;
}

std::string hopper_attention_refusal(const AttentionProblem& problem, const DeviceInfo& card) {
  const std::string reason = hopper_card_refusal(card);
  return reason.empty() ? problem.beyond_kernels : reason;
}

unsigned countable(std::int64_t tiles, const Call& call) {
  if (tiles > std::int64_t{1} << 30) {
    fail<InvalidArgument>("{}: the call has {} tiles, and one can have 2^30; split the batch", call.op(), tiles);
  }
  return static_cast<unsigned>(tiles);
}

}  // namespace stile::ops
