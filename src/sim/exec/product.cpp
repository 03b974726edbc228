#include "sim/exec/product.hpp"

#include "sim/numerics/arithmetic.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

using numerics::f16;
using numerics::MatrixProduct;
using Word = std::uint32_t;

// Enough for any shape: the largest are m16n8k256 for A and B, and wmma's for the accumulator.
using MatrixA = std::array<Word, 16 * 256>;
using MatrixB = std::array<Word, 256 * 8>;
using Accumulator = std::array<Word, 16 * 16>;

void convert_all(std::span<Word> elements, Format to, Format from) {
  if (to == from) return;
  for (Word& x : elements) x = numerics::convert(to, from, x);
}

// A chain of fused multiply-adds, in the order of K.
void multiply_f64(const WarpProduct& product, Warp& warp) {
  const auto [m, n, k] = product.shape;
  std::array<Bits, 16 * 16> a, b, d;
  product.a.read(warp, a.data());
  product.b.read(warp, b.data());
  product.c.read(warp, d.data());
  for (int i = 0; i < m * n; ++i)
    for (int step = 0; step < k; ++step)
      d[i] = numerics::multiply_add(numerics::f64, a[i / n * k + step], b[step * n + i % n], d[i], {product.rounding});
  product.d.write(warp, d.data());
  warp.charge(m * n * k / 4);
}

// Two passes through the tensor core, which take turns at `run` steps of K.
void accumulate_in_halves(Warp& warp, const Multiplier& multiplier, const MatrixProduct& whole, int run) {
  std::array<Word, MatrixProduct::max_m * MatrixProduct::max_k / 2> a;
  std::array<std::uint8_t, a.size()> b_rows;
  MatrixProduct half = whole;
  half.k = whole.k / 2;
  half.a = a.data();
  half.b_rows = b_rows.data();
  for (int pass = 0; pass < 2; ++pass) {
    for (int i = 0; i < half.m * half.k; ++i) {
      const int row = i / half.k, step = i % half.k / run * 2 * run + pass * run + i % run;
      a[i] = whole.a[row * whole.k + step];
      b_rows[i] = whole.b_row(row, step);
    }
    multiplier.accumulate(warp, half);
  }
}

// Hopper has FP8 hardware only for wgmma. For mma, ptxas widens to f16, multiplies from zero and adds C afterwards.
void accumulate_fp8(Warp& warp, const Multiplier& multiplier, MatrixProduct product, MatrixA& a, MatrixB& b) {
  convert_all(std::span(a).first(product.m * product.k), f16, multiplier.a.format);
  convert_all(std::span(b).first(product.b_height * product.n), f16, multiplier.b.format);
  Accumulator sums{};
  Word* c = std::exchange(product.d, sums.data());
  const Element half = Element::of(Type::f16);
  accumulate_in_halves(warp, {half, half, multiplier.d}, product, 2);
  for (int i = 0; i < product.m * product.n; ++i) c[i] = numerics::add(multiplier.d.format, c[i], sums[i]);
}

// Metadata picks two of every four units: half-words for the wider types, of which tf32 takes a pair, else bytes.
int unit_bits(const Fragment& a) { return a.element.bits >= 16 ? 16 : 8; }

// How many lanes of a quad supply its two rows' metadata, at two bits a unit.
int supplying_lanes(const Fragment& a) { return a.length * a.element.bits / unit_bits(a) / 8; }

}  // namespace

Sparsity Sparsity::take(Decoder& d, const Fragment& a) {
  const Register metadata = d.source(Type::b32);
  const std::int64_t selector = d.immediate();
  const int selectors = 4 / supplying_lanes(a);
  if (selector < 0 || selector >= selectors)
    d.malformed(text("its sparsity selector is {}; it must be below {}", selector, selectors));
  return {metadata, static_cast<int>(selector)};
}

void Sparsity::read(const Warp& warp, const Fragment& a, std::uint8_t* b_rows) const {
  const int bits = a.element.bits, unit_size = unit_bits(a), first_lane = selector * supplying_lanes(a);
  // The quad's metadata is one string of bits, in which its two rows take turns at this many.
  const int turn = bits >= 16 ? 16 : 32;
  for (int row = 0; row < a.lines; ++row) {
    for (int step = 0; step < a.length; ++step) {
      const int unit = step * bits / unit_size;
      const int at = (2 * unit / turn * 2 + row / 8) * turn + 2 * unit % turn;
      const int choice = warp.read<std::uint32_t>(metadata, row % 8 * 4 + first_lane + at / 32) >> at % 32 & 3;
      b_rows[row * a.length + step] = ((unit / 2 * 4 + choice) * unit_size + step * bits % unit_size) / bits;
    }
  }
}

Multiplier Multiplier::take(Decoder& decoder, Element a, Element b, Element d) {
  using numerics::IntegerProduct;
  const bool is_narrow = a.bits == 8 || a.format == numerics::f16;
  const bool accumulates = !a.is_float    ? a.bits <= 8 && d == Element::of(Type::s32)
                           : a.bits == 64 ? d == a
                                          : a.format != numerics::f32 &&
                                                (d.format == numerics::f32 || (is_narrow && d.format == numerics::f16));
  const bool pairs = a == b || (a.bits <= 8 && a.bits == b.bits && a.is_float == b.is_float);
  if (!accumulates || !pairs) decoder.unsupported("no tensor core of sm_90 combines these types");

  Multiplier multiplier{a, b, d};
  if (a.bits == 1) {
    if (decoder.choice({"and", "xor"}) == 1) multiplier.integer_product = IntegerProduct::exclusive_or;
    decoder.require("popc");
  } else if (!a.is_float && decoder.flag("satfinite")) {
    multiplier.integer_product = IntegerProduct::saturating;
  }
  return multiplier;
}

void Multiplier::accumulate(Warp& warp, const numerics::MatrixProduct& product) const {
  constexpr int products_per_step = 64;
  warp.charge(product.m * product.n * product.k / products_per_step);
  if (a.is_float) return numerics::accumulate_floats(product, a.format, b.format, d.format);
  numerics::accumulate_integers(product, integer_product);
}

void WarpProduct::take_operands(Decoder& decoder) {
  if (d.element.bits == 64) rounding = take_rounding(decoder).value_or(Rounding::nearest_even);
  d.registers = decoder.destination_vector(d.register_type(), d.register_count());
  for (Fragment* source : {&a, &b, &c})
    source->registers = decoder.source_vector(source->register_type(), source->register_count());
}

void WarpProduct::operator()(Warp& warp) const {
  if (d.element.bits == 64) return multiply_f64(*this, warp);
  MatrixA a_elements;
  MatrixB b_elements;
  Accumulator sums;
  std::array<std::uint8_t, 16 * 64> b_rows;
  a.read(warp, a_elements.data());
  b.read(warp, b_elements.data());
  c.read(warp, sums.data());
  if (sparsity) sparsity->read(warp, a, b_rows.data());
  const MatrixProduct product{.m = shape.m,
                              .n = shape.n,
                              .k = sparsity ? shape.k / 2 : shape.k,
                              .b_height = shape.k,
                              .a = a_elements.data(),
                              .b = b_elements.data(),
                              .d = sums.data(),
                              .b_rows = sparsity ? b_rows.data() : nullptr};

  const std::span all_sums = std::span(sums).first(shape.m * shape.n);
  convert_all(all_sums, multiplier.d.format, c.element.format);
  if (a.element.is_float && a.element.bits == 8) {
    accumulate_fp8(warp, multiplier, product, a_elements, b_elements);
  } else if (halves_k) {
    accumulate_in_halves(warp, multiplier, product, product.k / 2);
  } else {
    multiplier.accumulate(warp, product);
  }
  convert_all(all_sums, d.element.format, multiplier.d.format);
  d.write(warp, sums.data());
}

}  // namespace stile::sim
