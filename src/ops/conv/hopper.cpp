// The hopper backend of the convolution: describes the images to TMA, and launches.
#include <algorithm>
#include <utility>

#include "ops/card_refusal.hpp"
#include "ops/conv/folding.hpp"
#include "ops/conv/hopper_plan.hpp"
#include "ops/entry.hpp"
#include "ops/recent_choices.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

// So that the rows still fit an int when patches overhang.
constexpr std::int64_t most_pixels = 1 << 28;

constexpr GemmSchedule general_schedule{.tile_m = 128, .tile_n = 128};

HopperConvPlan plan_for(const ConvProblem& problem, const Call& call) {
  thread_local RecentChoices<HopperConvPlan> plans;
  const ConvTraits traits{.ends = problem.ends,
                          .stride_x = problem.along_x.stride,
                          .stride_y = problem.along_y.stride,
                          .taps = problem.taps(),
                          .channels = problem.channels,
                          .filters = problem.filters,
                          .groups = problem.groups,
                          .sm_count = call.card().sm_count,
                          .dtype = problem.x.dtype,
                          .out = problem.out.dtype,
                          .aligned_out = problem.out.has_whole_vectors(Major::row, 16),
                          .has_epilogue = problem.has_epilogue(),
                          .residuals = problem.residual ? 1 : 0};
  if (call.context().gemm_schedule) return hopper_conv_plan(traits, call.context().gemm_schedule);
  if (call.general()) return hopper_conv_plan(traits, general_schedule);
  std::string key = key_of({}, traits);
  if (const HopperConvPlan* known = plans.find(key)) return *known;
  return plans.keep(std::move(key), hopper_conv_plan(traits));
}

// Its dimensions are channel, x, y, image and group, so that a box is cut short at the end of a group's channels.
TensorMapSpec image_map(const Matrix& image, const Pixel& ends, int channels, int groups, const Box& box,
                        const Pixel& patch_bits) {
  const auto count = [](int extent) { return static_cast<std::uint64_t>(extent); };
  const auto bytes = [&](std::int64_t stride) { return static_cast<std::uint64_t>(stride * size_of(image.dtype)); };
  // A piece of the output is the first rows of a patch.
  const std::uint32_t width = std::min(1U << patch_bits.x, box.outer);
  const std::uint32_t height = std::min(1U << patch_bits.y, box.outer / width);
  return {.data = image.data,
          .dtype = image.dtype,
          .rank = 5,
          .dims = {count(channels), count(ends.x), count(ends.y), count(ends.image), count(groups)},
          .strides_bytes = {bytes(image.row_stride), bytes(image.batch_stride), bytes(image.outer_batch_stride),
                            bytes(groups > 1 ? channels : 0)},
          .box = {box.inner, width, height, box.outer / width / height, 1},
          .swizzle_bytes = box.swizzle_bytes,
          .l2_promotion_bytes = bytes(channels) > 128 ? 256 : 128};
}

TensorMapSpec input_map(const ConvProblem& problem, const Box& box, const Pixel& patch_bits) {
  const Pixel ends{problem.along_x.input, problem.along_y.input, problem.ends.image};
  TensorMapSpec map = image_map(problem.x, ends, problem.channels, problem.groups, box, patch_bits);
  if (patch_bits.x > 0) map.box[1] *= map.element_strides[1] = problem.along_x.stride;
  if (patch_bits.y > 0) map.box[2] *= map.element_strides[2] = problem.along_y.stride;
  return map;
}

Source conv_source(const GemmConfig& config, bool swapped, const EpilogueSteps& epilogue) {
  const std::string function =
      text("hopper_gemm<stile_config, stile::epilogue::Fused, stile::conv_parts::Images<stile_config, {}>>", swapped);
  return Entry{.name = "stile_conv",
               .header = "conv",
               .arguments = "HopperConvArguments",
               .function = function,
               .bounds = "stile_config.threads(), 1",
               .definitions = definition_of(config) + epilogue.source(),
               .cluster = config.cluster_blocks()}
      .source();
}

void launch(ConvProblem problem, const HopperConvPlan& plan, Call& call) {
  const HopperChoice& choice = plan.choice;
  const int block = choice.config.tile_k;
  const bool swapped = choice.schedule.swap;
  if (swapped && problem.bias) problem.bias = problem.bias->transposed();
  const EpilogueSteps epilogue = epilogue_of(problem);
  GemmConfig config = choice.config;
  config.epilogue_by_piece = crowds_registers(epilogue, config);

  HopperConvArguments arguments{
      arguments_of(problem, epilogue, plan.patch_bits, static_cast<int>(ceil_div(problem.channels, block)), block),
      call.tensor_map(input_map(problem, swapped ? choice.b : choice.a, plan.patch_bits)),
      call.tensor_map(map_spec(problem.w, swapped ? choice.a : choice.b, problem.along_x.taps, problem.along_y.taps)),
      {}};
  if (config.stores_by_tma()) {
    arguments.out_map = call.tensor_map(
        image_map(problem.out, problem.ends, problem.filters, problem.groups, choice.out, plan.patch_bits));
  }
  if (swapped) {
    std::swap(arguments.a_map, arguments.b_map);
    std::swap(arguments.shape.m, arguments.shape.n);
    arguments.shape.band = static_cast<int>(ceil_div(problem.filters, config.tile_m));
  }

  const KernelRecipe recipe{"stile_conv", key_of(epilogue.definition(), config, swapped),
                            [&] { return conv_source(config, swapped, epilogue); }};
  call.launch(recipe,
              {.grid = {grid_blocks(arguments.shape, choice, call.card().sm_count)},
               .block = {static_cast<unsigned>(config.threads())},
               .cluster = {static_cast<unsigned>(config.cluster_blocks())},
               .shared_bytes = config.shared_bytes(),
               .dependent_launch = true},
              arguments);
}

}  // namespace

std::string hopper_conv_refusal(const ConvProblem& problem, const DeviceInfo& card) {
  if (std::string reason = hopper_card_refusal(card); !reason.empty()) return reason;
  if (std::string reason = portable_conv_refusal(problem, card); !reason.empty()) return reason;
  if (const std::optional<GemmProblem> product = as_product(problem)) return hopper_gemm_refusal(*product, card);
  if (problem.x.dtype == DType::float32) return "could multiply float32 only as tf32";
  if (problem.along_x.input == 0 || problem.along_y.input == 0) return "cannot describe an empty image to TMA";
  if (problem.pixels() > most_pixels) return "serves at most 2^28 pixels of output";
  if (needs_folding(problem)) return folding_refusal(problem);
  if (problem.groups > 1 && problem.channels % 8 != 0)
    return text("needs a multiple of 8 channels in each of several groups, not {}", problem.channels);
  if (problem.along_x.stride > ConvTraits::longest_stride) {
    return text("needs a stride of at most {} along W", ConvTraits::longest_stride);
  }
  return {};
}

void run_hopper_conv(const ConvProblem& problem, Call& call) {
  // Only the portable kernel serves every layout, and every shape that this backend refuses.
  if (call.any_layout()) return run_portable_conv(problem, call);
  if (const std::optional<GemmProblem> product = as_product(problem)) return run_hopper_gemm(*product, call);
  const ConvProblem readable =
      needs_folding(problem) ? folded(problem, call) : with_readable_operands(problem, call, false);
  const HopperConvPlan plan = plan_for(readable, call);
  if (Plan::Choice* choice = call.choice()) {
    const Pixel& bits = plan.patch_bits;
    choice->config = text("{}, on patches of {} x {} pixels in {} images", plan.choice.schedule.to_string(),
                          1 << bits.y, 1 << bits.x, 1 << bits.image);
    choice->microseconds = plan.microseconds;
  }
  launch(readable, plan, call);
}

}  // namespace stile::ops
