// wmma. PTX leaves the fragments' layouts open, but kernels come to rely on them, so these are the card's.
#include <cstring>

#include "sim/exec/product.hpp"
#include "sim/relaxed.hpp"

namespace stile::sim {
namespace {

enum class Role : std::uint8_t { a, b, accumulator };

constexpr int f16_operand_registers = 8;

bool is_wmma_shape(Shape shape, Role role, Element element) {
  const bool is_accumulator = role == Role::accumulator;
  if (shape == Shape{8, 8, 4}) return element.bits == 64;
  if (shape == Shape{16, 16, 8}) return element == Element::of(is_accumulator ? Type::f32 : Type::tf32);
  if (shape == Shape{8, 8, 32} || shape == Shape{8, 8, 128})
    return is_accumulator ? element == Element::of(Type::s32) : element.bits * shape.k == 128;
  if (shape != Shape{16, 16, 16} && shape != Shape{32, 8, 16} && shape != Shape{8, 32, 16}) return false;
  if (!is_accumulator) return element.bits == (element.is_float ? 16 : 8);
  return element == Element::of(Type::f16) || element == Element::of(Type::f32) || element == Element::of(Type::s32);
}

Fragment fragment_of(Decoder& d, Shape shape, Role role, Element element) {
  if (!is_wmma_shape(shape, role, element)) d.malformed("wmma lacks this shape for these types");
  // m8n32 is m32n8 transposed, with A and B in each other's places.
  const bool transposed = shape.n == 32;
  if (transposed) std::swap(shape.m, shape.n);
  Fragment fragment = role == Role::accumulator         ? Fragment::accumulator(element, shape.m, shape.n)
                      : (role == Role::a) != transposed ? Fragment::a(element, shape.m, shape.k)
                                                        : Fragment::b(element, shape.k, shape.n);
  fragment.lines_are_columns ^= transposed;
  if (role != Role::accumulator && element == Element::of(Type::f16))
    fragment.copies = f16_operand_registers / fragment.register_count();
  return fragment;
}

// A fragment, and the matrix in memory that it is loaded from or stored to.
struct Transfer {
  Fragment fragment;
  bool lines_are_contiguous;
  Address address = {};
  std::optional<Register> stride = {};  // in elements

  // Calls move(addresses, bytes, register, shift) for each piece: a whole register if its elements are neighbours.
  template <class Move>
  void for_each_piece(const Warp& warp, Move move) const {
    const int bits = fragment.element.bits, piece_bits = lines_are_contiguous ? std::max(bits, 32) : bits;
    const int packed_stride = lines_are_contiguous ? fragment.length : fragment.lines;
    fragment.for_each_element([&](int i, int first_line, int first_position) {
      if (i * bits % piece_bits != 0) return;
      PerLane<std::uint64_t> addresses;
      for (int lane = 0; lane < static_cast<int>(warp_size); ++lane) {
        const std::int64_t line = first_line + lane / 4, position = first_position + lane % 4 * fragment.run;
        const std::int64_t pitch = stride ? warp.read<std::int32_t>(*stride, lane) : packed_stride;
        const std::int64_t index = lines_are_contiguous ? line * pitch + position : position * pitch + line;
        addresses[lane] = warp.read<std::uint64_t>(address.base, lane) + address.offset + index * bits / 8;
      }
      move(addresses, piece_bits / 8, i * std::min(bits, 32) / 32, i * bits % 32);
    });
  }

  void load(Warp& warp) const {
    std::array<PerLane<Bits>, f16_operand_registers> values{};
    for_each_piece(warp, [&](const PerLane<std::uint64_t>& addresses, unsigned bytes, int index, int shift) {
      const PerLane<std::byte*> memory = warp.matrix_pieces(address.space, addresses, bytes);
      for (unsigned lane = 0; lane < warp_size; ++lane) {
        Bits piece = 0;
        copy_relaxed(&piece, memory[lane], bytes);
        values[index][lane] |= piece << shift;
      }
    });
    for (std::size_t i = 0; i < fragment.registers.size(); ++i)
      warp.write_double_words(fragment.registers[i], values[i % (fragment.registers.size() / fragment.copies)]);
  }

  void store(Warp& warp) const {
    for_each_piece(warp, [&](const PerLane<std::uint64_t>& addresses, unsigned bytes, int index, int shift) {
      std::array<std::byte, sizeof(PerLane<Bits>)> pieces;
      for (unsigned lane = 0; lane < warp_size; ++lane) {
        const Bits piece = warp.read<Bits>(fragment.registers[index], lane) >> shift;
        std::memcpy(&pieces[lane * bytes], &piece, bytes);
      }
      warp.matrix_pieces(address.space, addresses, bytes, pieces.data());
    });
  }
};

Transfer take_transfer(Decoder& d, Role role) {
  const Shape shape = Shape::take(d);
  const Fragment fragment = fragment_of(d, shape, role, Element::take(d));
  const bool lines_are_contiguous = (d.choice({"row", "col"}) == 1) == fragment.lines_are_columns;
  if (fragment.element.bits < 8 && !lines_are_contiguous) d.malformed("sub-byte types need A by .row and B by .col");
  return {fragment, lines_are_contiguous};
}

void decode_load(Decoder& d) {
  Transfer transfer = take_transfer(d, static_cast<Role>(d.choice({"a", "b", "c"})));
  Fragment& fragment = transfer.fragment;
  fragment.registers = d.destination_vector(fragment.register_type(), fragment.register_count());
  transfer.address = d.address(d.space());
  if (d.operands_left() != 0) transfer.stride = d.source(Type::s32);
  emit_for_warp(d, Flow::memory, [=](Warp& warp) { transfer.load(warp); });
}

void decode_store(Decoder& d) {
  d.require("d");
  Transfer transfer = take_transfer(d, Role::accumulator);
  Fragment& fragment = transfer.fragment;
  transfer.address = d.address(d.space());
  fragment.registers = d.source_vector(fragment.register_type(), fragment.register_count());
  if (d.operands_left() != 0) transfer.stride = d.source(Type::s32);
  emit_for_warp(d, Flow::warp, [=](Warp& warp) { transfer.store(warp); });
}

void decode_product(Decoder& d) {
  // A fragment is the same whichever layout it was loaded from.
  d.choice({"row", "col"});
  d.choice({"row", "col"});
  const Shape shape = Shape::take(d);
  // The f16 form names only the types of D and C. If either is f32, so is the sum.
  const Element half = Element::of(Type::f16), result = Element::take(d), second = Element::take(d);
  const bool names_all = second != half && second != Element::of(Type::f32);
  const Element a = names_all ? second : half, b = names_all ? Element::take(d) : half;
  const Element addend = names_all ? Element::take(d) : second;
  if (names_all && addend != result) d.malformed("C and D must have the same type");

  WarpProduct product{shape,
                      Multiplier::take(d, a, b, result == half ? addend : result),
                      fragment_of(d, shape, Role::accumulator, result),
                      fragment_of(d, shape, Role::a, a),
                      fragment_of(d, shape, Role::b, b),
                      fragment_of(d, shape, Role::accumulator, addend)};
  product.halves_k = a.format == numerics::tf32;
  product.take_operands(d);
  emit_for_warp(d, Flow::warp, product);
}

}  // namespace

Opcodes wmma_opcodes() {
  return {{"wmma.load", decode_load}, {"wmma.store", decode_store}, {"wmma.mma", decode_product}};
}

}  // namespace stile::sim
