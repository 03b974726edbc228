#include "audit/track/wires.hpp"

#include <algorithm>
#include <string_view>

namespace stile::audit {

using sim::OperandValue;

enum class Wiring::Kind : std::uint8_t {
  move,
  both,    // and
  either,  // or
  bitwise,
  sum,
  product,
  convert,
  left,
  right,
  funnel_left,
  funnel_right,
  extract,
  insert,
  permute,
};

class Wiring::Maker {
 public:
  Maker(const sim::Instruction& instruction, std::vector<Wire>& wires)
      : source_(*instruction.source),
        in_(instruction.operands->sources),
        out_(instruction.operands->destinations),
        bits_(ptx::bits_of(out_[0].type)),
        wires_(wires) {}

  std::optional<std::uint64_t> constant(std::size_t source) const {
    const ptx::Operand& operand = source_.operands[source + 1];
    return operand.kind == ptx::Operand::Kind::integer ? std::optional(operand.value) : std::nullopt;
  }

  void connect(Kind kind, std::span<const std::uint32_t> controls) {
    switch (kind) {
      case Kind::move: return move();
      case Kind::both: return keep(constant(0).value_or(~0ULL) & constant(1).value_or(~0ULL));
      case Kind::either: return keep(~(constant(0).value_or(0) | constant(1).value_or(0)));
      case Kind::bitwise: return keep(~0ULL);
      case Kind::sum:
      case Kind::product: return add(kind == Kind::product);
      case Kind::convert: return convert();
      case Kind::left: return shift_left(in_[0], std::min(controls[0], bits_));
      case Kind::right: return extract(std::min(controls[0], bits_), bits_);
      case Kind::funnel_left:
      case Kind::funnel_right: return funnel(kind == Kind::funnel_left, controls[0]);
      case Kind::extract: return extract(controls[0] & 0xff, controls[1] & 0xff);
      case Kind::insert: return insert(controls[0] & 0xff, controls[1] & 0xff);
      case Kind::permute: return permute(controls[0]);
    }
  }

 private:
  static std::uint32_t run_of(unsigned first, unsigned length) { return ((std::uint64_t{1} << length) - 1) << first; }

  // The bits of the rows written from `to` on are those of `from`, from `start` on.
  void copy(unsigned to, const OperandValue& from, unsigned start, unsigned length, bool carries = false) {
    while (length > 0 && start / 32 < from.rows) {
      const unsigned piece = std::min({length, 32 - start % 32, 32 - to % 32});
      wires_.push_back({from.reg.low + start / 32, run_of(start % 32, piece), 0, static_cast<std::uint8_t>(to / 32),
                        static_cast<std::uint8_t>((to - start) % 32), carries});
      to += piece, start += piece, length -= piece;
    }
  }

  // The bits from `to` up to `end` all depend on each of those, which lie in one word.
  void flood(unsigned to, unsigned end, const OperandValue& from, unsigned start, unsigned length = 1) {
    for (; to < end && start / 32 < from.rows; to = to / 32 * 32 + 32) {
      wires_.push_back({from.reg.low + start / 32, run_of(start % 32, length),
                        run_of(to % 32, std::min(end - to, 32 - to % 32)), static_cast<std::uint8_t>(to / 32)});
    }
  }

  void move() {
    const unsigned in_bits = ptx::bits_of(in_[0].type), piece = std::min(in_bits, bits_);
    unsigned position = 0, row = 0;
    for (const OperandValue& out : out_) {
      for (unsigned bit = 0; bit < bits_; bit += piece, position += piece) {
        if (out.rows > 0) copy(32 * row + bit, in_[position / in_bits], position % in_bits, piece);
      }
      row += out.rows;
    }
  }

  void keep(std::uint64_t kept) {
    for (const OperandValue& in : in_) copy(0, in, 0, bits_);
    for (Wire& wire : wires_) wire.from_bits &= kept >> 32 * wire.to;
  }

  // Carries go only upward, and a constant factor's low zeros move the other up.
  void add(bool multiplies) {
    for (std::size_t index = 0; index < in_.size(); ++index) {
      const std::uint64_t factor = multiplies && index < 2 ? constant(1 - index).value_or(1) : 1;
      const unsigned zeros = factor == 0 ? 0 : std::min<unsigned>(std::countr_zero(factor), bits_);
      copy(zeros, in_[index], 0, bits_ - zeros, /*carries=*/true);
      if (zeros < 32) flood(32, bits_, in_[index], 0, 32 - zeros);
    }
  }

  // The result fills its register, which may be wider than its type.
  void convert() {
    const ptx::Type to = out_[0].type, from = in_[0].type;
    const unsigned length = std::min(ptx::bits_of(from), bits_);
    copy(0, in_[0], 0, length);
    if (ptx::is_signed(length < bits_ ? from : to)) flood(length, 32 * out_[0].rows, in_[0], length - 1);
  }

  void shift_left(const OperandValue& from, unsigned count) { copy(count, from, 0, bits_ - count); }

  void extract(unsigned start, unsigned length) {
    const unsigned inside = std::min(length, bits_ - std::min(start, bits_));
    copy(0, in_[0], start, inside);
    if (ptx::is_signed(out_[0].type) && length > 0) flood(inside, bits_, in_[0], std::min(start + length, bits_) - 1);
  }

  void funnel(bool left, unsigned count) {
    count = source_.opcode.ends_with(".clamp.b32") ? std::min(count, 32U) : count % 32;
    const unsigned start = left ? 32 - count : count;
    copy(0, in_[0], start, 32 - start);
    shift_left(in_[1], 32 - start);
  }

  void insert(unsigned start, unsigned length) {
    const unsigned begin = std::min(start, bits_), end = std::min(start + length, bits_);
    copy(0, in_[1], 0, begin);
    copy(begin, in_[0], 0, end - begin);
    copy(end, in_[1], end, bits_ - end);
  }

  void permute(unsigned selectors) {
    for (unsigned to = 0; to < 32; to += 8, selectors >>= 4) {
      const OperandValue& from = in_[selectors / 4 % 2];
      const unsigned start = selectors % 4 * 8;
      (selectors & 8) != 0 ? flood(to, to + 8, from, start + 7) : copy(to, from, start, 8);
    }
  }

  const ptx::Instruction& source_;
  std::span<const OperandValue> in_, out_;
  unsigned bits_;
  std::vector<Wire>& wires_;
};

std::optional<Wiring> Wiring::of(const sim::Instruction& instruction) {
  using enum Kind;
  struct Form {
    std::string_view opcode;  // without its types
    Kind kind;
    std::size_t controls = 0;  // the last sources
  };
  constexpr Form forms[] = {{"mov", move},
                            {"and", both},
                            {"or", either},
                            {"xor", bitwise},
                            {"not", bitwise},
                            {"lop3", bitwise},
                            {"add", sum},
                            {"sub", sum},
                            {"mul.lo", product},
                            {"mad.lo", product},
                            {"cvt", convert},
                            {"shl", left, 1},
                            {"shr", right, 1},
                            {"shf.l.wrap", funnel_left, 1},
                            {"shf.l.clamp", funnel_left, 1},
                            {"shf.r.wrap", funnel_right, 1},
                            {"shf.r.clamp", funnel_right, 1},
                            {"bfe", extract, 2},
                            {"bfi", insert, 2},
                            {"prmt", permute, 1}};
  const auto in = instruction.operands->sources, out = instruction.operands->destinations;
  if (in.empty() || instruction.writes.empty() || instruction.writes.size() > most_wired_rows) return std::nullopt;
  std::string_view opcode = instruction.source->opcode;
  const std::string_view name = instruction.source->name();
  for (int types = name == "cvt" ? 2 : 1; types > 0; --types) opcode = opcode.substr(0, opcode.rfind('.'));
  const Form* form = std::ranges::find(forms, name == "mov" ? name : opcode, &Form::opcode);
  if (form == std::end(forms) || out[0].type == ptx::Type::pred) return std::nullopt;
  if (form->kind != move && (out.size() > 1 || ptx::is_float(out[0].type) || ptx::is_float(in[0].type)))
    return std::nullopt;

  Wiring wiring(instruction, form->kind);
  Maker maker(instruction, wiring.wires_);
  // The decoder need not list a constant among the sources.
  const std::size_t sources = instruction.source->operands.size() - 1;
  std::vector<std::uint32_t> constants;
  for (std::size_t index = sources - form->controls; index < sources; ++index) {
    if (const auto value = maker.constant(index)) constants.push_back(*value);
  }
  if (constants.size() == form->controls) {
    maker.connect(form->kind, constants);
  } else if (in.size() == sources) {
    wiring.controls_ = in.last(form->controls);
  } else {
    return std::nullopt;
  }
  return wiring;
}

void Wiring::connect(std::span<const std::uint32_t> controls, std::vector<Wire>& wires) const {
  wires.clear();
  Maker(*instruction_, wires).connect(kind_, controls);
}

}  // namespace stile::audit
