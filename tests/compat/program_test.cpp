// A C++ program written against version 0.1.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include <stile/attention_backward.hpp>
#include <stile/audit.hpp>
#include <stile/backend.hpp>
#include <stile/bundle.hpp>
#include <stile/cache.hpp>
#include <stile/conv.hpp>
#include <stile/error.hpp>
#include <stile/explain.hpp>
#include <stile/launch_file.hpp>
#include <stile/layout/shared_layout.hpp>
#include <stile/layout_tools.hpp>
#include <stile/lookup.hpp>
#include <stile/pointwise.hpp>
#include <stile/pooling.hpp>
#include <stile/quantize.hpp>
#include <stile/rowwise.hpp>
#include <stile/tile/kernel.hpp>
#include <stile/tile/language.hpp>
#include <stile/tile_map.hpp>
#include <stile/warmup.hpp>

namespace stile::compat {
namespace {

using Floats = std::vector<float>;

std::string stored(const std::string& name) { return STILE_SOURCE_DIR "/tests/compat/" + name; }
TensorView view(Floats& values, const Dims& shape) { return TensorView::of_host(values.data(), DType::float32, shape); }
TensorView absent(const Dims& shape, DType dtype = DType::float16) {
  return TensorView::of_host(nullptr, dtype, shape);
}

TEST(Released, OpsGiveTheirResults) {
  Floats x{1, 2, 3, 4}, w{1, 1, -1, -1}, bias{10, 5}, out(4);
  const TensorView in = view(x, {2, 2}), to = view(out, matmul_shape({2, 2}, {2, 2}));
  const Checker checker;
  matmul(in, in.transposed(), to, {.c = view(bias, {2}), .alpha = 2, .beta = -1}, {.stream = checker.stream()});
  EXPECT_EQ(out, (Floats{0, 17, 12, 45}));
  const CheckReport report = checker.report();
  EXPECT_EQ(report.verdict(), Verdict::clean) << report.text();

  const Epilogue affine{.source = "__device__ float epilogue(float x, float a, float b) { return a * x + b; }",
                        .operands = {2.0F, view(bias, {2})}};
  linear(in, view(w, {2, 2}), to,
         {.bias = view(bias, {2}), .activation = Activation::relu, .residual = in, .epilogue = affine});
  EXPECT_EQ(out, (Floats{38, 13, 50, 13}));

  const Auditor auditor;
  auditor.mark_secret(in, "x");
  softmax(in, to, {.axis = 0}, {.stream = auditor.stream(), .tenant = "acme", .private_mode = true});
  EXPECT_NEAR(out[0], 1 / (1 + std::exp(2)), 1e-6);
  EXPECT_NO_THROW(auditor.report().require_clean());
  EXPECT_THROW(matmul(in, view(x, {1, 4}), to), InvalidArgument);
}

void call_products(const Context& context) {
  const TensorView x = absent({32, 32}), a = absent({32, 32}, parse_dtype("float8_e4m3fn"));
  const TensorView scales = absent(scales_shape(x.shape, ScalePer::row), DType::float32);
  quantize(x, a, scales, {.per = ScalePer::row}, context);
  scaled_matmul(a, a, scales, scales.transposed(), x, {.bias = absent({32}), .fast_accumulation = true}, context);
  grouped_matmul(x, absent({2, 32, 32}), absent({2}, DType::int32), x, {.scale_a = {}, .scale_b = {}}, context);
}

void call_attention(const Context& context) {
  const TensorView q = absent({1, 2, 5, 64}), tokens = absent({5, 2, 64}), offsets = absent({3}, DType::int32);
  const AttentionOptions options{.causal = true,
                                 .mask = absent({5, 5}),
                                 .scale = 0.1F,
                                 .window = {.left = 2},
                                 .softcap = 30.0F,
                                 .lse = absent({1, 2, 5}, DType::float32)};
  attention(q, q, q, q, options, context);
  attention_backward(q, q, q, q, {.out = q, .q = q, .k = q, .v = q}, options, context);
  const AttentionOptions packed{.lse = absent({5, 2}, DType::float32)};
  varlen_attention(tokens, tokens, tokens, offsets, offsets, tokens, packed, context);
  varlen_attention_backward(tokens, tokens, tokens, offsets, offsets, tokens,
                            {.out = tokens, .lse = packed.lse, .q = tokens, .k = tokens, .v = tokens}, packed, context);
  const PagedCache cache{.k_pages = absent({9, 16, 2, 64}),
                         .v_pages = absent({9, 16, 2, 64}),
                         .page_table = absent({2, 4}, DType::int32),
                         .lengths = absent({2}, DType::int32),
                         .k_scale = 2.0F};
  append_to_pages(tokens, tokens, cache, offsets, context);
  paged_attention(tokens, cache, offsets, tokens, {}, context);
  scrub_pages(cache.k_pages, cache.v_pages, offsets, context);
}

void call_rows_and_images(const Context& context) {
  const TensorView x = absent({8, 8}), w = absent({8}), ids = absent({8}, DType::int64);
  rms_norm(x, w, x, {.eps = 1e-3F, .residual = x, .sum = x}, context);
  rms_norm_backward(x, w, {.out = x, .sum = x, .x = x, .w = w}, {}, context);
  layer_norm(x, w, x, {.bias = w, .eps = 1e-3F}, context);
  layer_norm_backward(x, w, {.out = x, .x = x, .w = w, .bias = w}, {}, context);
  softmax_backward(x, x, x, {}, context);
  gated_activation(x, x, x, {.activation = parse_activation("gelu")}, context);
  gated_activation_backward(x, x, {.out = x, .gate = x, .up = x}, {}, context);
  rotary(x, absent({9, 4}), absent({9, 4}), x, {.positions = ids, .interleaved = true, .inverse = true}, context);
  embedding(x, ids, absent(embedding_shape(x.shape, ids.shape)), {.oblivious = true}, context);
  embedding_backward(ids, x, x, {.padding_id = 0}, context);
  const TensorView slots = absent({8, 2}, DType::int32), batch = absent({4, 4, 8});
  route_to_experts(x, slots, batch, slots, context);
  combine_from_experts(batch, slots, absent({8, 2}, DType::float32), x, context);

  const Conv2dOptions conv{.bias = w, .stride = {2, 2}, .padding = {1, 1}, .dilation = {1, 1}, .groups = 2};
  const TensorView image = absent({1, 8, 4, 4}), half = absent(conv2d_shape(image.shape, {8, 4, 3, 3}, conv));
  conv2d(image, absent({8, 4, 3, 3}), half, conv, context);
  batch_norm(half, w, w, half, {.w = w, .bias = w, .residual = half, .residual_first = true}, context);
  max_pool2d(image, half, {.kernel_size = {2, 2}, .ceil_mode = true}, context);
  avg_pool2d(image, half, {.kernel_size = {2, 2}, .count_include_pad = false}, context);
  adaptive_avg_pool2d(image, half, context);
}

TEST(Released, TheOtherOpsArePlanned) {
  const Explanation explanation = explain(
      [](const Context& context) { call_products(context), call_attention(context), call_rows_and_images(context); },
      "h100", {.backends = {"hopper", "portable", "tile"}, .deterministic = true});
  ASSERT_TRUE(explanation.served()) << explanation.text();
  std::set<std::string> ops;
  for (const Plan::Choice& choice : explanation.plan.choices) ops.insert(choice.op);
  EXPECT_EQ(ops.size(), 27);
  const Explanation older = explain(SampleCall{.op = "matmul", .sizes = {512, 512, 512}}, "a100");
  EXPECT_EQ(older.plan.choices.at(0).backend, "portable");
}

TEST(Released, CallsAreWarmedAndRedirected) {
  Plan plan;
  softmax(absent({4, 8}), absent({4, 8}), {}, {.dry_run = &plan});
  EXPECT_GE(warmup(plan, {.threads = 1}), 1);
  const CompileCounts before = compile_counts();

  Floats x{1, 2}, out(2);
  register_backend({.name = "mine", .ops = {"softmax"}, .run = [](const OpCall& call) {
                      *static_cast<float*>(call.tensor("out").host) = 7;
                    }});
  EXPECT_EQ(backend_names().front(), "mine");
  softmax(view(x, {2}), view(out, {2}));
  unregister_backend("mine");
  EXPECT_EQ(out[0], 7);
  EXPECT_EQ(compile_counts(), before);
}

TEST(Released, AKernelOnHoppersBlocksRuns) {
  constexpr std::uint16_t one = 0x3C00;
  std::vector<std::uint16_t> lower(64 * 32);
  for (int i = 0; i < 64 * 32; ++i) lower[i] = i % 32 <= i / 32 ? one : 0;
  const Device device = Device::parse("sim");
  const Buffer x(device, 64 * 32 * 2), out(device, 64 * 64 * 4, "out");
  x.upload(lower.data(), x.bytes());
  const TensorMap map = tile_tensor_map(TensorView::of(x, DType::float16, {64, 32}), swizzled_tile(64, 32, 2));
  const Checker checker;
  const Kernel kernel = Module::from_file(device, stored("hopper.cu")).kernel("gram");
  kernel.launch(checker.stream(), {.grid = {1}, .block = {128}, .shared_bytes = 9 * 1024}, map, out.data());
  checker.report().require_clean();
  Floats sums(64 * 64);
  out.download(sums.data(), out.bytes());
  for (int i = 0; i < 64 * 64; ++i) ASSERT_EQ(sums[i], std::min({i / 64, i % 64, 31}) + 1) << i;
}

TEST(Released, TileKernelsAreTracedAndRead) {
  using namespace tile::language;
  const tile::Function twice = trace("twice", [] {
    const Tile data = parameter("data", pointer_to(DType::float32)), count = parameter("count", DType::int32);
    const Tile at = program_id(0) * 32 + arange(0, 32);
    store(data + at, load(data + at, at < count) * 2, at < count);
  });
  Floats x{1, 2, 5}, out(1);
  tile::Kernel(tile::parse(tile::to_string(twice))).launch({1}, {view(x, {3}), 2});
  EXPECT_EQ(x, (Floats{2, 4, 5}));
  tile::Kernel::from_file(stored("squares.tile")).launch({1}, {view(x, {3}), view(out, {1}), 3});
  EXPECT_EQ(out[0], 45);
}

TEST(Released, LayoutsAreWorkedOut) {
  constexpr Layout tiles = zipped_divide("(8,8):(8,1)"_layout, by_mode(4, 2));
  EXPECT_EQ(eval<tiles>(0, 3), 34);
  EXPECT_EQ(to_string(evaluate_layout("complement(4:2, 24)")), "(2,3):(1,8)");
  EXPECT_EQ(analyze_access("(32,1):(1,0)"_layout, "(32,32):(32,1)"_layout, DType::float32).worst_conflict, 32);
}

TEST(Released, FilesOpen) {
  const Policy policy = Policy::load(stored("policy.json"));
  EXPECT_EQ(policy.threat_model, ThreatModel::shared_host);
  EXPECT_EQ(verify_bundle(stored("bundle"), policy).version, 3);
  EXPECT_EQ(check_launch_file(stored("launch.json")).verdict(), Verdict::clean);
  const AuditReport audited = audit_launch_file(stored("launch.json"), policy);
  EXPECT_EQ(audited.verdict(), Verdict::clean);
  EXPECT_EQ(audited.findings.at(0).kind, FindingKind::residue);
  EXPECT_EQ(LaunchFile(stored("launch.json"), Device::sim()).buffer("out").bytes(), 11 * 16 * 4);
}

}  // namespace
}  // namespace stile::compat
