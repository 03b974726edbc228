// mov in all its forms, and the instructions that convert and test addresses.

#include "sim/access.hpp"
#include "sim/cluster.hpp"
#include "sim/dataflow.hpp"
#include "sim/exec/families.hpp"
#include "sim/exec/memory_modifiers.hpp"
#include "sim/exec/payload.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

using Kind = ptx::Operand::Kind;
using Space = Address::Space;

void emit_sum(Decoder& d, Register out, Register base, std::uint64_t offset) {
  if (offset != 0) return d.lanewise([=](std::uint64_t address) { return address + offset; }, out, base);
  d.emit([=](Warp& warp) {
    warp.write_words({out.low, sink_row}, warp.row(base.low));
    if (out.high != sink_row) warp.write_words({out.high, sink_row}, warp.row(base.high));
  });
}

void emit_copy(Decoder& d, Type type, Register out, Register in) {
  if (type == Type::pred) return d.lanewise([](bool value) { return value; }, out, in);
  emit_sum(d, out, in, 0);
}

// The type and count of the parts that an operand has: those of the instruction, unless it packs or unpacks.
std::pair<Type, unsigned> shape_of(Decoder& d, Type type, unsigned count) {
  const std::size_t parts = d.peek().kind == Kind::vector ? d.peek().elements.size() : 1;
  if (count > 1 || parts == 1) return {type, count};
  const std::optional<Type> part = ptx::type_named(text("b{}", ptx::bits_of(type) / parts));
  if (!part || ptx::bits_of(*part) * parts != ptx::bits_of(type)) {
    d.malformed(text("a .{} cannot have {} equal parts", ptx::name_of(type), parts));
  }
  return {*part, parts};
}

// The halves of a word or of a double word, which compilers pack and unpack all the time.
bool decode_halves(Decoder& d, Type type, const ptx::Operand& to, const ptx::Operand& from) {
  const auto is_pair = [](const ptx::Operand& operand) {
    return operand.kind == Kind::vector && operand.elements.size() == 2;
  };
  const unsigned half_bits = ptx::bits_of(type) / 2;
  if ((half_bits != 16 && half_bits != 32) || (to.kind == Kind::vector) == (from.kind == Kind::vector)) return false;
  const Type half = half_bits == 16 ? Type::b16 : Type::b32;
  const std::uint64_t low_bits = (std::uint64_t{1} << half_bits) - 1;
  if (is_pair(to)) {
    const Registers out = d.destination_vector(half, 2);
    const auto unpack = [=](std::uint64_t whole) {
      return std::pair<std::uint32_t, std::uint32_t>(whole & low_bits, whole >> half_bits & low_bits);
    };
    d.lanewise(unpack, {out[0], out[1]}, d.source(type));
  } else if (is_pair(from)) {
    const Register out = d.destination(type);
    const Registers in = d.source_vector(half, 2);
    d.lanewise([=](std::uint64_t low, std::uint64_t high) { return (low & low_bits) | high << half_bits; }, out, in[0],
               in[1]);
  }
  return is_pair(to) || is_pair(from);
}

// Any other shapes go through bytes, as if stored and loaded.
void decode_repack(Decoder& d, Type type, unsigned count) {
  const auto [out_type, out_count] = shape_of(d, type, count);
  const Payload out = Payload::destination(d, out_type, out_count);
  const auto [in_type, in_count] = shape_of(d, type, count);
  const Payload in = Payload::source(d, in_type, in_count);
  d.emit([=](Warp& warp) {
    const PayloadBuffer buffer(in.bytes());
    in.store(warp, buffer.lanes);
    out.load(warp, buffer.lanes);
  });
}

void emit_clock(Decoder& d, Register out, std::string_view name) {
  const unsigned shift = name.ends_with("_hi") ? 32 : 0;
  d.emit([=](Warp& warp) {
    PerLane<std::uint64_t> now;
    now.fill(warp.cluster().read_clock() >> shift);
    warp.write_double_words(out, now);
  });
}

// mov{.vec}.type d, a, where either may be a vector of the other's parts
void decode_move(Decoder& d) {
  const unsigned count = take_vector_length(d);
  const Type type = d.type();
  if (d.operands_left() != 2) d.malformed(text("it takes 2 operands, not {}", d.operands_left()));
  const ptx::Operand &to = d.peek(), &from = d.peek(1);
  d.flow(Flow::copy);
  if (count == 1 && decode_halves(d, type, to, from)) return;
  if (count > 1 || type == Type::b128 || to.kind == Kind::vector || from.kind == Kind::vector) {
    return decode_repack(d, type, count);
  }

  const Register out = d.destination(type);
  if (from.kind == Kind::variable) {
    const Address address = d.address(d.take(), Space::generic);
    emit_sum(d, out, address.base, address.offset);
  } else if (is_clock(from)) {
    emit_clock(d, out, d.take().name);
  } else {
    emit_copy(d, type, out, d.source(type));
  }
}

Space take_space(Decoder& d) {
  const Space space = d.space();
  if (space == Space::generic) d.malformed("it needs a state space");
  return space;
}

Window window_for(Space space) {
  if (space == Space::local) return Window::local;
  if (space == Space::constant) return Window::constant;
  return space == Space::parameter ? Window::parameter : Window::shared;
}

// cvta{.to}.space.size d, a
void decode_convert_address(Decoder& d) {
  const bool from_generic = d.flag("to");
  const Space space = take_space(d);
  const Register out = d.destination(d.type({Type::u64}));
  const Address in = d.address(d.take(), from_generic ? Space::generic : space);
  d.flow(Flow::copy);
  if (space == Space::global) return emit_sum(d, out, in.base, in.offset);
  const std::uint64_t window = from_generic ? 0 : generic_address(window_for(space), 0);
  const std::int64_t offset = in.offset;
  d.lanewise([=](std::uint32_t address) { return window | static_cast<std::uint32_t>(address + offset); }, out,
             in.base);
}

// isspacep.space p, a
void decode_is_space(Decoder& d) {
  const Space space = take_space(d);
  const Register out = d.destination(Type::pred), in = d.source(Type::b32);
  d.emit([=](Warp& warp) {
    for (const unsigned lane : LanesOf{warp.active}) {
      const auto address = warp.read<std::uint64_t>(in, lane);
      const Window window = window_of(address);
      // The window of kernel parameters lies inside the global one.
      const bool inside =
          space == Space::global ? is_global(address) || window == Window::parameter : window == window_for(space);
      const bool is_own = rank_of(static_cast<std::uint32_t>(address)) == warp.block().rank;
      warp.write(out, lane, inside && (space != Space::shared || is_own));
    }
  });
}

// mapa{.shared::cluster}.type d, a, rank
void decode_map_address(Decoder& d) {
  d.flag("shared::cluster");
  const Type type = d.type({Type::u32, Type::u64});
  const Register out = d.destination(type), in = d.source(type), rank = d.source(Type::u32);
  const auto map = [](std::uint64_t address, std::uint8_t to) {
    return address >> 32 << 32 | event::shared_address(to, offset_of(address));
  };
  d.lanewise(map, out, in, rank);
}

// getctarank{.shared::cluster}.type d, a
void decode_get_rank(Decoder& d) {
  d.flag("shared::cluster");
  const Type type = d.type({Type::u32, Type::u64});
  const Register out = d.destination(Type::u32), in = d.source(type);
  d.lanewise([](std::uint32_t address) { return rank_of(address); }, out, in);
}

}  // namespace

Opcodes move_opcodes() {
  return {{"mov", decode_move},
          {"cvta", decode_convert_address},
          {"isspacep", decode_is_space},
          {"mapa", decode_map_address},
          {"getctarank", decode_get_rank}};
}

}  // namespace stile::sim
