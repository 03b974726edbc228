// A thread's part of one row: where it lies in each tensor, and the values that it holds between reading and writing.
#pragma once

#include "stile/device/copy_global.hpp"
#include "stile/device/ptx/streaming.hpp"
#include "stile/kernels/rowwise/config.hpp"

namespace stile::rowwise_parts {

STILE_HD constexpr ThreadValueLayout tile_holders(const RowwiseConfig& config) {
  const int rows = config.rows, along = config.row_threads;
  return tiled_copy(config.across ? column_major(rows, along) : row_major(rows, along), row_major(1, config.vector),
                    rows, config.columns());
}

// The block's tile, a thread's row of it, and the slice of that row in which each thread has one vector.
template <RowwiseConfig config>
constexpr ThreadValueLayout tile = tile_holders(config);
template <RowwiseConfig config>
constexpr ThreadValueLayout line = per_column(tile<config>);
template <RowwiseConfig config>
constexpr ThreadValueLayout slice = corner(line<config>, 1, config.row_threads* config.vector);

STILE_HD constexpr Promise promise_of(const RowwiseConfig& config, int slot) {
  const RowForm form = config.forms[slot];
  return form == RowForm::strided ? Promise{} : contiguous(Major::row, form == RowForm::vectors ? config.vector : 1);
}

// Where a thread's row, and its block's piece of that row, start.
template <RowwiseConfig config>
struct Place {
  const RowwiseArguments* arguments;
  i64 row, column;

  // Of the piece. A row past the last has none.
  STILE_DEVICE int columns() const {
    return has_row() ? static_cast<int>(min(arguments->columns - column, i64{config.columns()})) : 0;
  }
  STILE_DEVICE bool has_row() const { return row < arguments->rows; }

  template <int Slot>
  STILE_DEVICE auto in() const {
    using T = Element<config.dtypes[Slot]>;
    constexpr Promise promise = promise_of(config, Slot);
    const RowwiseArguments::Tensor& tensor = arguments->tensors[Slot];
    GlobalTensor<T, 2, promise> piece{static_cast<T*>(tensor.data), {1, columns()}, {0, tensor.column_stride}};
    piece.data += column * piece.column_stride();
    u64 rest = row;
#pragma unroll
    for (int axis = 0; axis < (Slot < row_slot::weight ? config.axes : 0); ++axis) {
      const bool is_last = axis == config.axes - 1;
      piece.data += static_cast<i64>(is_last ? rest : rest % arguments->extents[axis]) * tensor.strides[axis];
      if (!is_last) rest /= arguments->extents[axis];
    }
    return piece;
  }
};

// One tensor's values in the layout P, from `column` on. A tensor that the call lacks has values that the compiler can
// drop from a product or a sum. Past the row's end they are 0, or -inf where they are to be exponents.
template <RowwiseConfig config, int Slot, ThreadValueLayout P>
STILE_DEVICE auto load(const Place<config>& place, int column = 0) {
  RegisterTile<Element<config.held_as(Slot)>, P> values{};
  if constexpr (!config.has(Slot)) {
    fill(values, Slot == row_slot::weight ? 1 : -0.0F);
  } else {
    using T = Element<config.dtypes[Slot]>;
    constexpr int vector = detail::global_vector<T>(P, promise_of(config, Slot)), bytes = vector * sizeof(T);
    constexpr bool exponents = config.op == RowOp::softmax && !config.backward;
    constexpr u32 minus_infinity = is_same<T, float> ? 0xFF800000 : is_same<T, bf16> ? 0xFF80 : 0xFC00;
    const T padding = from_bits<T>(exponents ? minus_infinity : 0);
    if constexpr (vector > 1) fill(values, padding);
    const auto from = place.template in<Slot>().from(0, column);
    detail::for_each_vector<P, vector>(from, [&](int value, const T* pointer, bool inside) {
      if constexpr (vector == 1) {
        values.set(value, to_float(inside ? *pointer : padding));
      } else if constexpr (Slot < row_slot::weight && bytes >= 8) {
        if (inside) ptx::load_once<bytes>(values.words + value / values.per_word, pointer);
      } else {
        if (inside) detail::load_vector<vector>(values, value, pointer);
      }
    });
  }
  return values;
}

// All that an operation may use at one column.
struct Terms {
  float x, addend, grad, weight, bias;
  bool inside;
};

template <RowwiseConfig config>
class Row {
 public:
  static constexpr bool adds_to_x = config.has(row_slot::sum);
  static constexpr int slices = config.values / config.vector, span = slice<config>.columns;

  STILE_DEVICE explicit Row(const Place<config>& place)
      : place_(place),
        x_(load_x(place)),
        addend_(load<config, row_slot::addend, line<config>>(place)),
        grad_(load<config, row_slot::grad, line<config>>(place)) {}

  STILE_DEVICE const Place<config>& place() const { return place_; }

  // How many of this thread's columns are inside the row.
  STILE_DEVICE float count() const {
    return static_cast<float>(max(place_.columns() - x_.column(0) + span - 1, 0) / span * config.vector);
  }

  STILE_DEVICE float sum_of_first(int values) const {
    float sum = 0;
#pragma unroll
    for (int value = 0; value < min(values, config.values); ++value) sum += to_float(x_[value]);
    return sum;
  }

  // Calls visit(value, terms) for each of this thread's columns.
  template <class Visit>
  STILE_DEVICE void for_each(Visit visit) const {
#pragma unroll
    for (int i = 0; i < slices; ++i) visit_slice(i, weights(i), visit);
  }

  // Writes function(value, terms), and the sum if there is one.
  template <class Function>
  STILE_DEVICE void store(Function function) const {
    if constexpr (config.stores_whole()) {
      store_whole(function);
    } else {
      store_by_slices(function);
    }
  }

 private:
  static constexpr DType x_dtype = adds_to_x ? DType{config.dtypes[row_slot::sum]} : config.held_as(row_slot::x);
  using X = RegisterTile<Element<x_dtype>, line<config>>;

  // Single elements are stored from one address. An address for each slice would take more registers than the values.
  template <class Function>
  STILE_DEVICE void store_whole(Function function) const {
    RegisterTile<float, line<config>> results{};
    for_each([&](int value, const Terms& terms) { results.set(value, function(value, terms)); });
    copy(convert<Element<config.dtypes[row_slot::out]>>(results), place_.template in<row_slot::out>());
  }

  // No load can pass a store, so weights are loaded well ahead.
  template <class Function>
  STILE_DEVICE void store_by_slices(Function function) const {
    constexpr int ahead = config.has(row_slot::bias) || config.backward ? 2 : 4;
    Weights loaded[slices];
#pragma unroll
    for (int i = 0; i < min(ahead, slices); ++i) loaded[i] = weights(i);
    if constexpr (adds_to_x) copy(x_, place_.template in<row_slot::sum>());
    const auto out = place_.template in<row_slot::out>();
#pragma unroll
    for (int i = 0; i < slices; ++i) {
      RegisterTile<float, slice<config>> results{};
      visit_slice(i, loaded[i],
                  [&](int value, const Terms& terms) { results.set(value % config.vector, function(value, terms)); });
      if (i + ahead < slices) loaded[i + ahead] = weights(i + ahead);
      copy(convert<Element<config.dtypes[row_slot::out]>>(results), out.from(0, i * span));
    }
  }

  struct Weights {
    RegisterTile<Element<config.held_as(row_slot::weight)>, slice<config>> weight;
    RegisterTile<Element<config.held_as(row_slot::bias)>, slice<config>> bias;
  };

  // They come from L1 as they are needed, so they take few registers, and a visitor that ignores them loads none.
  STILE_DEVICE Weights weights(int index) const {
    return {load<config, row_slot::weight, slice<config>>(place_, index * span),
            load<config, row_slot::bias, slice<config>>(place_, index * span)};
  }

  template <class Visit>
  STILE_DEVICE void visit_slice(int index, const Weights& weights, Visit visit) const {
    forget_widening(x_, index);
    forget_widening(grad_, index);
    const bool inside = index * span + x_.column(0) < place_.columns();
#pragma unroll
    for (int i = 0; i < config.vector; ++i) {
      const int value = index * config.vector + i;
      visit(value, Terms{to_float(x_[value]), to_float(addend_[value]), to_float(grad_[value]),
                         to_float(weights.weight[i]), to_float(weights.bias[i]), inside});
    }
  }

  // Otherwise ptxas keeps the floats from one use to the next, in twice the registers, and half as many rows are in
  // flight.
  template <class Tile>
  static STILE_DEVICE void forget_widening(Tile& tile, int index) {
    constexpr int words = Tile::per_word > 1 ? Tile::word_count / slices : 0;
#pragma unroll
    for (int i = 0; i < words; ++i) ptx::disguise(tile.words[index * words + i]);
  }

  // The sum is rounded before it is used, so that the backward pass can work from the stored one.
  static STILE_DEVICE X load_x(const Place<config>& place) {
    const auto x = load<config, row_slot::x, line<config>>(place);
    if constexpr (adds_to_x) {
      const auto sum = map([](auto first, auto second) { return to_float(first) + to_float(second); }, x,
                           load<config, row_slot::residual, line<config>>(place));
      return convert<Element<x_dtype>>(sum);
    } else {
      return x;
    }
  }

  Place<config> place_;
  mutable X x_;
  RegisterTile<Element<config.held_as(row_slot::addend)>, line<config>> addend_;
  mutable RegisterTile<Element<config.held_as(row_slot::grad)>, line<config>> grad_;
};

// When rows are few, the weights' trip from memory would otherwise follow that of x.
template <RowwiseConfig config, int Slot>
STILE_DEVICE void prefetch_weights(const Place<config>& place) {
  if constexpr (config.forms[Slot] == RowForm::vectors) {
    const auto weights = place.template in<Slot>();
    const int first = RegisterTile<float, line<config>>::column(0);
#pragma unroll 1
    for (int column = first; column < weights.columns(); column += Row<config>::span) {
      ptx::prefetch_line(&weights(0, column));
    }
  }
}

}  // namespace stile::rowwise_parts
