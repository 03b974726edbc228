// A bitonic sort. The axis is cut into one axis for each bit of the index, so that partners meet in a reduction.
#include <bit>

#include "tile/language/rules.hpp"

namespace stile::tile::language {
namespace {

// Signed integers that are ordered as the reals with these bits are, with NaN at the ends. It is its own inverse.
Tile ordered_bits(const Tile& bits) { return bits ^ ((bits >> (bits.type().bits() - 1)) & greatest_of(bits.type())); }

// Ascending, for signed integers and an extent that is a power of two.
Tile sort_keys(const Tile& keys, int axis) {
  const int levels = std::countr_zero(static_cast<unsigned>(keys.shape()[axis]));
  if (levels == 0) return keys;
  Shape cube = keys.shape();
  cube[axis] = 2;
  cube.insert(cube.begin() + axis, levels - 1, 2);
  const auto axis_of = [&](int bit) { return axis + levels - 1 - bit; };
  const auto is_set = [&](int bit) { return bit < levels ? coordinates(cube, axis_of(bit)) == 1 : Tile(false); };

  Tile x = reshape(keys, cube);
  for (int run = 1; run <= levels; ++run) {
    const Tile falling = is_set(run);
    for (int bit = run - 1; bit >= 0; --bit) {
      const Tile partner = x ^ xor_sum(x, axis_of(bit), true);
      x = where(is_set(bit) ^ falling, maximum(x, partner), minimum(x, partner));
    }
  }
  return reshape(x, keys.shape());
}

}  // namespace

Tile sort(const Tile& x, int axis, bool descending) {
  axis = checked_axis("sort", axis, x.rank());
  const Type& type = x.type();
  if (type.kind != Type::Kind::number) refuse("sort takes numbers, not {}", describe(x));
  if (type.bits() < 32) return cast(sort(for_comparing(x), axis, descending), type);

  const std::int64_t last_key = greatest_of({integer_of(type.bits(), true)});
  const auto recode = [&](const Tile& bits) {
    return type.is_real() ? ordered_bits(bits) : type.is_signed() ? bits : bits ^ (-last_key - 1);
  };
  const auto turn = [&](const Tile& keys) { return descending ? ~keys : keys; };
  Tile keys = turn(recode(bitcast(x, integer_of(type.bits(), true))));

  const int extent = x.shape()[axis], padded = static_cast<int>(std::bit_ceil(static_cast<unsigned>(extent)));
  if (padded != extent) {
    keys = take(keys, axis, 0, padded);
    keys = where(coordinates(keys.shape(), axis) < extent, keys, last_key);
  }
  return bitcast(recode(turn(take(sort_keys(keys, axis), axis, 0, extent))), type);
}

Tile top_k(const Tile& x, int k, int axis) {
  axis = checked_axis("topk", axis, x.rank());
  if (k < 1 || k > x.shape()[axis]) refuse("topk cannot take {} from axis {} of {}", k, axis, describe(x));
  const Tile top = take(sort(x, axis, true), axis, 0, k);
  // Triton drops the rest by `max`, which widens.
  return k < x.shape()[axis] ? for_comparing(top) : top;
}

}  // namespace stile::tile::language
