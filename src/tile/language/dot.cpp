// Matrix products.
#include <algorithm>
#include <limits>

#include "tile/language/rules.hpp"

namespace stile::tile::language {
namespace {

// The accumulator's type has the last word, and then the one asked for. Both matter only to float16 and float8.
DType sum_type(const Tile& a, const MaybeTile& accumulator, std::optional<DType> asked) {
  if (a.type().is_integer()) return DType::int32;
  if (asked == DType::bfloat16) refuse("dot cannot sum in bfloat16; sum in float32, and cast the result");
  if (a.dtype() == DType::float64) return DType::float64;
  const bool half = (accumulator ? accumulator->dtype() : asked) == DType::float16;
  return half && (a.dtype() == DType::float16 || holds_fp8(a.type())) ? DType::float16 : DType::float32;
}

// All axes before the last two become one.
Tile batched(const Tile& x) {
  if (x.rank() <= 3) return x;
  const int rows = x.shape()[x.rank() - 2], columns = x.shape().back();
  return reshape(x, {x.type().elements() / (rows * columns), rows, columns});
}

// e2m1 has a sign, two bits of exponent and one of fraction. Placed at the foot of float16's exponent, it is 2^-14
// times too small, subnormals included.
Tile from_e2m1(const Tile& nibbles) {
  const Tile wide = cast(nibbles, DType::uint16);
  return bitcast(((wide & 8) << 12) | ((wide & 7) << 9), DType::float16) * 16384;
}

Tile decoded(const Tile& x, std::string_view format, int packed_axis) {
  if (format == "e2m1") {
    if (x.dtype() != DType::uint8) refuse("e2m1 comes in pairs, as uint8, not as {}", describe(x));
    const bool last = packed_axis == x.rank() - 1;
    const Tile bytes = last ? x : trans(x), values = interleave(from_e2m1(bytes), from_e2m1(bytes >> 4));
    return last ? values : trans(values);
  }
  if (format == "e4m3") return bitcast(x, DType::float8_e4m3fn);
  if (format == "e5m2") return bitcast(x, DType::float8_e5m2);
  if (format == "bf16") return bitcast(x, DType::bfloat16);
  if (format == "fp16") return bitcast(x, DType::float16);
  refuse("the format is '{}'; use e2m1, e4m3, e5m2, bf16 or fp16", format);
}

// A byte is a power of two, biased as float32's exponent is, or NaN.
Tile scale_factors(const Tile& scales) {
  if (scales.type().is_real()) return cast(scales, DType::float32);
  const Tile exponents = cast(bitcast(scales, DType::uint8), DType::uint32);
  const Tile powers = where(exponents == 0, cast(0x1p-127, DType::float32), bitcast(exponents << 23, DType::float32));
  return where(exponents == 255, std::numeric_limits<double>::quiet_NaN(), powers);
}

}  // namespace

Tile dot(const Tile& a, const Tile& b, const MaybeTile& accumulator, const DotOptions& options) {
  const int rank = a.rank();
  if (rank < 2 || b.rank() != rank || a.shape().back() != b.shape()[rank - 2] ||
      !std::equal(a.shape().begin(), a.shape().end() - 2, b.shape().begin())) {
    refuse("dot takes [...,M,K] and [...,K,N], not {} and {}", describe(a), describe(b));
  }
  const bool both_float8 = holds_fp8(a.type()) && holds_fp8(b.type());
  if (a.type().with_shape({}) != b.type().with_shape({}) && !both_float8) {
    refuse("dot takes operands of one type, not {} and {}; cast one of them", describe(a), describe(b));
  }
  if (!a.type().is_real() && !(a.type().is_integer() && a.dtype() == DType::int8)) {
    refuse("dot takes reals or int8, not {}", describe(a));
  }
  if (options.precision != "tf32" && options.precision != "tf32x3" && options.precision != "ieee") {
    refuse("the precision of dot is '{}'; use tf32, tf32x3 or ieee", options.precision);
  }
  Type type{sum_type(a, accumulator, options.result), a.shape()};
  type.shape.back() = b.shape().back();
  if (accumulator && accumulator->type() != type) {
    refuse("dot of {} and {} adds to {}, not to {}", describe(a), describe(b), to_string(type), describe(*accumulator));
  }
  const Tile start = batched(accumulator ? *accumulator : full(type.shape, 0, type.element));
  Attributes attributes;
  if (a.dtype() == DType::float32) attributes.set("precision", options.precision);
  return reshape(make(Opcode::dot, {batched(a), batched(b), start}, start.type(), attributes), type.shape);
}

Tile unpack_scaled(const Tile& x, const MaybeTile& scales, std::string_view format, int k_axis, int packed_axis,
                   DType result) {
  if (x.rank() < 2) refuse("dot_scaled takes matrices, not {}", describe(x));
  const Tile values = decoded(x, format, checked_axis("dot_scaled", packed_axis, x.rank()));
  if (!scales) return cast(values, result);

  const bool k_last = checked_axis("dot_scaled", k_axis, x.rank()) == x.rank() - 1;
  const Shape shape = k_last ? values.shape() : trans(values).shape();
  const int group = scales->dtype() == DType::float8_e4m3fn ? 16 : 32;
  Shape groups = shape;
  groups.back() /= group;
  if (scales->shape() != groups || shape.back() % group != 0) {
    refuse("dot_scaled takes a scale for every {} terms: {} of them, not {}", group, describe(groups),
           describe(*scales));
  }
  groups.push_back(group);
  const Tile factors = reshape(broadcast_to(expand_dims(scale_factors(*scales), -1), groups), shape);
  return cast(cast(values, DType::float32) * (k_last ? factors : trans(factors)), result);
}

}  // namespace stile::tile::language
