#include "stile/quantize.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <limits>

#include "ops/card_refusal.hpp"
#include "ops/dispatch.hpp"
#include "ops/entry.hpp"
#include "ops/gemm/repack.hpp"
#include "ops/gemm/view.hpp"
#include "ops/shapes.hpp"
#include "stile/error.hpp"
#include "stile/kernels/quantize_config.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using ops::Matrix;

constexpr int scale_block = GemmConfig::scale_block;
constexpr std::array<std::string_view, 4> per_names{"tensor", "row", "1x128", "128x128"};
constexpr int usual_tile = 8192, longest_tile = 16384;
constexpr std::int64_t longest_side = std::numeric_limits<int>::max() - longest_tile;

struct QuantizeProblem {
  TensorView x, out, scales;
  ScalePer per;
};

void check_quantized_types(const TensorView& x, const TensorView& out, const TensorView& scales) {
  if (!is_usual_float(x.dtype)) {
    fail<InvalidArgument>("quantize: x is {}; convert it to bfloat16, float16 or float32", name_of(x.dtype));
  }
  if (!is_fp8(out.dtype) && out.dtype != DType::int8) {
    fail<InvalidArgument>("quantize: out is {}; it must be float8_e4m3fn, float8_e5m2 or int8", name_of(out.dtype));
  }
  if (scales.dtype != DType::float32) {
    fail<InvalidArgument>("quantize: scales is {}; it must be float32", name_of(scales.dtype));
  }
}

QuantizeConfig config_for(const Matrix& x, const Matrix& out, ScalePer per, const ops::Call& call) {
  const bool in_blocks = per == ScalePer::block_1x128 || per == ScalePer::block_128x128;
  const int fitting = static_cast<int>(std::bit_ceil<unsigned>(std::max(x.columns, scale_block)));
  const int columns = in_blocks ? scale_block : fitting <= longest_tile && !call.general() ? fitting : usual_tile;
  return {.rows = per == ScalePer::block_128x128 ? scale_block : std::max(1, usual_tile / columns),
          .columns = columns,
          .from = x.dtype,
          .to = out.dtype,
          .scale_per_row = per == ScalePer::row || per == ScalePer::block_1x128,
          .vectors = !call.any_layout() && x.has_whole_vectors(Major::row, 8 * size_of(x.dtype)) &&
                     out.has_whole_vectors(Major::row, 8)};
}

Source quantize_source(const QuantizeConfig& config) {
  const std::string definition = text(R"(constexpr stile::QuantizeConfig config{{
    .rows = {}, .columns = {}, .from = {}, .to = {}, .scale_per_row = {}, .vectors = {}}};
)",
                                      config.rows, config.columns, ops::source_of(config.from),
                                      ops::source_of(config.to), config.scale_per_row, config.vectors);
  return ops::Entry{.name = "stile_quantize",
                    .header = "quantize",
                    .arguments = "QuantizeArguments",
                    .function = "quantize_tile<config>",
                    .bounds = "config.threads()",
                    .definitions = definition}
      .source();
}

void launch(const QuantizeConfig& config, const QuantizeArguments& arguments, ops::Call& call) {
  call.launch({"stile_quantize", ops::key_of({}, config), [&] { return quantize_source(config); }},
              {.grid = {ops::tile_count(arguments.shape, config.tiling())},
               .block = {static_cast<unsigned>(config.threads())},
               .dependent_launch = true},
              arguments);
}

// Threads follow the rows, so a matrix that is stored by columns is transposed first, unless its rows are short.
Matrix along_rows(const Matrix& x, const GemmShape& shape, ops::Call& call) {
  if (call.any_layout()) return x;
  if (x.columns < scale_block || x.row_stride == 0 || std::abs(x.column_stride) <= std::abs(x.row_stride)) return x;
  const ops::ReadableOperand readable(x, shape, Major::row, x.dtype);
  return readable.prepare(call.workspace(std::array{readable.workspace_bytes()})[0], call);
}

std::string portable_refusal(const QuantizeProblem& problem, const DeviceInfo& card) {
  return ops::portable_card_refusal(card, is_fp8(problem.out.dtype));
}

void run_passes(const QuantizeProblem& problem, ops::Call& call) {
  const TensorView &x = problem.x, &out = problem.out, &scales = problem.scales;
  const ScalePer per = problem.per;
  const GemmShape shape = ops::shape_of(x.shape);
  const Matrix from = along_rows(ops::matrix_of(x), shape, call), to = ops::matrix_of(out);
  const Matrix to_scales = ops::matrix_of(scales);
  const QuantizeConfig config = config_for(from, to, per, call);
  const auto run = [&](QuantizePass pass, const GemmShape& over) {
    launch(config, {over, pass, from, to, to_scales}, call);
  };

  const bool spans_tiles = per == ScalePer::tensor ? ops::tile_count(shape, config.tiling()) > 1
                                                   : per == ScalePer::row && shape.n > config.columns;
  if (x.elements() != 0 && !spans_tiles) return run(QuantizePass::whole, shape);
  run(QuantizePass::clear, ops::shape_of(scales.shape));
  if (x.elements() == 0) return;
  run(QuantizePass::measure, shape);
  run(QuantizePass::apply, shape);
}

}  // namespace

ScalePer parse_scale_per(std::string_view name) {
  const auto* found = std::ranges::find(per_names, name);
  if (found == per_names.end()) {
    fail<InvalidArgument>(
        "quantize: per is '{}'; it must be tensor, row, 1x128 or 128x128, and for a scale per column, "
        "pass the transpose",
        name);
  }
  return static_cast<ScalePer>(found - per_names.begin());
}

Dims scales_shape(const Dims& x, ScalePer per) {
  if (x.rank() < 2 || x.rank() > 4 || std::ranges::any_of(x, [](auto extent) { return extent > longest_side; })) {
    fail<InvalidArgument>("quantize: x has shape {}; reshape it to 2, 3 or 4 axes of at most {} elements", to_string(x),
                          longest_side);
  }
  const int rows = x.rank() - 2, columns = x.rank() - 1;
  Dims shape = x;
  for (int axis = 0; axis < x.rank() && per == ScalePer::tensor; ++axis) shape[axis] = 1;
  if (per == ScalePer::block_128x128) shape[rows] = ceil_div(x[rows], scale_block);
  shape[columns] = per == ScalePer::tensor || per == ScalePer::row ? 1 : ceil_div(x[columns], scale_block);
  return shape;
}

void quantize(const TensorView& x, const TensorView& out, const TensorView& scales, const QuantizeOptions& options,
              const Context& context) {
  require_shape("quantize", "scales", scales, scales_shape(x.shape, options.per));
  require_shape("quantize", "out", out, x.shape);
  check_quantized_types(x, out, scales);
  QuantizeProblem problem{x, out, scales, options.per};
  const std::array<ops::Operand, 3> operands{{{"x", &problem.x},
                                              {"out", &problem.out, ops::Operand::output},
                                              {"scales", &problem.scales, ops::Operand::output}}};
  ops::Call call("quantize", operands, context);
  if (scales.elements() == 0) return;
  static constexpr std::array backends{ops::Backend<QuantizeProblem>{"portable", portable_refusal, run_passes}};
  ops::dispatch<QuantizeProblem>(backends, problem, call, [&] {
    return ops::Options{{"per", std::string(per_names.at(static_cast<std::size_t>(problem.per)))}};
  });
}

}  // namespace stile
