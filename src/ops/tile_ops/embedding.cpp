// The ops whose addresses come from ids.
#include <algorithm>
#include <limits>
#include <utility>

#include "ops/shapes.hpp"
#include "ops/tile_ops/oblivious.hpp"
#include "ops/tile_ops/shipped.hpp"
#include "ops/tile_ops/tile_op.hpp"
#include "ops/tile_ops/walk.hpp"
#include "stile/error.hpp"
#include "stile/lookup.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using namespace ops;

constexpr std::int64_t most_layers = 65535;  // of a grid

TileGrid one_each(std::int64_t count) { return {1, 128, ceil_div(count, 128)}; }

// With axes of 1 after the first `leading`, to make three.
TensorView with_three_axes(TensorView view, int leading) {
  for (; leading < 3; ++leading) view = with_axis(view, leading);
  return view;
}

// Sorts the tokens by id, so that each row of the table is summed by one program, in an order that never changes.
void sum_by_id(Call& call, const TensorView& ids, const TensorView& grad_out, const TensorView& grad_table,
               std::int64_t padding_id) {
  const std::int64_t tokens = ids.elements(), rows = grad_table.shape[0];
  const std::size_t key_bytes = tokens * sizeof(std::uint64_t);
  const auto memory = call.workspace<3>({key_bytes, key_bytes, (rows + 1) * sizeof(std::uint32_t)});
  TensorView keys = dense_view(memory[0], DType::uint64, {tokens}), spare = keys;
  spare.data = memory[1];
  const TensorView starts = with_three_axes(dense_view(memory[2], DType::uint32, {rows + 1}), 1);

  launch_shipped(call, "stile_make_keys", one_each(tokens), {keys, with_three_axes(ids, ids.rank()), rows, padding_id});
  std::int64_t length = 1;
  do {
    launch_shipped(call, "stile_merge_keys", one_each(tokens), {spare, keys, length});
    std::swap(keys, spare);
  } while ((length *= 2) < tokens);
  launch_shipped(call, "stile_find_starts", one_each(rows + 1), {starts, keys, length});
  const TensorView sums = with_three_axes(grad_table, 1);
  launch_shipped(call, "stile_sum_rows", grid_for(call, sums, 4096),
                 {sums, with_three_axes(grad_out, ids.rank()), starts, keys});
}

}  // namespace

Dims embedding_shape(const Dims& table, const Dims& ids) {
  if (table.rank() != 2 || ids.rank() == Dims::max_rank) {
    fail<InvalidArgument>("embedding: table has shape {} and ids {}; they must be (rows, D) and have at most 7 axes",
                          to_string(table), to_string(ids));
  }
  Dims shape = ids;
  shape.push_back(table[1]);
  return shape;
}

void embedding(const TensorView& table, const TensorView& ids, const TensorView& out, const EmbeddingOptions& options,
               const Context& context) {
  TileOp op("embedding");
  const TensorView &rows = op.any("table", table), &wanted = op.ids("ids", ids);
  const TensorView& result = op.like(rows, embedding_shape(table.shape, ids.shape), "out", out, Operand::output);
  const auto work = [&](Call& call) {
    walk_rows({as_bits(result), wanted}, ids.rank(), [&](const Views& each) {
      if (options.oblivious) return look_up_obliviously(call, rows, each[1], each[0]);
      launch_shipped(call, "stile_embedding", grid_for(call, each[0], 2048), {each[0], each[1], as_bits(rows)});
    });
  };
  op.run(context, work, [&] { return Options{{"oblivious", options.oblivious}}; });
}

void embedding_backward(const TensorView& ids, const TensorView& grad_out, const TensorView& grad_table,
                        const EmbeddingBackwardOptions& options, const Context& context) {
  TileOp op("embedding_backward");
  const TensorView &wanted = op.ids("ids", ids), &sums = op.real("grad_table", grad_table, Operand::output);
  op.require_rank(wanted, 0, 3, "of at most three axes, so reshape it");
  op.require_rank(sums, 2, 2, "(rows, D)");
  const TensorView& grads = op.like(sums, embedding_shape(grad_table.shape, ids.shape), "grad_out", grad_out);
  const std::int64_t rows = grad_table.shape[0];
  if (std::max(ids.elements(), rows) > std::numeric_limits<int>::max()) {
    fail<InvalidArgument>(
        "embedding_backward: there are {} ids and {} rows; each must be under 2^31, so split the call", ids.elements(),
        rows);
  }
  if (options.padding_id && (*options.padding_id < 0 || *options.padding_id >= rows)) {
    fail<InvalidArgument>("embedding_backward: padding_id is {}; it must be from 0 to {}", *options.padding_id,
                          rows - 1);
  }
  op.run(
      context, [&](Call& call) { sum_by_id(call, wanted, grads, sums, options.padding_id.value_or(-1)); },
      [&] {
        return options.padding_id ? Options{{"padding_id", *options.padding_id}} : Options{};
      });
}

void scrub_pages(const TensorView& k_pages, const TensorView& v_pages, const TensorView& page_ids,
                 const Context& context) {
  TileOp op("scrub_pages");
  const std::array caches{&op.any("k_pages", k_pages, Operand::output), &op.any("v_pages", v_pages, Operand::output)};
  const TensorView& ids = op.ids("page_ids", page_ids);
  for (const TensorView* pages : caches) op.require_rank(*pages, 4, 4, "(P, page, H, D)");
  op.require_rank(ids, 1, 1, "of one axis");
  op.run(context, [&](Call& call) {
    for (const TensorView* pages : caches) {
      if (pages->elements() == 0) continue;
      walk_elements({permuted(as_bits(*pages), {1, 2, 3, 0})}, 3, [&](const Views& each) {
        TileGrid grid = grid_for(call, each[0], 4096);
        grid.layers = std::min(ids.shape[0], most_layers);
        launch_shipped(call, "stile_zero_pages", grid, {each[0], ids});
      });
    }
  });
}

}  // namespace stile
