// The Hopper attention kernel: chooses tiles and their order, and launches.
#include <algorithm>

#include "ops/attention/forward.hpp"
#include "ops/bundled.hpp"
#include "ops/entry.hpp"
#include "stile/kernels/attention/hopper_config.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

// Whether tiles differ in how many keys they see.
bool is_uneven(const AttentionProblem& problem) {
  const AttentionShape& shape = problem.shape;
  return problem.q.packed || shape.left < shape.keys - 1 || shape.right < shape.queries - 1;
}

// A few blocks are made no longer than their keys need. Each length costs a compilation, and 112 gains nothing.
int fitted_block(int keys, int longest) {
  constexpr int few_blocks = 3;
  const std::int64_t blocks = ceil_div(keys, longest);
  for (const int length : {64, 80, 96}) {
    if (blocks <= few_blocks && blocks * length >= keys) return length;
  }
  return longest;
}

HopperAttentionConfig hopper_config_for(const AttentionProblem& problem, const Call& call) {
  HopperAttentionConfig config{.tile_dim = problem.tile_dim(),
                               .dtype = problem.q.dtype,
                               .paged = problem.paged(),
                               .out_vector = out_vector(problem, call)};
  const int dim = config.tile_dim;
  // Registers bound the block of keys: a thread holds its scores, its weights and the sums at once.
  config.tile_keys = !problem.scores.empty() || dim > 192 ? 64 : dim > 128 ? 96 : 128;
  if (dim > 192 && problem.scores.empty() && !config.paged) config.tile_keys = 80;
  if (dim > 224 && problem.scores.has_tensors()) config.tile_keys = config.paged ? 32 : 48;
  config.stages = dim <= 128 ? 3 : 2;
  config.q_in_registers = dim <= 128;
  if (call.general() || config.paged || !problem.scores.empty() || dim > 128) return config;

  const AttentionShape& shape = problem.shape;
  if (!problem.q.packed && !call.context().batch_invariant)
    config.tile_keys = fitted_block(shape.keys, config.tile_keys);
  // A short tile ends before the next one's queries can arrive, unless they have a slot of their own.
  config.q_stages = 2;
  if (config.shared_bytes() > HopperAttentionConfig::shared_budget) config.q_stages = 1;
  // With narrow heads a softmax takes longer than the products, and only a third consumer keeps the tensor cores busy.
  // It is up to 15% faster on an H100, unless its taller tiles waste that on rows past the end or across the diagonal.
  const auto rows_for = [&](int tile) { return round_up(shape.queries, tile) + (is_uneven(problem) ? tile : 0); };
  if (dim <= 64 && (problem.q.packed || 100 * rows_for(192) <= 115 * rows_for(128))) {
    config.consumers = 3, config.q_in_registers = false;
  }
  return config;
}

AttentionOrder order_for(const AttentionProblem& problem, const HopperAttentionConfig& config, const Call& call) {
  const AttentionShape& shape = problem.shape;
  const int sequences = problem.q.packed ? 1 : shape.sequences;
  const std::int64_t head_tiles = problem.slots(config.tile_queries()) / sequences;
  const std::int64_t kv_heads = std::int64_t{sequences} * shape.kv_heads;
  countable(head_tiles * countable(kv_heads * shape.group(), call), call);
  AttentionOrder order{static_cast<unsigned>(head_tiles), static_cast<unsigned>(kv_heads * shape.group())};
  if (!is_uneven(problem)) return order;

  constexpr std::int64_t l2_share = 3;  // q and out pass through it too, and its two halves each keep a copy
  const std::int64_t head_bytes = 2 * std::int64_t{std::max(shape.keys, 1)} * shape.head_dim * size_of(config.dtype);
  const std::int64_t sections =
      ceil_div(kv_heads, std::max<std::int64_t>(call.card().l2_bytes / l2_share / head_bytes, 1));
  order.section_heads = ceil_div(kv_heads, sections) * shape.group();
  return order;
}

KernelRecipe clear_counter() {
  return Entry{"stile_clear_counter", "attention/counter", "Counter", "clear_counter"}.recipe();
}

Source hopper_source(const HopperAttentionConfig& config, const ScoreSteps& steps) {
  const std::string definition =
      text(R"(constexpr stile::HopperAttentionConfig config{{
    .tile_dim = {}, .tile_keys = {}, .consumers = {}, .stages = {}, .q_stages = {},
    .dtype = {}, .paged = {}, .q_in_registers = {}, .out_vector = {}}};
)",
           config.tile_dim, config.tile_keys, config.consumers, config.stages, config.q_stages, source_of(config.dtype),
           config.paged, config.q_in_registers, +config.out_vector);
  return Entry{"stile_attention",          "attention",
               "HopperAttentionArguments", "hopper_attention<config, stile::scores::Fused>",
               "config.threads(), 1",      definition + steps.source()}
      .source();
}

void launch_hopper(AttentionProblem problem, const HopperAttentionConfig& config, const AttentionOrder& order,
                   unsigned blocks, const Call& call) {
  if (order.counter != nullptr) call.launch(clear_counter(), {.dependent_launch = true}, order.counter);
  if (call.general()) may_launch(call, clear_counter());

  // With no keys, every block lies before the start and is all zeros, but TMA still needs a tensor.
  if (problem.shape.keys == 0 && !config.paged) problem.k = problem.v = problem.q;
  const auto map_of_keys = [&](const Heads& heads) {
    return config.paged ? TensorMap{} : call.tensor_map(heads.map(box_of(config.kv_tile(), config.dtype)));
  };
  const HopperAttentionArguments arguments{problem.arguments(),
                                           call.tensor_map(problem.q.map(box_of(config.q_tile(), config.dtype))),
                                           map_of_keys(problem.k), map_of_keys(problem.v), order};
  KernelRecipe recipe{"stile_attention", problem.scores.key(), [&] { return hopper_source(config, problem.scores); }};
  append_bytes(recipe.key, config);
  call.launch(recipe,
              {.grid = {blocks},
               .block = {static_cast<unsigned>(config.threads())},
               .shared_bytes = config.shared_bytes(),
               .dependent_launch = true},
              arguments);
}

}  // namespace

ForwardKernel hopper_kernel(const AttentionProblem& problem, const Call& call) {
  const HopperAttentionConfig config = hopper_config_for(problem, call);
  AttentionOrder order = order_for(problem, config, call);
  const unsigned tiles = order.heads * order.head_tiles;
  const unsigned blocks = std::min<unsigned>(tiles, call.card().sm_count);
  const bool counted = is_uneven(problem) && tiles > blocks;
  return {static_cast<unsigned>(config.tile_queries()), 1, counted ? sizeof(unsigned) : 0,
          [=, &call](const AttentionProblem& readable, void* workspace) mutable {
            if (counted) order.counter = static_cast<unsigned*>(workspace);
            launch_hopper(readable, config, order, blocks, call);
          }};
}

}  // namespace stile::ops
