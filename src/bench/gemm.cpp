#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "bench/cublas.hpp"
#include "runtime/cuda/timing.hpp"
#include "stile/detail/bench.hpp"
#include "stile/error.hpp"
#include "stile/matmul.hpp"
#include "support/statistics.hpp"
#include "support/text.hpp"

namespace stile::detail {
namespace {

constexpr double rotated_bytes = 150e6, slice_milliseconds = 60;
constexpr int rounds = 5, fewest_calls_per_graph = 8, most_input_sets = 256;

constexpr const char* helper_kernels = R"(#include "stile/device/ptx/math.hpp"
using namespace stile;
using T = ELEMENT;

__device__ u64 scramble(u64 x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// The card draws less power, and so runs faster, on plainer data than this.
extern "C" __global__ void fill_normal(T* data, u64 count) {
  for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    const u64 bits = scramble(reinterpret_cast<u64>(data + i));
    const float radius = sqrtf(-2 * __logf(((bits >> 40) + 1) * 0x1p-24F));
    data[i] = from_float<T>(radius * __cosf((bits & 0xFFFFFF) * 0x1p-24F * 6.2831853F));
  }
}

extern "C" __global__ void count_wrong(const T* a, i64 a_row, i64 a_step, const T* b, i64 b_step, i64 b_column,
                                       const T* out, i64 m, i64 n, i64 k, unsigned* wrong) {
  const u64 at = scramble(blockIdx.x * blockDim.x + threadIdx.x) % (m * n);
  double sum = 0;
  for (i64 i = 0; i < k; ++i) sum += double(to_float(a[at / n * a_row + i * a_step])) * to_float(b[i * b_step + at % n * b_column]);
  if (!(fabs(to_float(out[at]) - sum) <= (fabs(sum) + sqrt(double(k))) / 128)) atomicAdd(wrong, 1);
}
)";

constexpr LaunchConfig helper_launch{.grid = {256}, .block = {256}};

struct Matrix {
  Buffer buffer;
  TensorView view;

  Matrix(Device card, DType dtype, std::int64_t rows, std::int64_t columns, char order)
      : buffer(card, rows * columns * size_of(dtype)),
        view(order == 'n' ? TensorView::of(buffer, dtype, {rows, columns})
                          : TensorView::of(buffer, dtype, {columns, rows}).transposed()) {}
};

void validate(Device card, const GemmBenchmark& problem) {
  if (std::min({problem.m, problem.n, problem.k}) < 1 || std::max({problem.m, problem.n, problem.k}) > 1 << 30) {
    fail<InvalidArgument>("bench: the sizes are {} x {} x {}; each must be from 1 to 2^30", problem.m, problem.n,
                          problem.k);
  }
  if (problem.dtype != DType::bfloat16 && problem.dtype != DType::float16) {
    fail<InvalidArgument>("bench: the type is {}; use bfloat16 or float16", name_of(problem.dtype));
  }
  if (problem.layout.size() != 2 || problem.layout.find_first_not_of("nt") != std::string::npos) {
    fail<InvalidArgument>("bench: the layout is '{}'; use nn, nt, tn or tt", problem.layout);
  }
  if (card.is_sim()) fail<InvalidArgument>("bench: the simulator does not model time; use a CUDA card");
}

void check_sample(const Module& helpers, const Stream& stream, const TensorView& a, const TensorView& b,
                  const TensorView& out) {
  const Buffer count(stream.device(), sizeof(unsigned));
  count.fill(0);
  helpers.kernel("count_wrong")
      .launch(stream, helper_launch, a.data, a.strides[0], a.strides[1], b.data, b.strides[0], b.strides[1], out.data,
              out.shape[0], out.shape[1], a.shape[1], count.data());
  stream.synchronize();
  unsigned wrong = 0;
  count.download(&wrong, sizeof wrong);
  if (wrong != 0) fail<DeviceError>("bench: {} sampled elements of the product are wrong", wrong);
}

double host_seconds(const cuda::Queue& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Bursts are short enough that the driver's queue never fills and makes the host wait.
double warm_host_microseconds(const Stream& stream, const cuda::Queue& call) {
  constexpr int bursts = 15, calls = 32;
  std::vector<double> samples;
  for (int burst = 0; burst < bursts; ++burst) {
    stream.synchronize();
    samples.push_back(host_seconds([&] {
                        for (int i = 0; i < calls; ++i) call();
                      }) *
                      1e6 / calls);
  }
  return median(samples);
}

// Each graph runs untimed for a slice before its timed one, so that the card's clock has settled on its power draw.
std::vector<double> milliseconds_per_replay(const cuda::Timer& timer, const std::vector<cuda::Queue>& graphs) {
  std::vector<std::vector<double>> samples(graphs.size());
  std::vector<std::size_t> order(graphs.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(std::random_device{}());
  for (int round = 0; round < rounds; ++round) {
    std::ranges::shuffle(order, random);
    for (const std::size_t i : order) {
      const int replays = static_cast<int>(std::ceil(slice_milliseconds / timer.milliseconds(graphs[i], graphs[i])));
      const auto slice = [&] {
        for (int replay = 0; replay < replays; ++replay) graphs[i]();
      };
      samples[i].push_back(timer.milliseconds(slice, slice) / replays);
    }
  }
  std::vector<double> medians(graphs.size());
  std::ranges::transform(samples, medians.begin(), median);
  return medians;
}

}  // namespace

GemmTimes bench_gemm(Device card, const GemmBenchmark& problem, const Context& given) {
  validate(card, problem);
  const auto& [m, n, k, dtype, layout] = problem;
  const Stream stream = Stream::create(card);
  const cuda::Timer timer(stream);
  const double input_bytes = static_cast<double>(m + n) * static_cast<double>(k * size_of(dtype));
  const int sets = static_cast<int>(std::min<double>(most_input_sets, std::ceil(rotated_bytes / input_bytes)));
  std::vector<Matrix> as, bs;
  for (int set = 0; set < sets; ++set) {
    as.emplace_back(card, dtype, m, k, layout[0]);
    bs.emplace_back(card, dtype, k, n, layout[1]);
  }
  const Matrix out(card, dtype, m, n, 'n');

  // Like cuBLAS, Stile gets its workspace beforehand.
  Context context = given;
  context.stream = stream;
  std::optional<Buffer> workspace;
  context.workspace = [&](std::size_t bytes) {
    return Workspace{(workspace ? *workspace : workspace.emplace(card, bytes)).data(), workspace->bytes()};
  };
  std::vector<std::function<void(int)>> contenders{
      [&](int set) { matmul(as[set].view, bs[set].view, out.view, {}, context); }};
  const auto call_stile = [&] { contenders[0](0); };
  GemmTimes times;
  times.first_call_milliseconds = 1e3 * host_seconds(call_stile);

  const Module helpers = Module::compile(
      card, {helper_kernels, "bench.cu", {dtype == DType::float16 ? "-DELEMENT=f16" : "-DELEMENT=bf16"}});
  for (int set = 0; set < sets; ++set) {
    for (const TensorView& input : {as[set].view, bs[set].view})
      helpers.kernel("fill_normal").launch(stream, helper_launch, input.data, input.elements());
  }
  out.buffer.fill(0xFF);
  call_stile();
  check_sample(helpers, stream, as[0].view, bs[0].view, out.view);
  times.host_microseconds = warm_host_microseconds(stream, call_stile);

  std::optional<bench::Cublas> cublas;
  try {
    cublas.emplace(stream);
    contenders.emplace_back([&](int set) { cublas->matmul(as[set].view, bs[set].view, out.view); });
    contenders[1](0);
  } catch (const Unavailable&) {
    // Stile is then timed alone.
  }
  const int calls = (fewest_calls_per_graph + sets - 1) / sets * sets;
  std::vector<cuda::Queue> graphs;
  graphs.reserve(contenders.size());
  for (const auto& contender : contenders) {
    graphs.push_back(timer.capture([&] {
      for (int call = 0; call < calls; ++call) contender(call % sets);
    }));
  }
  const std::vector<double> milliseconds = milliseconds_per_replay(timer, graphs);
  times.stile_microseconds = 1e3 * milliseconds[0] / calls;
  if (cublas) times.cublas_microseconds = 1e3 * milliseconds[1] / calls;
  return times;
}

}  // namespace stile::detail
