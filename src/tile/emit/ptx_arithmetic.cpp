// Integer arithmetic that keeps constants apart from registers, and packing that cancels.
#include <algorithm>
#include <array>
#include <bit>

#include "support/rounding.hpp"
#include "support/text.hpp"
#include "tile/emit/ptx_state.hpp"

namespace stile::tile {
namespace {

constexpr std::int64_t largest_limit = std::int64_t{1} << 30;

Operand plain(Operand value) { return {value.id, value.width}; }
std::uint64_t bits(Operand value) { return static_cast<std::uint64_t>(value.offset); }

Operand displaced(Operand base, std::uint64_t by) {
  return {base.id, base.width, immediate(static_cast<std::int64_t>(bits(base) + by), base.width).offset};
}

std::string logical(std::string_view name, Width width) {
  return width == Width::pred ? text("{}.pred", name) : text("{}.b{}", name, bits_of(width));
}

}  // namespace

Operand Ptx::bounded(Operand value, std::int64_t limit) {
  if (!value.is_constant() && value.width != Width::b16 && limit > 0 && limit <= largest_limit) {
    state_->registers[value.id].limit = limit;
  }
  return value;
}

Operand Ptx::commutative(std::string_view opcode, Operand a, Operand b) {
  if (a.id < b.id) std::swap(a, b);
  return compute(a.width, opcode, {a, b});
}

Operand Ptx::add(Operand a, Operand b) {
  if (a.is_constant()) return displaced(b, bits(a));
  if (b.is_constant()) return displaced(a, bits(b));
  const std::int64_t first = state_->limit_of(a), second = state_->limit_of(b);
  const Operand sum = commutative(text("add.s{}", bits_of(a.width)), plain(a), plain(b));
  return displaced(bounded(sum, first > 0 && second > 0 ? first + second - 1 : 0), bits(a) + bits(b));
}

Operand Ptx::subtract(Operand a, Operand b) {
  if (b.is_constant()) return displaced(a, -bits(b));
  if (a.id == b.id) return displaced(immediate(0, a.width), bits(a) - bits(b));
  return displaced(compute(a.width, text("sub.s{}", bits_of(a.width)), {plain(a), plain(b)}), bits(a) - bits(b));
}

Operand Ptx::multiply(Operand a, Operand b) {
  if (a.is_constant()) std::swap(a, b);
  const std::string opcode = text("mul.lo.s{}", bits_of(a.width));
  if (!b.is_constant()) return commutative(opcode, a, b);
  if (b.is(0)) return b;
  Operand product = plain(a);
  if (!a.is_constant() && !b.is(1)) {
    const std::int64_t limit = state_->limit_of(a);
    const bool is_small = limit > 0 && b.offset > 0 && b.offset < largest_limit;
    // ptxas would redo a 64-bit product that is lifted out of a loop, fused with the sum that it goes into.
    const bool shifts = a.width == Width::b64 && b.offset > 0 && std::has_single_bit(bits(b)) &&
                        state_->region_for({product}) != state_->open.back();
    product = shifts ? compute(a.width, "shl.b64", {product, immediate(std::countr_zero(bits(b)))})
                     : compute(a.width, opcode, {product, b});
    product = bounded(product, is_small ? (limit - 1) * b.offset + 1 : 0);
  }
  return displaced(product, bits(a) * bits(b));
}

// By a rounded-up reciprocal, since ptxas divides by a constant as by any other number.
Operand Ptx::quotient(Operand a, std::int64_t b, bool is_signed) {
  const int width = bits_of(a.width), log = std::bit_width(static_cast<std::uint64_t>(b) - 1);
  const auto apply = [&](std::string_view name, Operand x, Operand y) {
    return compute(a.width, text("{}{}", name, width), {x, y});
  };
  const auto shifted = [&](std::string_view name, Operand x, int by) {
    return by == 0 ? x : apply(name, x, immediate(by));
  };
  // Without its top bit, which stands for `a` itself.
  const auto reciprocal = [&](int scale) {
    return immediate(static_cast<std::int64_t>((__uint128_t{1} << scale) / b + 1), a.width);
  };
  const bool is_small = state_->limit_of(a) > 0 && a.offset >= 0 && a.offset < largest_limit;
  if (std::has_single_bit(static_cast<std::uint64_t>(b))) {
    if (!is_signed || is_small) return shifted("shr.u", a, log);
    return shifted("shr.s", add(a, shifted("shr.u", shifted("shr.s", a, width - 1), width - log)), log);
  }
  if (is_small) return shifted("shr.u", apply("mul.hi.u", a, reciprocal(width + log - 1)), log - 1);
  if (is_signed) {
    const Operand floor = shifted("shr.s", add(apply("mul.hi.s", a, reciprocal(width + log - 1)), a), log - 1);
    return add(floor, shifted("shr.u", a, width - 1));
  }
  const Operand high = apply("mul.hi.u", a, reciprocal(width + log));
  return shifted("shr.u", add(high, shifted("shr.u", subtract(a, high), 1)), log - 1);
}

Operand Ptx::divide(Operand a, int b) {
  if (a.is_constant()) return immediate(static_cast<std::uint32_t>(a.offset) / b);
  if (b == 1) return a;
  const std::int64_t limit = a.offset >= 0 && state_->limit_of(a) > 0 ? state_->limit_of(a) + a.offset : 0;
  if (limit > 0 && a.offset / b == (limit - 1) / b) return immediate(a.offset / b);
  return bounded(quotient(a, b, false), ceil_div(limit, b));
}

Operand Ptx::remainder(Operand a, int b) {
  if (a.is_constant() || b == 1) return immediate(static_cast<std::uint32_t>(a.offset) % b);
  if (a.offset >= 0 && state_->limit_of(a) > 0 && state_->limit_of(a) + a.offset <= b) return a;
  return bounded(std::has_single_bit(static_cast<unsigned>(b))
                     ? compute(Width::b32, "and.b32", {a, immediate(b - 1)})
                     : compute(Width::b32, "mad.lo.s32", {divide(a, b), immediate(-b), a}),
                 b);
}

Operand Ptx::bit_and(Operand a, Operand b) {
  if (a.is_constant()) std::swap(a, b);
  if (a.is_constant()) return immediate(a.offset & b.offset, a.width);
  if (b.is(0)) return b;
  if (a == b || b == immediate(-1, a.width)) return a;
  return commutative(logical("and", a.width), a, b);
}

Operand Ptx::bit_or(Operand a, Operand b) {
  if (a.is_constant()) std::swap(a, b);
  if (a.is_constant()) return immediate(a.offset | b.offset, a.width);
  if (b == immediate(-1, a.width)) return b;
  if (a == b || b.is(0)) return a;
  return commutative(logical("or", a.width), a, b);
}

Operand Ptx::bit_xor(Operand a, Operand b) {
  if (a.is_constant()) std::swap(a, b);
  if (a.is_constant()) return immediate(a.offset ^ b.offset, a.width);
  if (b.is(0)) return a;
  if (b == always) return displaced(a, 1);
  return commutative(logical("xor", a.width), a, b);
}

Operand Ptx::compare(std::string_view how, Operand a, Operand b) {
  const std::string_view relation = how.substr(0, how.find('.'));
  const char kind = how[relation.size() + 1];
  const auto is_known = [&](Operand x) {
    return state_->limit_of(x) > 0 && x.offset >= (kind == 's' ? -largest_limit : 0) && x.offset < largest_limit;
  };
  if (how.find('f') == std::string_view::npos && is_known(a) && is_known(b)) {
    // The range of a - b.
    const std::int64_t low = a.offset - (b.offset + state_->limit_of(b) - 1);
    const std::int64_t high = a.offset + state_->limit_of(a) - 1 - b.offset;
    if (relation == "lt" && (high < 0 || low >= 0)) return high < 0 ? always : never;
    if (relation == "le" && (high <= 0 || low > 0)) return high <= 0 ? always : never;
    if ((relation == "eq" || relation == "ne") && (low > 0 || high < 0 || low == high)) {
      return (low == 0) == (relation == "eq") ? always : never;
    }
  }
  return compute(Width::pred, text("setp.{}", how), {a, b});
}

Operand Ptx::select(Operand condition, Operand a, Operand b) {
  if (condition.offset != 0) std::swap(a, b);
  condition = plain(condition);
  if (condition.is_constant() || a == b) return b;
  if (a.width == Width::pred) return bit_or(bit_and(condition, a), bit_and(negation(condition), b));
  return compute(a.width, text("selp.b{}", bits_of(a.width)), {a, b, condition});
}

Operand Ptx::resize(Operand value, Width width, bool is_signed) {
  const int from = bits_of(value.width), to = bits_of(width);
  if (from == to) return value;
  if (value.is_constant()) {
    return immediate(is_signed ? value.offset : static_cast<std::int64_t>(bits(value) << (64 - from) >> (64 - from)),
                     width);
  }
  const std::int64_t limit = state_->limit_of(value);
  const std::string opcode = text("cvt.{0}{1}.{0}{2}", is_signed && to > from ? 's' : 'u', to, from);
  if (to < from || (limit > 0 && value.offset >= 0 && value.offset < largest_limit)) {
    return displaced(bounded(compute(width, opcode, {plain(value)}), limit), bits(value));
  }
  return compute(width, opcode, {value});
}

std::pair<Operand, int> Ptx::source_of(Operand element) const {
  const State::Register& part = state_->registers[element.id];
  if (element.offset != 0 || part.place < 0 || state_->registers[part.word].version != part.word_version) {
    return {element, -1};
  }
  return {{part.word, Width::b32}, part.place};
}

Operand Ptx::pack_bytes(std::span<const Operand> bytes) {
  std::array<Operand, 4> words;
  std::array<int, 4> places{};
  std::int64_t constant = 0;
  for (std::size_t i = 0; i < 4; ++i) {
    const auto [word, place] = source_of(bytes[i < bytes.size() ? i : 0]);
    words[i] = word;
    places[i] = std::max(place, 0);
    constant |= (word.offset & 0xff) << 8 * i;
  }
  if (bytes.size() == 1) return bytes[0];
  if (std::ranges::all_of(words, &Operand::is_constant)) return immediate(constant);
  const auto permute = [&](Operand a, Operand b, int selector) {
    return a == b && (selector & 0x3333) == 0x3210 ? a : compute(Width::b32, "prmt.b32", {a, b, immediate(selector)});
  };
  if (words[0] == words[1] && words[2] == words[3]) {
    return permute(words[0], words[2], places[0] | places[1] << 4 | (4 + places[2]) << 8 | (4 + places[3]) << 12);
  }
  const Operand low = permute(words[0], words[1], places[0] | (4 + places[1]) << 4);
  return bytes.size() == 2 ? low : permute(low, permute(words[2], words[3], places[2] | (4 + places[3]) << 4), 0x5410);
}

Operands Ptx::pack(std::span<const Operand> elements, int bytes) {
  static constexpr std::array two_words{Width::b32, Width::b32};
  Operands words;
  for (std::size_t i = 0; i < elements.size(); i += std::max(4 / bytes, 1)) {
    if (bytes == 1) {
      words.push_back(pack_bytes(elements.subspan(i, std::min<std::size_t>(4, elements.size() - i))));
    } else if (bytes == 2) {
      const Operand low = elements[i], high = elements[std::min(i + 1, elements.size() - 1)];
      const auto [word, place] = source_of(low);
      if (low.is_constant() && high.is_constant()) {
        words.push_back(immediate((low.offset & 0xffff) | high.offset << 16));
      } else if (place == 0 && source_of(high) == std::pair(word, 1)) {
        words.push_back(word);
      } else {
        words.push_back(compute({two_words.data(), 1}, "mov.b32 $0, {$1, $2}", {low, high}).front());
      }
    } else if (bytes == 4) {
      words.push_back(elements[i]);
    } else {
      for (const Operand half : compute(two_words, "mov.b64 {$0, $1}, $2", {elements[i]})) words.push_back(half);
    }
  }
  return words;
}

Operands Ptx::unpack(std::span<const Operand> words, int bytes) {
  static constexpr std::array two_halves{Width::b16, Width::b16};
  static constexpr Width whole = Width::b64;
  if (bytes == 4) return {words.begin(), words.end()};
  Operands elements;
  for (std::size_t i = 0; bytes == 8 && i < words.size(); i += 2) {
    elements.push_back(compute({&whole, 1}, "mov.b64 $0, {$1, $2}", {words[i], words[i + 1]}).front());
  }
  if (bytes == 8) return elements;
  for (const Operand word : words) {
    for (int place = 0; place < 4 / bytes; ++place) {
      if (word.is_constant()) {
        elements.push_back(immediate(word.offset >> 8 * bytes * place, bytes == 2 ? Width::b16 : Width::b32));
        continue;
      }
      elements.push_back(bytes == 2 ? compute(two_halves, "mov.b32 {$0, $1}, $2", {word})[place]
                                    : compute(Width::b32, "prmt.b32", {word, word, immediate(place)}));
      if (word.offset != 0) continue;
      State::Register& part = state_->registers[elements.back().id];
      part.word = word.id;
      part.word_version = state_->registers[word.id].version;
      part.place = place;
    }
  }
  return elements;
}

}  // namespace stile::tile
