// Users' backends, explain and warmup from C++, and the copies that the vendor backend makes.
#include <gmock/gmock.h>

#include <array>
#include <vector>

#include "ops/vendor/operands.hpp"
#include "stile/backend.hpp"
#include "stile/cache.hpp"
#include "stile/error.hpp"
#include "stile/explain.hpp"
#include "stile/matmul.hpp"
#include "stile/stile.h"
#include "stile/warmup.hpp"

namespace stile {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Registered : public ::testing::Test {
 protected:
  void TearDown() override { unregister_backend("mine"); }
};

TEST_F(Registered, LaunchesItsOwnKernelOnTheCallsTensors) {
  const Kernel kernel = Module::compile(Device::sim(), {R"(
extern "C" __global__ void product(const double* a, const double* b, double* out, double alpha) {
  *out = alpha * *a * *b;
})"})
                            .kernel("product");
  const auto run = [kernel](const OpCall& call) {
    kernel.launch(*call.context.stream, {}, call.tensor("a").view.data, call.tensor("b").view.data,
                  call.tensor("out").view.data, call.option<double>("alpha"));
    EXPECT_EQ(*static_cast<const double*>(call.tensor("b").host), 5);
    EXPECT_TRUE(call.tensor("out").written && !call.has("c"));
    EXPECT_THROW(call.tensor("c"), InvalidArgument);
  };
  register_backend({"mine", {"matmul"}, run});
  double a = 3, b = 5, out = 0;
  const auto view = [](double& number) { return TensorView::of_host(&number, DType::float64, {1, 1}); };
  matmul(view(a), view(b), view(out), {.alpha = 0.1});
  EXPECT_EQ(out, 0.1 * 3 * 5);

  const Explanation explanation =
      explain({"matmul", {64, 64, 64}}, "a100", {.backends = {"hopper", "mine", "portable"}});
  EXPECT_THAT(explanation.text(), HasSubstr("9.0, not 8.0\n  mine      chosen\n  portable  able\n"));
}

TEST_F(Registered, ThrowsNothingThroughTheCApi) {
  register_backend({"mine", {"softmax"}, [](const OpCall&) { throw 7; }});
  float x = 1;
  const std::int64_t one = 1;
  const stile_tensor tensor{sizeof(stile_tensor), &x, STILE_FLOAT32, 1, &one, nullptr};
  stile_context context{};
  context.size = sizeof(context), context.device = STILE_SIMULATOR;
  EXPECT_EQ(stile_softmax(&context, &tensor, &tensor, nullptr), STILE_OTHER_ERROR);
  EXPECT_THAT(stile_last_error(), HasSubstr("not a std::exception"));
}

TEST(Warmup, LeavesNothingToCompile) {
  std::array<float, 4> x{1, 2, 3, 4}, out{};
  const auto work = [&](const Context& context) {
    const TensorView in = TensorView::of_host(x.data(), DType::float32, {2, 2});
    matmul(in, in, TensorView::of_host(out.data(), DType::float32, {2, 2}), {}, context);
  };
  Plan plan;
  work({.dry_run = &plan});
  work({.dry_run = &plan});
  EXPECT_EQ(warmup(plan), 1);
  const CompileCounts before = compile_counts();
  work({});
  EXPECT_EQ(compile_counts(), before);
  EXPECT_THAT(out, ElementsAre(7, 10, 15, 22));
}

TEST(Staged, CopiesBothWaysThroughAnyStrides) {
  std::array<double, 8> values{0, 1, 2, 3, 4, 5, 6, 7};
  std::array<double, 4> dense{};
  const Buffer memory = Buffer::borrow(values.data(), sizeof(values)),
               copy = Buffer::borrow(dense.data(), sizeof(dense));
  const Context context{.stream = Stream(Device::sim())};
  ops::Call call("copy", context);
  TensorView view{static_cast<double*>(memory.data()) + 1, DType::float64, {2, 1, 1, 2}, {-1, 0, 0, 4}};
  ops::vendor::Staged staged(view, false);
  staged.load(copy.data(), call);
  EXPECT_THAT(dense, ElementsAre(1, 5, 0, 4));
  dense = {10, 20, 30, 40};
  staged.store(call);
  EXPECT_THAT(values, ElementsAre(30, 10, 2, 3, 40, 20, 6, 7));
  view.data = nullptr;
  ops::vendor::Staged(view, false).load(copy.data(), call);
  EXPECT_THAT(dense, ElementsAre(0, 0, 0, 0));
}

}  // namespace
}  // namespace stile
