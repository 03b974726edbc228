// Every attention call, in the one form that the backends take.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "ops/attention/score_steps.hpp"
#include "ops/call.hpp"
#include "ops/gemm/matrix.hpp"
#include "ops/gemm/tile_map.hpp"

namespace stile::ops {

// A tensor of heads: rows are tokens, batches are heads, and outer batches are sequences or pages.
struct Heads : Matrix {
  int heads = 0, outer_batches = 0;
  bool packed = false;

  // Kernels read rows that are contiguous and aligned. This is the size of the copy that it takes; often 0.
  std::size_t copy_bytes(const Call& call) const;
  // Queues that copy, if any, and refers to that from then on.
  void make_readable(void* workspace, Call& call);
  // For TmaTensor{map, token, 0, head, outer_batch}. The outer batch is the sequence or, if packed, its first token:
  // either way, rows before a sequence's start load as zeros.
  TensorMapSpec map(const Box& box) const;
};

// Queues copies of those inputs that kernels cannot read in place. Returns further workspace of these sizes.
template <std::size_t Inputs, std::size_t More>
std::array<void*, More> make_readable(const std::array<Heads*, Inputs>& inputs,
                                      const std::array<std::size_t, More>& more, Call& call) {
  std::array<std::size_t, Inputs + More> bytes{};
  for (std::size_t i = 0; i < Inputs; ++i) bytes[i] = inputs[i]->copy_bytes(call);
  std::ranges::copy(more, bytes.begin() + Inputs);
  const auto parts = call.workspace(bytes);
  for (std::size_t i = 0; i < Inputs; ++i) inputs[i]->make_readable(parts[i], call);
  std::array<void*, More> rest{};
  std::copy(parts.begin() + Inputs, parts.end(), rest.begin());
  return rest;
}

struct AttentionProblem {
  AttentionShape shape;
  Heads q, k, v, out;
  Heads lse;  // with null data if there is none
  ScoreSteps scores;
  Paging paging;
  std::string beyond_kernels;  // why none of the library's kernels takes this type or head dimension; else empty

  bool paged() const { return paging.page_size != 0; }
  AttentionArguments arguments() const { return {shape, q, k, v, out, lse, scores.arguments(), paging}; }
  // The head dimension of the kernels' tiles, whose further columns are zeros.
  int tile_dim() const { return static_cast<int>(round_up(shape.head_dim, 32)); }
  // How many slots tile_in_slot() numbers, for tiles of `tile_rows` rows in which a query takes `query_rows`.
  std::int64_t slots(int tile_rows, int query_rows = 1) const;
};

// The refusal of the kernels that need no Hopper.
std::string portable_attention_refusal(const AttentionProblem& problem, const DeviceInfo& card);
// That of those that do.
std::string hopper_attention_refusal(const AttentionProblem& problem, const DeviceInfo& card);

// Refuses more blocks or tiles than a kernel can count.
unsigned countable(std::int64_t tiles, const Call& call);

}  // namespace stile::ops
