#include "ops/gemm/hopper_config.hpp"

#include <algorithm>
#include <utility>

#include "ops/entry.hpp"
#include "ops/gemm/split_k.hpp"
#include "support/text.hpp"

namespace stile::ops {

GemmConfig hopper_config(const GemmTraits& traits, const GemmSchedule& schedule) {
  GemmConfig config{.tile_m = schedule.tile_m,
                    .tile_n = schedule.tile_n,
                    .tile_k = schedule.tile_k != 0 ? schedule.tile_k : 128 / size_of(traits.a),
                    .consumers = schedule.consumers,
                    .cluster_m = schedule.cluster_m,
                    .cluster_n = schedule.cluster_n,
                    .ping_pong = schedule.ping_pong,
                    .a = traits.a,
                    .b = traits.b,
                    .out = traits.out,
                    .a_major = traits.a_major,
                    .b_major = traits.b_major,
                    .out_major = traits.out_major,
                    .summation = traits.summation,
                    .grouping = traits.grouping,
                    .b_parts = traits.gated ? 2 : 1};
  if (schedule.splits > 1) {
    config.out = dtype_of_parts(traits.a);
    config.out_major = Major::row;
  }
  config.out_vector = traits.aligned_out || schedule.splits > 1 ? 16 / size_of(config.out) : 1;
  if (schedule.swap) {
    std::swap(config.a, config.b);
    std::swap(config.a_major, config.b_major);
    config.out_major = config.out_major == Major::row ? Major::column : Major::row;
  }
  config.stages = schedule.stages;
  // validate() refuses what is left out here, whose sizes might overflow.
  if (config.stages == 0 && std::max({config.tile_m, config.tile_n, config.tile_k, config.consumers}) <= 1024)
    config.stages = std::max(2, config.most_stages());
  return config;
}

std::string definition_of(const GemmConfig& config) {
  return text(R"(constexpr stile::GemmConfig stile_config{{
    .tile_m = {}, .tile_n = {}, .tile_k = {}, .consumers = {}, .stages = {},
    .cluster_m = {}, .cluster_n = {}, .ping_pong = {},
    .a = {}, .b = {}, .out = {},
    .a_major = {}, .b_major = {}, .out_major = {},
    .summation = {}, .grouping = {}, .b_parts = {}, .out_vector = {},
    .epilogue_by_piece = {}}};
)",
              config.tile_m, config.tile_n, config.tile_k, config.consumers, config.stages, config.cluster_m,
              config.cluster_n, config.ping_pong, source_of(config.a), source_of(config.b), source_of(config.out),
              source_of(config.a_major), source_of(config.b_major), source_of(config.out_major),
              source_of(config.summation), source_of(config.grouping), config.b_parts, config.out_vector,
              config.epilogue_by_piece);
}

Source hopper_source(const GemmConfig& config, const EpilogueSteps& epilogue) {
  return Entry{.name = "stile_gemm",
               .header = "gemm",
               .arguments = "GemmArguments",
               .function = "hopper_gemm<stile_config, stile::epilogue::Fused>",
               .bounds = "stile_config.threads(), 1",
               .definitions = definition_of(config) + epilogue.source(),
               .cluster = config.cluster_blocks()}
      .source();
}

}  // namespace stile::ops
