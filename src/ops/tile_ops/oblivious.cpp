// The oblivious lookup, and expert routing, which is two such lookups.
#include "ops/tile_ops/oblivious.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "ops/shapes.hpp"
#include "ops/tile_ops/shipped.hpp"
#include "ops/tile_ops/tile_op.hpp"
#include "ops/tile_ops/walk.hpp"
#include "stile/error.hpp"
#include "stile/lookup.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using namespace ops;

constexpr int programs_per_sm = 8, least_part_rows = 64;

// Whether its rows are contiguous, and made of aligned groups of `count` elements.
bool has_groups_of(const TensorView& view, int count) {
  const int last = view.rank() - 1;
  const auto is_whole = [&](std::int64_t elements) { return elements % count == 0; };
  return view.strides[last] == 1 && is_whole(view.shape[last]) &&
         std::ranges::all_of(all_but_last(view.strides), is_whole) &&
         is_whole(reinterpret_cast<std::intptr_t>(view.data) / size_of(view.dtype));
}

TensorView as_words(TensorView view) {
  const int last = view.rank() - 1;
  for (int axis = 0; axis < last; ++axis) view.strides[axis] /= 2;
  view.shape[last] /= 2;
  view.dtype = DType::uint32;
  return view;
}

// out[a, b, c, :] is the row that ids[a, b, c] names, counting through the first two of the table's three axes.
class Lookup {
 public:
  Lookup(const Call& call, const TensorView& table, const TensorView& ids, const TensorView& out)
      : call_(call), ids_(ids) {
    table_ = as_bits(table), out_ = as_bits(out);
    const auto both_have = [&](int count) {
      return !call.general() && has_groups_of(table_, count) && has_groups_of(out_, count);
    };
    // A select costs the same for 32 bits as for 16.
    if (table_.dtype == DType::uint16 && both_have(2)) table_ = as_words(table_), out_ = as_words(out_);
    // The more ids a tile has, the less often the table is read. Without vectors their addresses would spill.
    grid_ = grid_for(call, out_, both_have(16) && size_of(out_.dtype) <= 4 ? 8192 : 2048, 256);
    if (call.general() || ids.elements() >= grid_.rows) return;
    grid_.rows = static_cast<int>(std::bit_ceil<std::uint64_t>(ids.elements()));
  }

  void run_whole() const { pick(with_axis(out_, 3)); }

  // Too few ids to fill the card are looked up in each part of the table side by side.
  void run_in_parts(Call& call) const {
    const std::int64_t most = std::max<std::int64_t>(table_.shape[1] / least_part_rows, 1);
    const std::int64_t count =
        std::clamp<std::int64_t>(std::int64_t{programs_per_sm} * call.card().sm_count / grid_.programs, 1, most);
    if (count == 1 && !call.general()) return run_whole();
    const Dims shape{out_.shape[0], out_.shape[1], out_.shape[2], count, out_.shape[3]};
    const auto [memory] = call.workspace<1>({static_cast<std::size_t>(count * out_.elements() * size_of(out_.dtype))});
    const TensorView parts = dense_view(memory, out_.dtype, shape);
    pick(parts);
    launch_shipped(call, "stile_merge_parts", grid_for(call, out_, 512), {out_, parts});
  }

 private:
  void pick(const TensorView& parts) const {
    TileGrid grid = grid_;
    grid.layers = parts.shape[3];
    launch_shipped(call_, "stile_pick_rows", grid, {parts, ids_, table_, ceil_div(table_.shape[1], grid.layers)});
  }

  const Call& call_;
  TensorView ids_, table_, out_;
  TileGrid grid_{};
};

std::int64_t count_slots(std::string_view op, const Dims& batch, const Dims& choices) {
  constexpr double most = std::numeric_limits<int>::max();
  const auto product = [](const Dims& dims) { return static_cast<double>(dims[0]) * static_cast<double>(dims[1]); };
  if (product(batch) <= most && product(choices) <= most) return batch[0] * batch[1];
  fail<InvalidArgument>("{}: batch has shape {} and slots {}; each can have fewer than 2^31 rows, so split the call",
                        op, to_string(batch), to_string(choices));
}

// For the kernels that compare each of `count` things with every choice.
TileGrid comparing(std::int64_t count) { return {8, 128, ceil_div(count, 8)}; }

}  // namespace

void ops::look_up_obliviously(Call& call, const TensorView& table, const TensorView& ids, const TensorView& out) {
  Lookup(call, with_axis(table, 0), ids, out).run_in_parts(call);
}

void route_to_experts(const TensorView& x, const TensorView& choices, const TensorView& batch, const TensorView& slots,
                      const Context& context) {
  TileOp op("route_to_experts");
  const TensorView &tokens = op.any("x", x), &chosen = op.ids("choices", choices);
  op.require_rank(tokens, 2, 2, "(T, D)");
  op.require_rank(chosen, 2, 2, "(T, K)");
  require_shape("route_to_experts", "choices", choices, {x.shape[0], choices.shape[1]});
  const std::int64_t experts = batch.shape[0], capacity = batch.shape[1];
  const TensorView& rows = op.like(tokens, {experts, capacity, x.shape[1]}, "batch", batch, Operand::output);
  require_shape("route_to_experts", "slots", slots, choices.shape);
  if (slots.dtype != DType::int32) {
    fail<InvalidArgument>("route_to_experts: slots is {}; it must be int32", name_of(slots.dtype));
  }
  const TensorView& places = op.any("slots", slots, Operand::output);
  const std::int64_t count = count_slots("route_to_experts", batch.shape, slots.shape);

  op.run(context, [&](Call& call) {
    launch_shipped(call, "stile_assign_slots", comparing(slots.elements()), {places, chosen, experts, capacity});
    if (rows.elements() == 0) return;
    const auto [owners] = call.workspace<1>({count * sizeof(std::int32_t)});
    launch_shipped(call, "stile_find_owners", comparing(count), {dense_view(owners, DType::int32, {count}), places});
    const TensorView ids = dense_view(owners, DType::int32, {experts, capacity});
    Lookup(call, with_axis(tokens, 0), with_axis(ids, 2), with_axis(rows, 2)).run_whole();
  });
}

void combine_from_experts(const TensorView& batch, const TensorView& slots, const TensorView& weights,
                          const TensorView& out, const Context& context) {
  TileOp op("combine_from_experts");
  const TensorView &rows = op.real("batch", batch), &places = op.ids("slots", slots);
  op.require_rank(rows, 3, 3, "(experts, capacity, D)");
  op.require_rank(places, 2, 2, "(T, K)");
  require_shape("combine_from_experts", "weights", weights, slots.shape);
  const TensorView& factors = op.real("weights", weights);
  const TensorView& result = op.like(rows, {slots.shape[0], batch.shape[2]}, "out", out, Operand::output);
  const std::int64_t count = count_slots("combine_from_experts", batch.shape, slots.shape);

  op.run(context, [&](Call& call) {
    TensorView picked = dense_view(nullptr, batch.dtype, {slots.shape[0], slots.shape[1], batch.shape[2]});
    picked.data = call.workspace<1>({static_cast<std::size_t>(picked.elements() * size_of(batch.dtype))})[0];
    Lookup(call, rows, with_axis(places, 2), with_axis(picked, 2)).run_whole();
    const TensorView sums = with_axis(with_axis(result, 1), 1);
    launch_shipped(call, "stile_weighted_sum", grid_for(call, sums, 2048), {sums, picked, places, factors, count});
  });
}

}  // namespace stile
