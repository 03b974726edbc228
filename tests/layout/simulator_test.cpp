// The analysis works from layouts alone, and the simulator from the PTX that it runs. Their counts must agree.
#include "layout/helpers.hpp"
#include "stile/check.hpp"
#include "stile/module.hpp"
#include "support/text.hpp"

namespace stile::testing {
namespace {

// Each thread copies its values, a vector at a time, from a global tile to a shared one of the same layout.
constexpr const char* copy_kernel = R"(
#include <stile/layout/algebra.hpp>
using namespace stile;

template <int Bytes> struct Vector;
template <> struct Vector<1> { using type = char; };
template <> struct Vector<2> { using type = short; };
template <> struct Vector<4> { using type = int; };
template <> struct Vector<8> { using type = int2; };
template <> struct Vector<16> { using type = int4; };

template <SwizzledLayout Memory, Layout Threads, int ElementBytes, int VectorBytes>
__device__ void copy(char* global) {
  using Word = typename Vector<VectorBytes>::type;
  extern __shared__ __align__(128) char shared[];
  constexpr unsigned values = Threads.mode(1).size();
#pragma unroll 1
  for (unsigned value = 0; value < values; value += VectorBytes / ElementBytes) {
    const unsigned offset = eval<Memory>(eval<Threads>(threadIdx.x, value)) * ElementBytes;
    *reinterpret_cast<Word*>(shared + offset) = *reinterpret_cast<const Word*>(global + offset);
  }
}
)";

struct Case {
  const char* threads;
  const char* memory;
  DType dtype;
};

constexpr Case cases[] = {
    {"make_thread_value((32,4):(1,32), 32, 4)", "(32,4):(32,1)", DType::float32},
    {"make_thread_value((40,3):(1,40), 40, 3)", "(40,3):(6,1)", DType::float32},
    {"make_thread_value((64,3):(1,64), 64, 3)", "(64,3):(48,1)", DType::uint8},
    {"make_thread_value((32,3):(1,32), 32, 3)", "(32,3):(12,1)", DType::float64},
    {"wgmma.m64n32k16.c", "row_major(64,32)", DType::float32},
    {"wgmma.m64n64k16.c", "row_major(64,64)", DType::bfloat16},
    {"wgmma.m64n64k16.c", "Sw<3,3,3> o row_major(64,64)", DType::bfloat16},
    {"wgmma.m64n16k16.c", "column_major(64,16)", DType::bfloat16},
    {"matrix_copy_addresses(wgmma_accumulator(32), 4, 0)", "row_major(64,32)", DType::float16},
    {"matrix_copy_addresses(wgmma_accumulator(32), 4, 0)", "Sw<1,3,3> o row_major(64,32)", DType::float16},
    {"tiled_copy(column_major(16,4), row_major(1,8), 32, 64)", "(32,64):(68,1)", DType::float16},
};

TEST(Analysis, CountsAgreeWithTheSimulator) {
  std::string source = copy_kernel;
  std::vector<AccessAnalysis> analyses;
  std::vector<unsigned> block_sizes;
  for (const auto& [threads_text, memory_text, dtype] : cases) {
    const auto threads = std::get<ThreadValueLayout>(evaluate_layout(threads_text));
    const LayoutValue value = evaluate_layout(memory_text);
    const auto* plain = std::get_if<Layout>(&value);
    const SwizzledLayout memory = plain != nullptr ? SwizzledLayout{{}, *plain} : std::get<SwizzledLayout>(value);
    const AccessAnalysis analysis = analyze_access(threads, memory, dtype);
    source += text(R"(extern "C" __global__ void case{}(char* global) {{
                        copy<SwizzledLayout{{{{{}, {}, {}}}, "{}"_layout}}, "{}"_layout, {}, {}>(global);
                      }})",
                   analyses.size(), memory.swizzle.bits, memory.swizzle.base, memory.swizzle.shift,
                   to_string(memory.layout), to_string(threads), size_of(dtype), analysis.vector_bytes);
    analyses.push_back(analysis);
    block_sizes.push_back(threads.threads());
  }

  constexpr int tile_bytes = 16384;
  const Module module = Module::compile(Device::sim(), {source});
  Buffer global(Device::sim(), tile_bytes);
  global.upload(std::vector<char>(tile_bytes).data(), tile_bytes);
  for (std::size_t k = 0; k < analyses.size(); ++k) {
    SCOPED_TRACE(text("{} over {}", cases[k].threads, cases[k].memory));
    const Checker checker;
    module.kernel(text("case{}", k))
        .launch(checker.stream(), {.block = {block_sizes[k]}, .shared_bytes = tile_bytes}, global.data());
    const CheckReport report = checker.report();
    report.require_clean();
    Traffic traffic;
    for (const LineTraffic& line : report.lines) traffic += line.traffic;
    EXPECT_EQ(traffic.shared_requests, analyses[k].requests);
    EXPECT_EQ(traffic.shared_wavefronts, analyses[k].wavefronts);
    EXPECT_EQ(traffic.bank_conflicts, analyses[k].wavefronts - analyses[k].ideal_wavefronts);
    EXPECT_EQ(traffic.sectors_fetched, analyses[k].sectors);
  }
}

}  // namespace
}  // namespace stile::testing
