// The portable backend of the convolution: a gathering GEMM, or a direct kernel if each channel is a group.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "ops/card_refusal.hpp"
#include "ops/conv/problem.hpp"
#include "ops/entry.hpp"
#include "ops/gemm/portable_config.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

constexpr int vector_bytes = 16;
constexpr Lines along_channels{Major::row, 1}, along_pixels{Major::column, 1};

// How many channels cp.async moves at once, after any repacking. A very few are not worth repacking, and
// multiply-adds take their operands transposed.
int channel_vector(const ConvProblem& problem) {
  if (problem.x.dtype == DType::float32 || problem.along_x.input == 0 || problem.along_y.input == 0) return 1;
  if (problem.groups == 1) return problem.channels >= 8 ? 8 : 1;
  return problem.channels >= 4 ? std::gcd(problem.channels, 8) : 1;
}

// The narrowest tile that pads the filters no more than a wider one does, in half the height if SMs would stand idle.
void choose_tile(PortableGemmConfig& config, const ConvProblem& problem, const DeviceInfo& card) {
  const auto padded = [&](int width) { return round_up(problem.filters, width); };
  const bool fast_loads = config.a_lines.vector == 8 || config.exact;
  config.tile_n = fast_loads && padded(128) == padded(64) ? 128 : problem.filters > 32 ? 64 : 32;
  const std::int64_t tiles =
      ceil_div(problem.pixels(), 128) * ceil_div(problem.filters, config.tile_n) * problem.groups;
  if (config.a_lines.vector == 8 && tiles < card.sm_count)
    config.tile_m = 64, config.tile_n = std::min(config.tile_n, 64);
  // More warps each hold fewer addresses and sums, which leaves registers for short loads or for an epilogue.
  if (config.a_lines.vector < 8 || (config.tile_n == 128 && problem.has_epilogue())) config.warps_m = 4;
}

PortableGemmConfig config_for(const ConvProblem& problem, int vector, const Call& call) {
  const bool exact = problem.x.dtype == DType::float32;
  const bool channels_last = problem.x.column_stride == 1 && problem.channels >= 8 && !call.general();
  const bool aligned_out = problem.out.has_whole_vectors(Major::row, vector_bytes) && !call.general();
  const Lines vectors{Major::row, vector};
  PortableGemmConfig config{
      .tile_n = 64,
      .tile_k = exact ? 16 : 32,
      .stages = vector > 1 || exact ? 4 : 2,  // single 16-bit elements are not fetched asynchronously
      .a = problem.x.dtype,
      .b = problem.x.dtype,
      .out = problem.out.dtype,
      .exact = exact,
      .a_lines = vector > 1 || (channels_last && exact) ? vectors : along_pixels,
      .b_lines = vector > 1 ? vectors : along_channels,
      .out_lines = aligned_out ? Lines{Major::row, vector_bytes / size_of(problem.out.dtype)} : along_pixels};
  if (call.general()) {
    config.warps_m = 4;
  } else {
    choose_tile(config, problem, call.card());
  }
  return config;
}

void run_gathering(ConvProblem problem, Call& call) {
  const int vector = call.general() ? 1 : channel_vector(problem);
  if (vector > 1) problem = with_readable_operands(problem, call, true);
  const PortableGemmConfig config = config_for(problem, vector, call);
  EpilogueSteps epilogue = epilogue_of(problem);
  if (call.general()) epilogue.promise_nothing();
  const ConvArguments arguments =
      arguments_of(problem, epilogue, {}, static_cast<int>(round_up(problem.channels, vector)));

  const auto source = [&] {
    return Entry{.name = "stile_portable_conv",
                 .header = "conv_portable",
                 .arguments = "ConvArguments",
                 .function = "portable_conv<stile_config, stile::epilogue::Fused>",
                 .bounds = "stile_config.threads(), 1",
                 .definitions = definition_of(config) + epilogue.source()}
        .source();
  };
  call.launch({"stile_portable_conv", key_of(epilogue.definition(), config), source},
              {.grid = {tile_count(arguments.shape, config.tiling())},
               .block = {static_cast<unsigned>(config.threads())},
               .shared_bytes = config.shared_bytes(),
               .dependent_launch = true},
              arguments);
}

void run_depthwise(ConvProblem problem, Call& call) {
  // The groups become the columns of one.
  problem.filters = std::exchange(problem.groups, 1);
  problem.out.columns = problem.filters;
  if (problem.residual) problem.residual->columns = problem.filters;
  if (problem.bias) problem.bias->columns = problem.filters, problem.bias->batch_stride = 0;
  const int vector = vector_bytes / std::max(size_of(problem.x.dtype), size_of(problem.out.dtype));
  const auto has_vectors = [&](const Matrix& image) {
    return image.has_whole_vectors(Major::row, vector * size_of(image.dtype));
  };
  const DepthwiseConfig config{has_vectors(problem.x) && has_vectors(problem.out) ? vector : 1};
  const EpilogueSteps epilogue = epilogue_of(problem);
  const ConvArguments arguments = arguments_of(problem, epilogue, {}, 1);

  const auto source = [&] {
    return Entry{.name = "stile_depthwise_conv",
                 .header = "conv_depthwise",
                 .arguments = "ConvArguments",
                 .function = text("depthwise_conv<stile_config, {}, {}, stile::epilogue::Fused>",
                                  element_source(problem.x.dtype), element_source(problem.out.dtype)),
                 .bounds = "stile_config.threads",
                 .definitions = text("constexpr stile::DepthwiseConfig stile_config{{.vector = {}}};\n{}",
                                     config.vector, epilogue.source())}
        .source();
  };
  call.launch(
      {"stile_depthwise_conv", key_of(epilogue.definition(), config, problem.x.dtype, problem.out.dtype), source},
      {.grid = {tile_count(arguments.shape, config.tiling())},
       .block = {DepthwiseConfig::threads},
       .dependent_launch = true},
      arguments);
}

}  // namespace

std::string portable_conv_refusal(const ConvProblem& problem, const DeviceInfo& card) {
  if (std::string reason = portable_card_refusal(card); !reason.empty()) return reason;
  for (const std::optional<Matrix>& tensor :
       {std::optional(problem.x), {problem.out}, problem.bias, problem.residual}) {
    if (tensor && tensor->dtype == DType::float64) return "has no kernel for float64";
  }
  return {};
}

void run_portable_conv(const ConvProblem& problem, Call& call) {
  if (call.general()) return run_gathering(problem, call);
  if (const std::optional<GemmProblem> product = as_product(problem)) return run_portable_gemm(*product, call);
  const bool is_depthwise = problem.channels == 1 && problem.filters == 1;
  return is_depthwise ? run_depthwise(problem, call) : run_gathering(problem, call);
}

}  // namespace stile::ops
