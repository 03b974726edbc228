// Takes each synchronising instruction out of the GEMM's PTX in turn. The checks must notice, or it is listed as
// harmless.
#include <fmt/ranges.h>

#include <gtest/gtest.h>

#include <algorithm>
#include <sstream>

#include "ptx/program.hpp"
#include "sim/stream.hpp"
#include "stile/check.hpp"
#include "stile/error.hpp"
#include "stile/matmul.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

// Up to `copies` instructions with this opcode that were inlined through this statement.
struct Harmless {
  std::string opcode, statement;
  int copies;
  std::string reason;
};

const Harmless earlier_drain{"mbarrier.try_wait", "ring.drain()", 1,
                             "each warp releases the stages in order, so the wait for the last implies the others"};
const Harmless lone_init_fence{"fence.mbarrier_init", "", 1, "with no cluster, __syncthreads() publishes the barriers"};
const Harmless chained_fence{"wgmma.fence", "int k = chores", 1, "products chained on one accumulator need no fence"};

struct Variant {
  std::string name, schedule;
  bool block_scaled;
  std::int64_t m, n;
  std::vector<std::int64_t> depths;
  std::vector<Harmless> harmless;
};

void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.schedule; }

// Each wraps its ring and its store buffers, and gives every consumer several tiles. A late store takes one path
// if a tile has more steps than pieces, and another if it has fewer.
const Variant variants[] = {
    {"cluster",
     "tile_m=128 tile_n=128 cluster_m=2 stages=2 blocks=2",
     false,
     256,
     512,
     {192, 448},
     {earlier_drain, chained_fence}},
    {"ping_pong", "tile_m=64 tile_n=128 ping_pong=1 stages=2 blocks=1", false, 128, 256, {192}, {lone_init_fence}},
    {"block_scaled", "tile_m=128 tile_n=128 stages=2 blocks=1", true, 128, 256, {384}, {lone_init_fence}},
};

bool synchronizes(const std::string& opcode) {
  for (const char* family :
       {"mbarrier.try_wait", "mbarrier.test_wait", "mbarrier.arrive", "cp.async.mbarrier.arrive", "bar.sync",
        "bar.arrive", "barrier.", "fence.", "wgmma.fence", "wgmma.wait_group", "cp.async.bulk.wait_group"}) {
    if (opcode.starts_with(family)) return true;
  }
  return false;
}

std::vector<std::string> lines_of(const std::string& contents) {
  std::istringstream stream(contents);
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

// A wait becomes a test that always passes, so that the loop around it ends.
std::string without(const std::string& ptx, const ptx::Instruction& instruction) {
  std::vector<std::string> lines = lines_of(ptx);
  std::string& line = lines.at(instruction.line - 1);
  const std::size_t start = line.find(instruction.opcode), operands = start + instruction.opcode.size();
  const std::size_t end = line.find(';', start);
  const bool is_test = instruction.opcode.find("_wait.") != std::string::npos;
  line.replace(start, end - start,
               is_test ? text("setp.eq.u32 {}, 0, 0", line.substr(operands, line.find(',', start) - operands))
                       : "nanosleep.u32 0");
  return text("{}", fmt::join(lines, "\n"));
}

// The source statements that an instruction was inlined through.
std::string statements_of(const ptx::Program& program, const ptx::Instruction& instruction) {
  std::string statements;
  for (const auto& [file, line] : program.source_of(instruction)) {
    if (!file.starts_with("stile/")) continue;
    statements += lines_of(read_file(testing::source_path(text("include/{}", file)))).at(line - 1) + "\n";
  }
  return statements;
}

// Keeps the one launch that an op makes, to repeat it with other code.
struct Recorder final : sim::Observer {
  std::unique_ptr<sim::LaunchObserver> begin_launch(const sim::LaunchView& launch) override {
    kernel = launch.kernel_name();
    config = launch.config();
    for (const Argument& argument : launch.arguments()) {
      values.emplace_back(static_cast<const char*>(argument.data), argument.bytes);
    }
    return nullptr;
  }

  CheckReport replay(const std::string& ptx) const {
    std::vector<Argument> arguments;
    arguments.reserve(values.size());
    for (const std::string& value : values) arguments.push_back({value.data(), value.size()});
    const Checker checker;
    try {
      Module::from_ptx(Device::sim(), ptx).kernel(kernel).launch_with(checker.stream(), config, arguments);
    } catch (const DeviceError&) {
      EXPECT_EQ(checker.report().verdict(), Verdict::findings);
    }
    return checker.report();
  }

  std::string kernel;
  LaunchConfig config;
  std::vector<std::string> values;
};

class GemmMutants : public ::testing::TestWithParam<Variant> {
 protected:
  void multiply(std::int64_t k, Context context) const {
    const Variant& variant = GetParam();
    context.backends = {"hopper"};
    context.gemm_schedule = GemmSchedule::parse(variant.schedule);
    const std::int64_t m = variant.m, n = variant.n;
    const DType dtype = variant.block_scaled ? DType::float8_e4m3fn : DType::bfloat16;
    const TensorView a = TensorView::of(zeros, dtype, {m, k}), b = TensorView::of(zeros, dtype, {n, k}).transposed();
    const TensorView product = TensorView::of(out, DType::float32, {m, n});
    if (!variant.block_scaled) return matmul(a, b, product, {}, context);
    scaled_matmul(a, b, TensorView::of(zeros, DType::float32, {m, k / 128}),
                  TensorView::of(zeros, DType::float32, {k / 128, n / 128}), product, {}, context);
  }

  Buffer zeros{Device::sim(), 1 << 20, "operands"}, out{Device::sim(), 1 << 20, "out"};
};

TEST_P(GemmMutants, EachIsReportedOrHarmless) {
  zeros.fill(0);
  Plan plan;
  multiply(GetParam().depths.front(), {.dry_run = &plan});
  ASSERT_EQ(plan.launches.size(), 1);
  const std::string ptx = compile_to_ptx(plan.launches.front().source, "sm_90a");
  std::vector<std::shared_ptr<Recorder>> launches;
  for (const std::int64_t k : GetParam().depths) {
    multiply(k, {.stream = sim::observed_stream({}, launches.emplace_back(std::make_shared<Recorder>()))});
    const CheckReport original = launches.back()->replay(ptx);
    ASSERT_EQ(original.verdict(), Verdict::clean) << original.text();
  }

  std::vector<Harmless> harmless = GetParam().harmless;
  const ptx::Program program = ptx::parse(ptx, "gemm.ptx");
  int reported = 0;
  for (const ptx::Instruction& instruction : program.functions.back().body) {
    if (!synchronizes(instruction.opcode)) continue;
    const std::string statements = statements_of(program, instruction);
    SCOPED_TRACE(text("without {} at\n{}", instruction.opcode, statements));
    const std::string mutant = without(ptx, instruction);
    const auto is_reported = [&](const auto& launch) { return launch->replay(mutant).verdict() == Verdict::findings; };
    if (std::ranges::any_of(launches, is_reported)) {
      ++reported;
      continue;
    }
    const auto excuse = std::find_if(harmless.begin(), harmless.end(), [&](const Harmless& entry) {
      return entry.copies > 0 && instruction.opcode.starts_with(entry.opcode) &&
             statements.find(entry.statement) != std::string::npos;
    });
    if (excuse == harmless.end()) {
      ADD_FAILURE() << "nothing was reported";
    } else {
      --excuse->copies;
      RecordProperty(text("harmless at PTX line {}", instruction.line), excuse->reason);
    }
  }
  EXPECT_GE(reported, 10);
  RecordProperty("reported", reported);
}

INSTANTIATE_TEST_SUITE_P(All, GemmMutants, ::testing::ValuesIn(variants),
                         [](const auto& variant) { return variant.param.name; });

}  // namespace
}  // namespace stile
