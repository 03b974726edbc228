// Every op has a row here, which gives it explain, inspect and a name that users' backends can ask for.
#include <algorithm>
#include <array>

#include "stile/attention_backward.hpp"
#include "stile/conv.hpp"
#include "stile/detail/sample_call.hpp"
#include "stile/error.hpp"
#include "stile/lookup.hpp"
#include "stile/matmul.hpp"
#include "stile/pointwise.hpp"
#include "stile/pooling.hpp"
#include "stile/quantize.hpp"
#include "stile/rowwise.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

// A dry run looks at no memory.
TensorView dense(DType dtype, const Dims& shape, char order = 'n') {
  if (order == 't') return dense(dtype, TensorView{.shape = shape, .strides = shape}.transposed().shape).transposed();
  return {nullptr, dtype, shape, row_major_strides(shape), Device::best()};
}

template <std::size_t N>
std::array<std::int64_t, N> sizes_of(const SampleCall& call) {
  std::array<std::int64_t, N> sizes{};
  std::copy_n(call.sizes.begin(), N, sizes.begin());
  return sizes;
}

void call_matmul(const SampleCall& call, DType dtype, const Context& context) {
  const auto [m, n, k] = sizes_of<3>(call);
  matmul(dense(dtype, {m, k}, call.layout[0]), dense(dtype, {k, n}, call.layout[1]), dense(matmul_dtype(dtype), {m, n}),
         {.tf32 = call.tf32}, context);
}

void call_linear(const SampleCall& call, DType dtype, const Context& context) {
  const auto [m, n, k] = sizes_of<3>(call);
  const Activation activation = parse_activation(call.activation);
  linear(dense(dtype, {m, k}), dense(dtype, {n, k}), dense(dtype, linear_shape({m, k}, {n, k}, activation)),
         {.bias = dense(dtype, {n}), .activation = activation, .tf32 = call.tf32}, context);
}

void call_scaled(const SampleCall& call, DType dtype, const Context& context) {
  const auto [m, n, k] = sizes_of<3>(call);
  scaled_matmul(dense(dtype, {m, k}, call.layout[0]), dense(dtype, {k, n}, call.layout[1]),
                dense(DType::float32, {m, 1}), dense(DType::float32, {1, n}), dense(DType::bfloat16, {m, n}), {},
                context);
}

void call_grouped(const SampleCall& call, DType dtype, const Context& context) {
  const auto [m, n, k, groups] = sizes_of<4>(call);
  grouped_matmul(dense(dtype, {m, k}, call.layout[0]), dense(dtype, {groups, k, n}, call.layout[1]),
                 dense(DType::int32, {groups}), dense(matmul_dtype(dtype), {m, n}), {}, context);
}

void call_quantize(const SampleCall& call, DType dtype, const Context& context) {
  const auto [m, k] = sizes_of<2>(call);
  quantize(dense(dtype, {m, k}), dense(DType::float8_e4m3fn, {m, k}), dense(DType::float32, {m, 1}), {}, context);
}

void call_attention(const SampleCall& call, DType dtype, const Context& context) {
  const TensorView any = dense(dtype, Dims(call.sizes));
  attention(any, any, any, any, {.causal = call.causal}, context);
}

void call_backward(const SampleCall& call, DType dtype, const Context& context) {
  const auto [batch, heads, length, dim] = sizes_of<4>(call);
  const TensorView any = dense(dtype, {batch, heads, length, dim});
  attention_backward(any, any, any, any, {.out = any, .q = any, .k = any, .v = any},
                     {.causal = call.causal, .lse = dense(DType::float32, {batch, heads, length})}, context);
}

void call_varlen(const SampleCall& call, DType dtype, const Context& context) {
  const auto [sequences, heads, tokens, dim] = sizes_of<4>(call);
  const TensorView any = dense(dtype, {tokens, heads, dim}), offsets = dense(DType::int32, {sequences + 1});
  if (call.op == "varlen_attention") {
    return varlen_attention(any, any, any, offsets, offsets, any, {.causal = call.causal}, context);
  }
  varlen_attention_backward(any, any, any, offsets, offsets, any, {.out = any, .q = any, .k = any, .v = any},
                            {.causal = call.causal, .lse = dense(DType::float32, {tokens, heads})}, context);
}

void call_paged(const SampleCall& call, DType dtype, const Context& context) {
  const auto [requests, heads, kv_heads, page, pages_each, dim] = sizes_of<6>(call);
  const TensorView q = dense(dtype, {requests, heads, dim}), table = dense(DType::int32, {requests, pages_each});
  const TensorView pages = dense(dtype, {table.elements(), page, kv_heads, dim});
  paged_attention(q, {pages, pages, table, dense(DType::int32, {requests})}, {}, q, {}, context);
}

void call_append(const SampleCall& call, DType dtype, const Context& context) {
  const auto [requests, kv_heads, page, pages_each, dim] = sizes_of<5>(call);
  const TensorView k = dense(dtype, {requests, kv_heads, dim}), table = dense(DType::int32, {requests, pages_each});
  const TensorView pages = dense(dtype, {table.elements(), page, kv_heads, dim});
  append_to_pages(k, k, {pages, pages, table, dense(DType::int32, {requests})}, {}, context);
}

void call_rowwise(const SampleCall& call, DType dtype, const Context& context) {
  const TensorView x = dense(dtype, Dims(call.sizes)), w = dense(dtype, {call.sizes[1]});
  if (call.op == "rms_norm") rms_norm(x, w, x, {}, context);
  if (call.op == "layer_norm") layer_norm(x, w, x, {.bias = w}, context);
  if (call.op == "softmax") softmax(x, x, {}, context);
  if (call.op == "rms_norm_backward") rms_norm_backward(x, w, {.out = x, .x = x, .w = w}, {}, context);
  if (call.op == "layer_norm_backward") layer_norm_backward(x, w, {x, x, w, w}, {}, context);
  if (call.op == "softmax_backward") softmax_backward(x, x, x, {}, context);
}

TensorView channels_last(DType dtype, const Dims& shape) {
  const Dims strides = row_major_strides({shape[0], shape[2], shape[3], shape[1]});
  TensorView view = dense(dtype, shape);
  view.strides = {strides[0], strides[3], strides[1], strides[2]};
  return view;
}

void call_conv(const SampleCall& call, DType dtype, const Context& context) {
  const auto [batch, channels, size, filters, taps, stride] = sizes_of<6>(call);
  const Dims x{batch, channels, size, size}, w{filters, channels, taps, taps};
  const Conv2dOptions options{
      .stride = {stride, stride}, .padding = {taps / 2, taps / 2}, .activation = parse_activation(call.activation)};
  conv2d(channels_last(dtype, x), channels_last(dtype, w), channels_last(dtype, conv2d_shape(x, w, options)), options,
         context);
}

void call_pool(const SampleCall& call, DType dtype, const Context& context) {
  const auto [batch, channels, size, taps, stride] = sizes_of<5>(call);
  const TensorView x = channels_last(dtype, {batch, channels, size, size});
  const Pool2dOptions options{{taps, taps}, {{stride, stride}}, {(taps - 1) / 2, (taps - 1) / 2}};
  if (call.op == "max_pool2d")
    max_pool2d(x, channels_last(dtype, max_pool2d_shape(x.shape, options)), options, context);
  if (call.op == "avg_pool2d")
    avg_pool2d(x, channels_last(dtype, avg_pool2d_shape(x.shape, options)), options, context);
}

void call_adaptive_pool(const SampleCall& call, DType dtype, const Context& context) {
  const auto [batch, channels, size, parts] = sizes_of<4>(call);
  adaptive_avg_pool2d(channels_last(dtype, {batch, channels, size, size}),
                      channels_last(dtype, {batch, channels, parts, parts}), context);
}

void call_batch_norm(const SampleCall& call, DType dtype, const Context& context) {
  const auto [batch, channels, size] = sizes_of<3>(call);
  const TensorView x = channels_last(dtype, {batch, channels, size, size}), any = dense(dtype, {channels});
  batch_norm(x, any, any, x, {.w = any, .bias = any, .activation = parse_activation(call.activation)}, context);
}

void call_gated(const SampleCall& call, DType dtype, const Context& context) {
  const TensorView any = dense(dtype, Dims(call.sizes));
  const GatedActivationOptions options =
      call.activation == "none" ? GatedActivationOptions{} : GatedActivationOptions{parse_activation(call.activation)};
  if (call.op == "gated_activation") return gated_activation(any, any, any, options, context);
  gated_activation_backward(any, any, {any, any, any}, options, context);
}

void call_rotary(const SampleCall& call, DType dtype, const Context& context) {
  const TensorView x = dense(dtype, Dims(call.sizes)), angles = dense(dtype, {call.sizes[2], call.sizes[3] / 2});
  rotary(x, angles, angles, x, {}, context);
}

void call_embedding(const SampleCall& call, DType dtype, const Context& context) {
  const auto [tokens, rows, dim] = sizes_of<3>(call);
  const TensorView table = dense(dtype, {rows, dim}), ids = dense(DType::int64, {tokens});
  if (call.op == "embedding") return embedding(table, ids, dense(dtype, {tokens, dim}), {}, context);
  embedding_backward(ids, dense(dtype, {tokens, dim}), table, {}, context);
}

void call_routing(const SampleCall& call, DType dtype, const Context& context) {
  const auto [tokens, k, experts, capacity, dim] = sizes_of<5>(call);
  const TensorView x = dense(dtype, {tokens, dim}), batch = dense(dtype, {experts, capacity, dim});
  const TensorView slots = dense(DType::int32, {tokens, k});
  if (call.op == "route_to_experts") return route_to_experts(x, slots, batch, slots, context);
  combine_from_experts(batch, slots, dense(DType::float32, {tokens, k}), x, context);
}

void call_scrub(const SampleCall& call, DType dtype, const Context& context) {
  const TensorView pages = dense(dtype, Dims(call.sizes));
  scrub_pages(pages, pages, dense(DType::int32, {call.sizes[0]}), context);
}

struct Sample {
  std::string_view op, sizes;
  void (*call)(const SampleCall&, DType, const Context&);
  std::string_view options = {};  // those that `call` reads
  DType usual = DType::bfloat16;
};

constexpr auto samples = std::to_array<Sample>({
    {"matmul", "M N K", call_matmul, "layout tf32"},
    {"linear", "M N K", call_linear, "activation tf32"},
    {"scaled_matmul", "M N K", call_scaled, "layout", DType::float8_e4m3fn},
    {"grouped_matmul", "M N K GROUPS", call_grouped, "layout"},
    {"quantize", "M K", call_quantize},
    {"attention", "B H S D", call_attention, "causal"},
    {"attention_backward", "B H S D", call_backward, "causal"},
    {"varlen_attention", "SEQUENCES H TOKENS D", call_varlen, "causal"},
    {"varlen_attention_backward", "SEQUENCES H TOKENS D", call_varlen, "causal"},
    {"paged_attention", "REQUESTS H KV_HEADS PAGE PAGES_EACH D", call_paged},
    {"append_to_pages", "REQUESTS KV_HEADS PAGE PAGES_EACH D", call_append},
    {"rms_norm", "ROWS COLUMNS", call_rowwise},
    {"rms_norm_backward", "ROWS COLUMNS", call_rowwise},
    {"layer_norm", "ROWS COLUMNS", call_rowwise},
    {"layer_norm_backward", "ROWS COLUMNS", call_rowwise},
    {"softmax", "ROWS COLUMNS", call_rowwise},
    {"softmax_backward", "ROWS COLUMNS", call_rowwise},
    {"conv2d", "N C SIZE FILTERS KERNEL STRIDE", call_conv, "activation"},
    {"max_pool2d", "N C SIZE KERNEL STRIDE", call_pool},
    {"avg_pool2d", "N C SIZE KERNEL STRIDE", call_pool},
    {"adaptive_avg_pool2d", "N C SIZE OUTPUT_SIZE", call_adaptive_pool},
    {"batch_norm", "N C SIZE", call_batch_norm, "activation"},
    {"gated_activation", "ROWS COLUMNS", call_gated, "activation"},
    {"gated_activation_backward", "ROWS COLUMNS", call_gated, "activation"},
    {"rotary", "B H S D", call_rotary},
    {"embedding", "TOKENS ROWS D", call_embedding},
    {"embedding_backward", "TOKENS ROWS D", call_embedding},
    {"route_to_experts", "TOKENS K EXPERTS CAPACITY D", call_routing},
    {"combine_from_experts", "TOKENS K EXPERTS CAPACITY D", call_routing},
    {"scrub_pages", "PAGES PAGE KV_HEADS D", call_scrub},
});

}  // namespace

std::vector<std::string> op_names() {
  std::vector<std::string> names(samples.size());
  std::ranges::transform(samples, names.begin(), &Sample::op);
  return names;
}

std::string detail::sample_usage() {
  std::string usage;
  for (const Sample& sample : samples) usage += text("{}{} {}", usage.empty() ? "" : ", ", sample.op, sample.sizes);
  return usage;
}

bool detail::plan_sample(const SampleCall& call, const Context& context) {
  const std::string_view op = call.op == "gemm" ? "matmul" : std::string_view(call.op);
  const auto* sample = std::ranges::find(samples, op, &Sample::op);
  if (sample == samples.end()) return false;
  if (!context.dry_run) fail<InvalidArgument>("{}: a sample call has no memory; set the context's dry_run", call.op);
  if (std::ssize(call.sizes) != 1 + std::ranges::count(sample->sizes, ' ')) {
    fail<InvalidArgument>("{} has {} sizes; give {}", call.op, call.sizes.size(), sample->sizes);
  }
  if (call.layout.size() != 2 || call.layout.find_first_not_of("nt") != std::string::npos) {
    fail<InvalidArgument>("layout is '{}'; use nn, nt, tn or tt", call.layout);
  }
  const auto check_option = [&](std::string_view name, bool given) {
    if (!given || sample->options.find(name) != std::string_view::npos) return;
    fail<InvalidArgument>("{} has no option {}; leave it out", call.op, name);
  };
  check_option("layout", call.layout != SampleCall{}.layout);
  check_option("activation", call.activation != SampleCall{}.activation);
  check_option("causal", call.causal);
  check_option("tf32", call.tf32);
  sample->call(call, call.dtype.empty() ? sample->usual : parse_dtype(call.dtype), context);
  return true;
}

}  // namespace stile
