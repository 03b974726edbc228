// The portable attention kernel, which also serves decoding on Hopper: chooses tiles and pieces, and launches.
#include <algorithm>

#include "ops/attention/forward.hpp"
#include "ops/bundled.hpp"
#include "ops/entry.hpp"
#include "stile/kernels/attention/portable_config.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

bool is_ragged(const AttentionProblem& problem) { return problem.q.packed || problem.paged(); }

// How many blocks the card holds at once, even if each thread takes all the registers that it may.
int resident_blocks(const PortableAttentionConfig& config, const DeviceInfo& card) {
  constexpr int reserved_bytes = 1024, most_warps = 8;
  const int by_memory = (card.shared_bytes_per_block + reserved_bytes) / (config.shared_bytes() + reserved_bytes);
  return card.sm_count * std::clamp(by_memory, 1, most_warps / config.warps);
}

PortableAttentionConfig portable_config_for(const AttentionProblem& problem, int queries, const Call& call) {
  const bool fitted = !call.general();
  const AttentionShape& shape = problem.shape;
  const DeviceInfo& card = call.card();
  const std::int64_t rows = std::int64_t{queries} * shape.group();
  PortableAttentionConfig config{.tile_dim = problem.tile_dim(),
                                 .out_vector = out_vector(problem, call),
                                 .dtype = problem.q.dtype,
                                 .kv_dtype = problem.k.dtype,
                                 .paged = problem.paged()};
  config.warps = rows <= 16 ? 1 : rows <= 32 ? 2 : 4;
  if (config.widens() && shape.head_dim % 64 == 0) config.kv_vector = 16;
  if (config.streams()) {
    // Two stages in flight, of 16 KB unless they are FP8. With one, more blocks fit, which pays if that saves a wave.
    config.tile_keys = config.tile_dim <= 64 ? 64 : config.tile_dim <= 128 ? 32 : 16;
    config.stages = 3;
    PortableAttentionConfig shallow = config;
    shallow.stages = 2;
    const std::int64_t tiles = std::int64_t{shape.sequences} * shape.kv_heads;
    if (fitted && tiles > resident_blocks(config, card) && tiles <= resident_blocks(shallow, card)) config = shallow;
  } else {
    // Two row tiles to a warp halve its reads of shared memory, where there are registers for them.
    if (fitted && rows >= 256 && config.tile_dim <= 128 && problem.scores.empty()) config.warp_rows = 32;
    if (config.tile_dim * config.warp_rows > 128 * 16) config.tile_keys = 32;
  }
  config.one_query = fitted && !problem.q.packed && shape.queries == 1 && rows <= config.tile_rows();
  return config;
}

KeySplit split_for(const AttentionProblem& problem, const PortableAttentionConfig& config, int queries,
                   const Call& call) {
  constexpr int shortest_piece = 128, invariant_piece = 512, invariant_pieces = 16;
  constexpr int waves = 2, most_waves = 16;
  const AttentionShape& shape = problem.shape;
  const std::int64_t slots = problem.slots(config.tile_rows(), shape.group());
  KeySplit split{.slots = static_cast<int>(countable(slots, call)),
                 .part_rows = std::min(shape.queries * shape.group(), config.tile_rows())};
  const auto with = [&](KeySplit::Rule rule, int pieces, int piece_keys) {
    if (pieces < 2 || shape.keys <= piece_keys || shape.sequences == 0) return split;
    split.rule = rule, split.pieces = pieces, split.fewest_blocks = piece_keys / config.tile_keys;
    return split;
  };
  if (call.context().batch_invariant) {
    const bool never_one_tile = !problem.q.packed && slots > shape.sequences;
    return never_one_tile ? split : with(KeySplit::by_own_length, invariant_pieces, invariant_piece);
  }
  // Blocks that start together leave memory idle, so one wave is best. If the tiles take more, only requests far
  // longer than the rest are cut; and with very many, none is long enough to matter.
  // A few places stay free, so that the blocks with nothing to do pass through them meanwhile.
  const int resident = resident_blocks(config, call.card());
  const int wave = (resident - resident / 64) / shape.kv_heads;
  // Many of a packed batch's slots may be empty, or another kernel's.
  const std::int64_t tiles =
      problem.q.packed
          ? std::min(slots, shape.sequences * ceil_div(std::int64_t{queries} * shape.group(), config.tile_rows()))
          : slots;
  if (tiles <= (is_ragged(problem) ? wave : wave / 2)) return with(KeySplit::balanced, wave, shortest_piece);
  if (!is_ragged(problem) || tiles > std::min(KeySplit::most_slots, most_waves * wave / config.warps)) return split;
  return with(KeySplit::balanced, waves * wave, shortest_piece);
}

Source portable_source(const PortableAttentionConfig& config, const ScoreSteps& steps) {
  // ptxas 13.0 spills a few registers of the short warp tile without this bound, and of the tall one with it.
  const char* bounds = config.warp_rows == 16 ? "config.threads(), 1" : "config.threads()";
  const std::string definition =
      text(R"(constexpr stile::PortableAttentionConfig config{{
    .tile_dim = {}, .tile_keys = {}, .warp_rows = {}, .warps = {}, .stages = {}, .kv_vector = {}, .out_vector = {},
    .dtype = {}, .kv_dtype = {}, .paged = {}, .one_query = {}}};
)",
           config.tile_dim, config.tile_keys, config.warp_rows, config.warps, config.stages, config.kv_vector,
           config.out_vector, source_of(config.dtype), source_of(config.kv_dtype), config.paged, config.one_query);
  return Entry{"stile_portable_attention",
               "attention_portable",
               "PortableAttentionArguments",
               "portable_attention<config, stile::scores::Fused>",
               bounds,
               definition + steps.source()}
      .source();
}

constexpr int few_parts = 16, many_parts = 64;  // that are merged at once

KernelRecipe merge_recipe(const PortableAttentionConfig& config, int parts_at_once) {
  const std::string function = text("merge_parts<{}, {}, {}, {}>", element_source(config.dtype), config.tile_rows(),
                                    config.tile_dim, parts_at_once);
  return Entry{"stile_merge_parts", "attention/merge", "PortableAttentionArguments", function,
               std::to_string(config.tile_dim * parts_at_once / few_parts)}
      .recipe();
}

void merge_parts(const PortableAttentionConfig& config, const PortableAttentionArguments& arguments, const Call& call) {
  const KeySplit& split = arguments.split;
  const bool has_many_parts = split.pieces > few_parts * split.slots && !call.general();
  const int parts_at_once = has_many_parts ? many_parts : few_parts;
  // No more blocks than can wait beside the kernel ahead, if that is possible.
  const unsigned tiles = split.slots * arguments.shape.kv_heads;
  const unsigned sharers =
      std::clamp<int>(4 * call.card().sm_count / tiles / (parts_at_once / few_parts), 1, split.part_rows);
  call.launch(merge_recipe(config, parts_at_once),
              {.grid = {tiles, sharers},
               .block = {static_cast<unsigned>(config.tile_dim * parts_at_once / few_parts)},
               .dependent_launch = true},
              arguments);
}

void launch_portable(const AttentionProblem& problem, const PortableAttentionConfig& config, const KeySplit& split,
                     unsigned blocks, const Call& call) {
  constexpr int prefetched_bytes = 12 << 20;
  const unsigned resident = std::min<unsigned>(resident_blocks(config, call.card()), blocks);
  const int key_bytes = 2 * problem.shape.head_dim * size_of(config.kv_dtype);
  const bool guesses = problem.shape.sequences <= PortableAttentionArguments::most_guessed_lengths;
  const PortableAttentionArguments arguments{problem.arguments(), split, guesses ? resident : 0,
                                             static_cast<int>(prefetched_bytes / resident / key_bytes)};
  KernelRecipe recipe{"stile_portable_attention", problem.scores.key(),
                      [&] { return portable_source(config, problem.scores); }};
  append_bytes(recipe.key, config);
  call.launch(recipe,
              {.grid = {blocks},
               .block = {static_cast<unsigned>(config.threads())},
               .shared_bytes = config.shared_bytes(),
               .dependent_launch = true},
              arguments);
  if (split.rule != KeySplit::none) merge_parts(config, arguments, call);
  if (call.general()) may_launch(call, merge_recipe(config, few_parts));
}

}  // namespace

ForwardKernel portable_kernel(const AttentionProblem& problem, int queries, const Call& call) {
  const PortableAttentionConfig config = portable_config_for(problem, queries, call);
  KeySplit split = split_for(problem, config, queries, call);
  const AttentionShape& shape = problem.shape;
  const bool balanced = split.rule == KeySplit::balanced, splits = split.rule != KeySplit::none;
  const std::int64_t items = balanced ? split.slots - 1 + split.pieces : std::int64_t{split.slots} * split.pieces;
  const unsigned blocks = countable(items * shape.kv_heads, call);

  const std::size_t part_count = balanced ? split.pieces : std::int64_t{shape.sequences} * split.pieces;
  const std::size_t rows = part_count * shape.kv_heads * split.part_rows;
  const std::size_t bytes =
      rows * (config.tile_dim * sizeof(float) + sizeof(KeySplit::Weights)) + split.slots * sizeof(KeySplit::Parts);
  return {static_cast<unsigned>(config.tile_rows()), static_cast<unsigned>(shape.group()), splits ? bytes : 0,
          [=, &call](const AttentionProblem& readable, void* workspace) mutable {
            if (splits) {
              split.sums = static_cast<float*>(workspace);
              split.weights = reinterpret_cast<KeySplit::Weights*>(split.sums + rows * config.tile_dim);
              split.parts = reinterpret_cast<KeySplit::Parts*>(split.weights + rows);
            }
            launch_portable(readable, config, split, blocks, call);
          }};
}

}  // namespace stile::ops
