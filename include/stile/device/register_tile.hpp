// Tiles held in registers, spread over a group of threads by a thread-value layout.
#pragma once

#include "stile/device/ptx/math.hpp"
#include "stile/layout/coordinates.hpp"
#include "stile/layout/eval.hpp"

namespace stile {

// Value indices must be constants once loops are unrolled, or the tile moves to local memory.
template <class Scalar, ThreadValueLayout Holders>
struct RegisterTile {
  static_assert(sizeof(Scalar) <= 4, "a register holds 32 bits");

  using Value = Scalar;
  static constexpr int rows = Holders.rows, columns = Holders.columns, threads = Holders.threads(),
                       values = Holders.values();
  static constexpr int per_word = 4 / sizeof(Scalar), word_count = (values + per_word - 1) / per_word;

  u32 words[word_count];

  // This thread's number in the layout. The group starts at a multiple of its size.
  static STILE_DEVICE u32 thread() { return threadIdx.x % threads; }

  // Where one of this thread's values lies in the tile.
  static STILE_DEVICE int row(int value) { return eval<rows_of(Holders)>(thread(), value); }
  static STILE_DEVICE int column(int value) { return eval<columns_of(Holders)>(thread(), value); }

  STILE_DEVICE Scalar operator[](int value) const { return from_bits<Scalar>(words[value / per_word] >> shift(value)); }

  STILE_DEVICE void set(int value, Scalar element) {
    u32& word = words[value / per_word];
    if constexpr (per_word == 1) {
      word = bits_of(element);
    } else {
      word = (word & ~(~0U >> (32 - 32 / per_word) << shift(value))) | bits_of(element) << shift(value);
    }
  }

 private:
  static STILE_DEVICE int shift(int value) { return value % per_word * (32 / per_word); }
};

template <class Scalar, ThreadValueLayout Holders>
STILE_DEVICE void fill(RegisterTile<Scalar, Holders>& tile, typename detail::Identity<Scalar>::Type element) {
#pragma unroll
  for (int value = 0; value < tile.values; ++value) tile.set(value, element);
}

namespace detail {

// Which of a thread's values in Whole is its `value` in Part, when Part starts at (row, column).
template <ThreadValueLayout Whole, ThreadValueLayout Part>
STILE_DEVICE int value_in(int value, int row, int column) {
  constexpr int row_step = Whole.rows == 1 ? 0 : 1, column_step = Whole.columns == 1 ? 0 : Whole.rows;
  constexpr Layout places = strided(Part, row_step, column_step);
  static_assert(coalesce(places.mode(0)) == coalesce(Whole.layout.mode(0)),
                "the layouts give these elements to different threads; copy the tile through shared memory");
  const u32 place = eval<places.mode(1)>(value) + row * row_step + column * column_step;
  return eval<left_inverse(Whole.layout.mode(1))>(place);
}

}  // namespace detail

// The part of a tile that starts at (row, column), in another layout over the same threads. No data moves between
// threads. A tile of one row or one column repeats along that axis.
template <ThreadValueLayout To, class Scalar, ThreadValueLayout From>
STILE_DEVICE auto gather(const RegisterTile<Scalar, From>& tile, int row = 0, int column = 0) {
  if constexpr (To == From) {
    return tile;
  } else {
    RegisterTile<Scalar, To> part{};
#pragma unroll
    for (int value = 0; value < part.values; ++value)
      part.set(value, tile[detail::value_in<From, To>(value, row, column)]);
    return part;
  }
}

// Tile (i, j) of a grid of Rows x Columns tiles.
template <int Rows, int Columns, class Scalar, ThreadValueLayout Holders>
STILE_DEVICE auto local_tile(const RegisterTile<Scalar, Holders>& tile, int i, int j) {
  return gather<corner(Holders, Rows, Columns)>(tile, i * Rows, j * Columns);
}

// The reverse: overwrites tile (i, j) with `part`.
template <class Scalar, ThreadValueLayout Holders, ThreadValueLayout Part>
STILE_DEVICE void set_tile(RegisterTile<Scalar, Holders>& tile, int i, int j, const RegisterTile<Scalar, Part>& part) {
  static_assert(Part == corner(Holders, Part.rows, Part.columns),
                "the part must have the layout that local_tile gives");
#pragma unroll
  for (int value = 0; value < part.values; ++value) {
    tile.set(detail::value_in<Holders, Part>(value, i * part.rows, j * part.columns), part[value]);
  }
}

namespace detail {

template <ThreadValueLayout Holders, class Function, class... Ts>
STILE_DEVICE auto map_alike(Function function, const RegisterTile<Ts, Holders>&... tiles) {
  RegisterTile<decltype(function(tiles[0]...)), Holders> result{};
#pragma unroll
  for (int value = 0; value < result.values; ++value) result.set(value, function(tiles[value]...));
  return result;
}

}  // namespace detail

// Applies a function element by element. Later tiles may be single rows or columns, which repeat.
template <class Function, class Scalar, ThreadValueLayout Holders, class... Others>
STILE_DEVICE auto map(Function function, const RegisterTile<Scalar, Holders>& tile, const Others&... others) {
  return detail::map_alike<Holders>(function, tile, gather<Holders>(others)...);
}

// Rounds to nearest, two values to an instruction where the hardware can.
template <class To, class From, ThreadValueLayout Holders>
STILE_DEVICE auto convert(const RegisterTile<From, Holders>& tile) {
  using Result = RegisterTile<To, Holders>;
  if constexpr (is_same<To, From>) {
    return tile;
  } else if constexpr (requires { To::bits; } && Result::values % 2 == 0) {
    Result result{};
#pragma unroll
    for (int value = 0; value < Result::values; value += 2) {
      const u32 pair = ptx::round_pair<To>(to_float(tile[value]), to_float(tile[value + 1]));
      result.words[value / Result::per_word] |= pair << (value % Result::per_word * 8 * sizeof(To));
    }
    return result;
  } else {
    return map([](From element) { return from_float<To>(to_float(element)); }, tile);
  }
}

namespace detail {

// Which of a thread's values in per_row(Holders) stands for the row of this one.
template <ThreadValueLayout Holders>
STILE_DEVICE int slot_of_row(int value) {
  return eval<left_inverse(per_row(Holders).layout.mode(1))>(eval<rows_of(Holders).mode(1)>(value));
}

// The bits of the thread index that tell apart the threads which share a row.
STILE_HD constexpr u32 lanes_along_row(const ThreadValueLayout& tile) {
  u32 lanes = 0;
  Index first = 1;
  for (const Leaf leaf : columns_of(tile).mode(0)) {
    if (leaf.stride != 0 && leaf.extent > 1) {
      if (32 % (first * leaf.extent) != 0) refuse("reduce_rows: a row of ", tile.layout, " spans more than one warp");
      lanes |= static_cast<u32>(first * (leaf.extent - 1));
    }
    first *= leaf.extent;
  }
  return lanes;
}

}  // namespace detail

// Folds each row with an associative function, by whole warps. Every thread that holds part of a row gets its result.
template <class Function, class Scalar, ThreadValueLayout Holders>
STILE_DEVICE RegisterTile<Scalar, per_row(Holders)> reduce_rows(Function function,
                                                                const RegisterTile<Scalar, Holders>& tile) {
  constexpr ThreadValueLayout rows = per_row(Holders);
  RegisterTile<Scalar, rows> result{};
#pragma unroll
  for (int value = 0; value < tile.values; ++value) {
    const int slot = detail::slot_of_row<Holders>(value);
    result.set(slot, eval<columns_of(Holders).mode(1)>(value) == 0 ? tile[value] : function(result[slot], tile[value]));
  }
  constexpr u32 lanes = detail::lanes_along_row(Holders);
#pragma unroll
  for (u32 lane = 1; lane < 32; lane *= 2) {
    if ((lanes & lane) == 0) continue;
    result = map([=](Scalar own) { return function(own, from_bits<Scalar>(__shfl_xor_sync(~0U, bits_of(own), lane))); },
                 result);
  }
  return result;
}

}  // namespace stile
