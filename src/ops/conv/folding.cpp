#include "ops/conv/folding.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "ops/entry.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

constexpr int vector = PadLinesArguments::vector;
constexpr int most_channels = 16, fewest_filters = 8;
constexpr double most_elements = std::numeric_limits<int>::max(), spare_elements = 1 << 20;

// With zeros after its channels, so that every window starts on a vector.
int pixel_pitch(const ConvProblem& problem) {
  return static_cast<int>(round_up(problem.channels, vector / std::gcd(vector, problem.along_x.stride)));
}

// The dense copy of an image, with as much of each line and its padding as the windows read.
struct PaddedLines {
  Matrix from;
  int padding, pixel_pitch;
  std::int64_t pixels;  // in a line
  int height, images;

  std::int64_t line_pitch() const { return round_up(pixels * pixel_pitch, vector); }
  std::int64_t image_pitch() const { return line_pitch() * height; }
  double elements() const { return static_cast<double>(line_pitch()) * height * images; }
  std::size_t bytes() const { return image_pitch() * images * size_of(from.dtype); }

  void write(void* to, Call& call) const {
    const auto vectors = static_cast<unsigned>(image_pitch() * images / vector);
    const Entry entry{"stile_pad_lines", "conv/lines", "PadLinesArguments", "pad_lines",
                      "stile::PadLinesArguments::threads"};
    call.launch(entry.recipe(),
                {.grid = {static_cast<unsigned>(ceil_div(vectors, PadLinesArguments::threads))},
                 .block = {PadLinesArguments::threads},
                 .dependent_launch = true},
                PadLinesArguments{.from = from,
                                  .to = to,
                                  .width = static_cast<unsigned>(from.rows),
                                  .channels = static_cast<unsigned>(from.columns),
                                  .padding = static_cast<unsigned>(padding),
                                  .vectors = vectors,
                                  .pixel_pitch = Divisor::of(pixel_pitch),
                                  .line_vectors = Divisor::of(line_pitch() / vector),
                                  .height = Divisor::of(height)});
  }
};

PaddedLines lines_of_x(const ConvProblem& problem) {
  const ConvAxis& axis = problem.along_x;
  const std::int64_t pixels = std::int64_t{problem.ends.x - 1} * axis.stride + axis.taps;
  return {problem.x, axis.padding, pixel_pitch(problem), pixels, problem.along_y.input, problem.ends.image};
}

// Each filter is an image of its taps.
PaddedLines lines_of_w(const ConvProblem& problem) {
  const Matrix& w = problem.w;
  const Matrix filters{{w.data, w.batch_stride, w.column_stride, w.outer_batch_stride, w.row_stride},
                       w.dtype,
                       problem.along_x.taps,
                       problem.channels};
  return {filters, 0, pixel_pitch(problem), problem.along_x.taps, problem.along_y.taps, problem.filters};
}

}  // namespace

bool needs_folding(const ConvProblem& problem) { return problem.channels <= most_channels; }

std::string folding_refusal(const ConvProblem& problem) {
  const auto needs = [](std::string_view what) {
    return text("with at most {} channels in a group, needs {}", most_channels, what);
  };
  if (problem.groups > 1 || problem.channels == 0) return needs("one group that is not empty");
  if (problem.filters < fewest_filters) return needs(text("{} filters or more", fewest_filters));
  if (problem.along_x.dilation > 1) return needs("no dilation along W");
  const PaddedLines x = lines_of_x(problem), w = lines_of_w(problem);
  const double given = 1.0 * problem.channels * x.from.rows * x.height * x.images;
  const double allowed = given + 1.0 * problem.filters * static_cast<double>(problem.pixels()) + spare_elements;
  if (x.elements() > std::min(allowed, most_elements) || w.elements() > most_elements)
    return needs("a padded copy of x that is no larger than x and the result together, and under 4 GB");
  return {};
}

ConvProblem folded(ConvProblem problem, Call& call) {
  const PaddedLines x = lines_of_x(problem), w = lines_of_w(problem);
  const auto [x_copy, w_copy] = call.workspace(std::array{x.bytes(), w.bytes()});
  w.write(w_copy, call);
  x.write(x_copy, call);

  const DType dtype = problem.x.dtype;
  const std::int64_t window_step = std::int64_t{x.pixel_pitch} * problem.along_x.stride;
  problem.channels = x.pixel_pitch * problem.along_x.taps;
  problem.along_x = {.input = problem.ends.x, .taps = 1, .stride = 1, .padding = 0, .dilation = 1};
  problem.x = {{x_copy, window_step, 1, x.line_pitch(), x.image_pitch()}, dtype, problem.ends.x, problem.channels};
  problem.w = {{w_copy, w.image_pitch(), 1, 0, w.line_pitch()}, dtype, problem.filters, problem.channels};
  return problem;
}

}  // namespace stile::ops
