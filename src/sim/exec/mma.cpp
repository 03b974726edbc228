// mma.sync, dense and sparse.
#include <cmath>

#include "sim/exec/product.hpp"
#include "sim/numerics/arithmetic.hpp"

namespace stile::sim {
namespace {

using numerics::f16;
using numerics::f32;
using Word = std::uint32_t;

// m8n8k4 on f16 is four products, each among the lanes 4i to 4i + 3 and the four lanes 16 above them.
// Hopper runs it as f32 multiply-adds.
struct QuadPairProduct {
  bool a_by_rows, b_by_rows;
  Format d_format, c_format;
  Registers d, a, b, c;

  static unsigned lane_holding(unsigned lane, unsigned index) { return (lane & 12) + index % 4 + index / 4 * 16; }

  static Word element(const Warp& warp, Registers registers, Format format, unsigned lane, unsigned i) {
    const unsigned bit = i * format.width();
    return numerics::convert(f32, format,
                             warp.read<Word>(registers[bit / 32], lane) >> bit % 32 & low_bits(format.width()));
  }

  // Element `step` of row `index` of A, or of column `index` of B.
  static float factor(const Warp& warp, Registers registers, bool along_k, unsigned lane, unsigned index,
                      unsigned step) {
    const unsigned holder = lane_holding(lane, along_k ? index : index / 4 * 4 + step);
    return std::bit_cast<float>(element(warp, registers, f16, holder, along_k ? step : index % 4));
  }

  Word result(const Warp& warp, unsigned lane, unsigned i) const {
    const bool is_wide = d_format == f32;
    const unsigned row = (is_wide ? (lane & 1) + (i & 2) : lane % 4) + lane / 16 * 4;
    const unsigned column = is_wide ? (i & 5) + (lane & 2) : i;
    const auto add_products = [&](float sum, unsigned first, unsigned last) {
      for (unsigned step = first; step <= last; ++step)
        sum =
            std::fma(factor(warp, a, a_by_rows, lane, row, step), factor(warp, b, !b_by_rows, lane, column, step), sum);
      return sum;
    };
    const auto addend =
        std::bit_cast<float>(c_format == d_format ? element(warp, c, c_format, lane, i)
                                                  : element(warp, c, c_format, lane_holding(lane, row), column));
    return numerics::encode(d_format, is_wide ? addend + add_products(0.0F, 0, 3)
                                              : addend + add_products(-0.0F, 0, 1) + add_products(-0.0F, 2, 3));
  }

  void operator()(Warp& warp) const {
    std::array<PerLane<Word>, 8> rows{};
    for (unsigned i = 0, bit = 0; i < 8; ++i, bit += d_format.width())
      for (unsigned lane = 0; lane < warp_size; ++lane) rows[bit / 32][lane] |= result(warp, lane, i) << bit % 32;
    for (std::size_t i = 0; i < d.size(); ++i) warp.write_words(d[i], rows[i]);
    warp.charge(512);
  }
};

void decode_quad_pairs(Decoder& d, Format result, Format addend) {
  if (result == f16 && addend == f32) d.malformed("an f32 accumulator needs an f32 result");
  const bool a_by_rows = d.choice({"row", "col"}) == 0, b_by_rows = d.choice({"row", "col"}) == 0;
  emit_for_warp(d, Flow::warp,
                QuadPairProduct{a_by_rows, b_by_rows, result, addend,
                                d.destination_vector(Type::b32, result.width() / 4), d.source_vector(Type::b32, 2),
                                d.source_vector(Type::b32, 2), d.source_vector(Type::b32, addend.width() / 4)});
}

// `stored_k` is the length of a row of A as the registers hold it.
bool is_mma_shape(Shape shape, Element a, int stored_k, bool sparse) {
  const int row_bits = stored_k * a.bits;
  if (shape.n != 8 || (sparse && (shape.m != 16 || a.bits == 1 || a.bits == 64))) return false;
  if (a.bits == 64)
    return shape.k == 4 ? shape.m == 8 || shape.m == 16 : shape.m == 16 && (shape.k == 8 || shape.k == 16);
  return shape.m == 16 ? row_bits == 128 || row_bits == 256 : shape.m == 8 && !a.is_float && row_bits == 128;
}

void decode_mma(Decoder& d) {
  const bool sparse = d.optional_choice({"sp", "sp::ordered_metadata"}).has_value();
  const Shape shape = Shape::take(d);
  const Element result = Element::take(d), a = Element::take(d), b = Element::take(d), addend = Element::take(d);
  const Multiplier multiplier = Multiplier::take(d, a, b, result);
  const bool is_quad_pair = shape == Shape{8, 8, 4} && a.format == f16 && !sparse;
  if (is_quad_pair && (addend.format == f16 || addend.format == f32))
    return decode_quad_pairs(d, result.format, addend.format);

  const int stored_k = sparse ? shape.k / 2 : shape.k;
  if (!is_mma_shape(shape, a, stored_k, sparse) || (sparse && shape.k % 2 != 0))
    d.unsupported("sm_90 lacks this shape for these types");
  if (addend != result) d.unsupported("C and D must have the same type");
  d.require("row");
  d.require("col");
  const Fragment accumulator = Fragment::accumulator(result, shape.m, shape.n);
  WarpProduct product{
      shape, multiplier, accumulator, Fragment::a(a, shape.m, stored_k), Fragment::b(b, shape.k, shape.n), accumulator};
  product.take_operands(d);
  if (sparse) product.sparsity = Sparsity::take(d, product.a);
  emit_for_warp(d, Flow::warp, product);
}

}  // namespace

Opcodes mma_opcodes() { return {{"mma", decode_mma}}; }

}  // namespace stile::sim
