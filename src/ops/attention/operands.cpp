#include "ops/attention/operands.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "ops/shapes.hpp"
#include "stile/error.hpp"
#include "support/dtype_kinds.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

constexpr int head_dim_step = 8, widest_head = 256;

// An axis that is missing or has one element repeats.
std::int64_t stride_of(const TensorView& view, int axis) {
  return axis < 0 || axis >= view.strides.rank() || view.shape[axis] == 1 ? 0 : view.strides[axis];
}

}  // namespace

void AttentionOperands::set_fixed(const TensorView& q, const TensorView& k, const TensorView& v) {
  q_order_ = k_order_ = {0, 1, 2, "(batch, heads, tokens, head dimension)"};
  set_inputs({"q", "k", "v"}, q, k, v);
  require_type("k", k, q.dtype);
  if (k.shape[0] != q.shape[0]) {
    fail<InvalidArgument>("{}: q has shape {} and k has shape {}; their batches must be equal", op_, to_string(q.shape),
                          to_string(k.shape));
  }
  problem_.shape.sequences = problem_.q.outer_batches;
}

void AttentionOperands::set_packed(const TensorView& q, const TensorView& k, const TensorView& v,
                                   const TensorView& q_offsets, const TensorView& k_offsets) {
  q_order_ = k_order_ = {-1, 1, 0, "(tokens, heads, head dimension)"};
  set_inputs({"q", "k", "v"}, q, k, v);
  require_type("k", k, q.dtype);
  require_rank("q_offsets", q_offsets, 1, "(sequences + 1,)");
  AttentionShape& shape = problem_.shape;
  shape.sequences = std::max(extent("q_offsets", q_offsets, 0) - 1, 0);
  add_indices("q_offsets", q_offsets, shape.sequences + 1, shape.q_offsets);
  add_indices("k_offsets", k_offsets, shape.sequences + 1, shape.k_offsets);
}

void AttentionOperands::set_paged(std::string_view q_name, const TensorView& q, const PagedCache& cache,
                                  const std::optional<TensorView>& q_offsets, Operand::Role pages_role) {
  // With one token each, requests are sequences of fixed length.
  q_order_ = {q_offsets ? -1 : 0, 1, q_offsets ? 0 : -1, "(tokens, heads, head dimension)"};
  k_order_ = {0, 2, 1, "(pages, page size, heads, head dimension)"};
  set_inputs({q_name, "k_pages", "v_pages"}, q, cache.k_pages, cache.v_pages, pages_role);
  if (!is_fp8(cache.k_pages.dtype) && cache.k_pages.dtype != q.dtype) {
    fail<InvalidArgument>("{}: k_pages is {} and {} is {}; pages must have the same type, or an FP8 one", op_,
                          name_of(cache.k_pages.dtype), q_name, name_of(q.dtype));
  }
  const int page_size = problem_.k.rows;
  if (page_size == 0) {
    fail<InvalidArgument>("{}: k_pages has shape {}; a page must hold at least one token", op_,
                          to_string(cache.k_pages.shape));
  }

  const TensorView& table = cache.page_table;
  require_rank("page_table", table, 2, "(requests, most pages of one request)");
  require_type("page_table", table, DType::int32);
  AttentionShape& shape = problem_.shape;
  shape.sequences = extent("page_table", table, 0);
  const std::int64_t capacity = std::int64_t{page_size} * extent("page_table", table, 1);
  shape.keys = static_cast<int>(std::min<std::int64_t>(capacity, AttentionShape::longest));
  if (!q_offsets && q.shape[0] != shape.sequences) {
    fail<InvalidArgument>("{}: {} has {} tokens and page_table has {} requests; pass one token each, or q_offsets", op_,
                          q_name, q.shape[0], shape.sequences);
  }
  Paging& paging = problem_.paging;
  paging = {{nullptr, stride_of(table, 0), stride_of(table, 1)}, problem_.k.outer_batches, page_size};
  terms_.push_back({"page_table", table, Operand::input, [&paging](void* data) { paging.table.data = data; }});
  add_indices("lengths", cache.lengths, shape.sequences, shape.lengths);
  if (q_offsets) add_indices("q_offsets", *q_offsets, shape.sequences + 1, shape.q_offsets);
  add_scale("k_scale", cache.k_scale, paging.k_scale);
  add_scale("v_scale", cache.v_scale, paging.v_scale);
}

void AttentionOperands::set_inputs(std::array<std::string_view, 3> names, const TensorView& q, const TensorView& k,
                                   const TensorView& v, Operand::Role kv_role) {
  const auto rank_of = [](const Order& order) { return std::max({order.outer, order.head, order.token}) + 2; };
  require_rank(names[0], q, rank_of(q_order_), q_order_.names);
  require_rank(names[1], k, rank_of(k_order_), k_order_.names);
  add_heads(names[0], q, Operand::input, q_order_, problem_.q);
  add_heads(names[1], k, kv_role, k_order_, problem_.k);

  const Heads &queries = problem_.q, &keys = problem_.k;
  const auto refuse = [&](const std::string& reason) {
    fail<InvalidArgument>("{}: {} has shape {} and {} has shape {}; {}", op_, names[0], to_string(q.shape), names[1],
                          to_string(k.shape), reason);
  };
  if (queries.columns != keys.columns) refuse("their head dimensions must be equal");
  if (keys.columns == 0) refuse("the head dimension must not be 0");
  if (!is_half(q.dtype)) {
    problem_.beyond_kernels = text("{} is {}; convert it to bfloat16 or float16", names[0], name_of(q.dtype));
  } else if (keys.columns % head_dim_step != 0 || keys.columns > widest_head) {
    problem_.beyond_kernels =
        text("the head dimension, {}, must be a multiple of {} up to {}", keys.columns, head_dim_step, widest_head);
  }
  add_like_k(names[2], v, kv_role, problem_.v);
  if (kv_role == Operand::output && queries.heads != keys.heads) refuse("their heads must be equal");
  if (keys.heads == 0 || queries.heads % keys.heads != 0) {
    refuse(
        text("the {} heads of {} must be a multiple of the {} of {}", queries.heads, names[0], keys.heads, names[1]));
  }
  if (std::int64_t{queries.rows} * (queries.heads / keys.heads) > AttentionShape::longest) {
    refuse("the queries that share a head must number at most 2^29");
  }
  problem_.shape = {0, queries.heads, keys.heads, keys.columns, queries.rows, keys.rows};
  problem_.shape.heads_per_kv = queries.heads / keys.heads;
}

void AttentionOperands::set_options(const AttentionOptions& options) {
  set_window(options);
  ScoreSteps& steps = problem_.scores;
  const float scale = options.scale.value_or(static_cast<float>(1 / std::sqrt(problem_.shape.head_dim)));
  if (!std::isfinite(scale)) fail<InvalidArgument>("{}: scale is {}; it must be finite", op_, scale);
  steps.set_scale(scale);
  if (options.softcap) {
    if (!std::isnormal(*options.softcap) || *options.softcap < 0) {
      fail<InvalidArgument>("{}: softcap is {}; it must be positive and finite, or left out", op_, *options.softcap);
    }
    constexpr float largest_cap = 0x1p126F;  // kernels would flush a larger one's reciprocal to 0
    steps.add("Softcap", {steps.scalar(std::min(*options.softcap, largest_cap))});
  }
  if (options.mask) {
    const DType dtype = options.mask->dtype;
    if (dtype == DType::int32) fail<InvalidArgument>("{}: mask is int32; pass booleans, or floats to add", op_);
    steps.add(dtype == DType::boolean ? "Keep" : "Add", {add_score_tensor("mask", *options.mask)});
  }
  if (options.score_change) {
    std::vector<std::string> operands;
    for (const auto& operand : options.score_change->operands) {
      const auto* tensor = std::get_if<TensorView>(&operand);
      operands.push_back(tensor ? add_score_tensor("an operand of score_change", *tensor)
                                : steps.scalar(std::get<float>(operand)));
    }
    steps.add_custom(options.score_change->source, operands);
  }
  // Any step makes the kernels scale the scores before they look for the largest.
  if (steps.empty() && (scale < 0 || !std::isnormal(scale))) steps.add("Add", {steps.scalar(0)});
}

void AttentionOperands::set_window(const AttentionOptions& options) {
  const auto [left, right] = options.window;
  if (left < -1 || right < -1) {
    fail<InvalidArgument>("{}: window is ({}, {}); each side must be a count of keys, or -1 for no limit", op_, left,
                          right);
  }
  const auto side = [](std::int64_t keys) {
    return keys < 0 || keys > AttentionShape::longest ? AttentionShape::longest : static_cast<int>(keys);
  };
  problem_.shape.left = side(left);
  problem_.shape.right = options.causal ? 0 : side(right);
}

void AttentionOperands::add_like_q(std::string_view name, const TensorView& view, Operand::Role role, Heads& into) {
  require_shape(op_, name, view, terms_[0].view.shape);
  require_type(name, view, problem_.q.dtype);
  add_heads(name, view, role, q_order_, into);
}

void AttentionOperands::add_like_k(std::string_view name, const TensorView& view, Operand::Role role, Heads& into) {
  require_shape(op_, name, view, terms_[1].view.shape);
  require_type(name, view, problem_.k.dtype);
  add_heads(name, view, role, k_order_, into);
}

void AttentionOperands::add_per_query(std::string_view name, const TensorView& view, Operand::Role role, Heads& into) {
  const Dims& of_q = terms_[0].view.shape;
  require_shape(op_, name, view, Dims(std::span(of_q.begin(), of_q.end() - 1)));
  require_type(name, view, DType::float32);
  add_heads(name, view, role, q_order_, into);
}

void AttentionOperands::add_heads(std::string_view name, const TensorView& view, Operand::Role role, const Order& order,
                                  Heads& into) {
  const int last = std::max({order.outer, order.head, order.token}) + 1;
  into = {{{nullptr, stride_of(view, order.token), stride_of(view, last), stride_of(view, order.head),
            stride_of(view, order.outer)},
           view.dtype,
           extent(name, view, order.token),
           extent(name, view, last)},
          extent(name, view, order.head),
          extent(name, view, order.outer),
          order.outer < 0};
  terms_.push_back({name, view, role, [&into](void* data) { into.data = data; }});
}

void AttentionOperands::add_indices(std::string_view name, const TensorView& view, std::int64_t count,
                                    DeviceIndices& into) {
  require_shape(op_, name, view, {count});
  require_type(name, view, DType::int32);
  into.stride = stride_of(view, 0);
  terms_.push_back({name, view, Operand::input, [&into](void* data) { into.data = static_cast<const int*>(data); }});
}

void AttentionOperands::add_scale(std::string_view name, const std::variant<float, TensorView>& scale,
                                  CacheScale& into) {
  if (const float* value = std::get_if<float>(&scale)) {
    if (!std::isnormal(*value) || *value < 0) {
      fail<InvalidArgument>("{}: {} is {}; it must be positive and finite", op_, name, *value);
    }
    into.value = *value;
    return;
  }
  const auto& view = std::get<TensorView>(scale);
  if (view.elements() != 1) require_shape(op_, name, view, {problem_.shape.kv_heads});
  require_type(name, view, DType::float32);
  into.stride = stride_of(view, 0);
  terms_.push_back({name, view, Operand::input, [&into](void* data) { into.per_head = static_cast<float*>(data); }});
}

std::string AttentionOperands::add_score_tensor(std::string_view name, const TensorView& view) {
  constexpr std::array types{DType::boolean, DType::bfloat16, DType::float16, DType::float32, DType::int32};
  if (std::ranges::find(types, view.dtype) == types.end()) {
    fail<InvalidArgument>("{}: {} is {}; convert it to bool, bfloat16, float16 or float32", op_, name,
                          name_of(view.dtype));
  }
  const AttentionShape& shape = problem_.shape;
  const int first = view.rank() - 4, rows = extent(name, view, first + 2), columns = extent(name, view, first + 3);
  // Only the device knows how long packed and paged sequences are.
  const bool ragged = problem_.k.packed || problem_.paged();
  const Dims scores{shape.sequences, shape.heads, ragged ? std::max(rows, 1) : shape.queries,
                    ragged ? std::max(columns, 1) : shape.keys};
  if (broadcast(view.shape, scores) != scores) {
    fail<InvalidArgument>("{}: {} has shape {}; it must broadcast to (sequences, heads, queries, keys), here {}", op_,
                          name, to_string(view.shape), to_string(scores));
  }
  if (view.elements() == 0) return problem_.scores.scalar(0);
  const ScoreTensor tensor{{nullptr, stride_of(view, first + 2), stride_of(view, first + 3), stride_of(view, first + 1),
                            stride_of(view, first)},
                           rows - 1,
                           columns - 1};
  std::string operand = problem_.scores.tensor(tensor, view.dtype);
  ScoreTensor& into = problem_.scores.last_tensor();
  terms_.push_back({name, view, Operand::input, [&into](void* data) { into.data = data; }});
  return operand;
}

Call AttentionOperands::start(const Context& context) {
  std::vector<Operand> operands;
  operands.reserve(terms_.size());
  for (Term& term : terms_) operands.push_back({term.name, &term.view, term.role});
  Call call(op_, operands, context);
  for (const Term& term : terms_) term.place(term.view.data);
  return call;
}

Options AttentionOperands::listed(const AttentionOptions* options) const {
  Options list;
  const Paging& paging = problem_.paging;
  const auto is_tensor = [&](std::string_view name) { return std::ranges::count(terms_, name, &Term::name) != 0; };
  if (problem_.paged() && !is_tensor("k_scale")) list.push_back({"k_scale", paging.k_scale.value});
  if (problem_.paged() && !is_tensor("v_scale")) list.push_back({"v_scale", paging.v_scale.value});
  if (!options) return list;
  const auto [left, right] = options->window;
  list.push_back({"causal", options->causal});
  list.push_back({"scale", problem_.scores.arguments().scale});
  if (left != -1 || right != -1) list.push_back({"window", Dims{left, right}});
  if (options->softcap) list.push_back({"softcap", *options->softcap});
  if (options->score_change) list.push_back({"score_change", options->score_change->source});
  return list;
}

double AttentionOperands::forward_flops() const {
  const AttentionShape& shape = problem_.shape;
  if (problem_.k.packed || problem_.paged()) return 0;
  const double queries = shape.queries, keys = shape.keys;
  // The pairs in which the key lies at most `reach` after the query's own.
  const auto pairs_within = [&](double reach) {
    const auto triangle = [](double side) { return side > 0 ? side * (side + 1) / 2 : 0; };
    reach = std::min(reach, queries);
    return triangle(keys + reach) - triangle(keys + reach - queries) - triangle(reach);
  };
  const double pairs = pairs_within(shape.right) - pairs_within(-1.0 - shape.left);
  return 4 * pairs * shape.head_dim * shape.heads * shape.sequences;
}

void AttentionOperands::require_type(std::string_view name, const TensorView& view, DType wanted) const {
  if (view.dtype == wanted) return;
  if (wanted == problem_.q.dtype && !is_half(wanted)) fail<InvalidArgument>("{}: {}", op_, problem_.beyond_kernels);
  fail<InvalidArgument>("{}: {} is {}; it must be {}", op_, name, name_of(view.dtype), name_of(wanted));
}

void AttentionOperands::require_rank(std::string_view name, const TensorView& view, int rank,
                                     std::string_view axes) const {
  if (view.rank() == rank) return;
  fail<InvalidArgument>("{}: {} has shape {}; it must be {}", op_, name, to_string(view.shape), axes);
}

int AttentionOperands::extent(std::string_view name, const TensorView& view, int axis) const {
  if (axis < 0 || axis >= view.rank()) return 1;
  if (view.shape[axis] > AttentionShape::longest) {
    fail<InvalidArgument>("{}: {} has shape {}; no axis may be longer than 2^29", op_, name, to_string(view.shape));
  }
  return static_cast<int>(view.shape[axis]);
}

}  // namespace stile::ops
