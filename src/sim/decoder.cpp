#include "sim/decoder.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "ptx/constant.hpp"
#include "sim/exec/families.hpp"
#include "sim/linker.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

using Kind = ptx::Operand::Kind;

std::string_view first_word(std::string_view opcode) { return opcode.substr(0, opcode.find('.')); }

const Opcodes& opcodes_named(std::string_view name) {
  static const auto table = [] {
    std::unordered_map<std::string_view, Opcodes> by_name{{"", {}}};
    for (const auto family : families) {
      for (const Opcode& opcode : family()) by_name[first_word(opcode.name)].push_back(opcode);
    }
    return by_name;
  }();
  return table.at(table.contains(name) ? name : "");
}

const Opcode* find_opcode(std::string_view opcode, std::span<const std::string_view> modifiers) {
  Opcode::Types types = Opcode::Types::integer;
  for (const std::string_view modifier : modifiers) {
    if (const auto type = ptx::type_named(modifier)) {
      types = ptx::is_float(*type) ? Opcode::Types::floating : Opcode::Types::integer;
    }
  }
  const Opcode* best = nullptr;
  for (const Opcode& entry : opcodes_named(first_word(opcode))) {
    const std::size_t length = entry.name.size();
    const bool matches = opcode.starts_with(entry.name) && (opcode.size() == length || opcode[length] == '.') &&
                         (entry.types == Opcode::Types::any || entry.types == types);
    if (matches && (best == nullptr || length > best->name.size())) best = &entry;
  }
  return best;
}

}  // namespace

Decoder::Decoder(Linker& linker, const ptx::Instruction& source)
    : linker_(linker), source_(source), name_(source.name()) {
  for (std::string_view rest = std::string_view(source.opcode).substr(name_.size()); !rest.empty();) {
    modifiers_.push_back(first_word(rest.substr(1)));
    rest.remove_prefix(modifiers_.back().size() + 1);
  }
}

Instruction Decoder::decode() {
  const Opcode* opcode = find_opcode(source_.opcode, modifiers_);
  if (opcode == nullptr) unsupported();
  modifiers_.erase(modifiers_.begin(), modifiers_.begin() + std::count(opcode->name.begin(), opcode->name.end(), '.'));
  if (source_.guard) {
    instruction_.guard = source(*source_.guard, Type::pred);
    instruction_.guarded = true;
    reads_.clear();
    sources_.clear();
  }
  opcode->decode(*this);
  if (!modifiers_.empty()) unsupported(text("it has the modifier .{}", modifiers_.front()));
  if (operands_left() > 0) malformed(text("it takes {} operands, not {}", next_operand_, source_.operands.size()));
  instruction_.source = &source_;
  instruction_.reads = keep_all(reads_);
  instruction_.writes = keep_all(writes_);
  instruction_.operands = keep(OperandList{keep_all(sources_), keep_all(destinations_), keep_all(addresses_)});
  return instruction_;
}

bool Decoder::flag(std::string_view modifier) { return optional_choice({modifier}).has_value(); }

bool Decoder::has(std::string_view modifier) const {
  return std::find(modifiers_.begin(), modifiers_.end(), modifier) != modifiers_.end();
}

std::optional<unsigned> Decoder::optional_choice(std::initializer_list<std::string_view> modifiers) {
  const auto taken = std::find_first_of(modifiers_.begin(), modifiers_.end(), modifiers.begin(), modifiers.end());
  if (taken == modifiers_.end()) return std::nullopt;
  const auto index = std::find(modifiers.begin(), modifiers.end(), *taken) - modifiers.begin();
  modifiers_.erase(taken);
  return index;
}

unsigned Decoder::choice(std::initializer_list<std::string_view> modifiers) {
  const std::optional<unsigned> index = optional_choice(modifiers);
  if (!index) missing(text(".{}", fmt::join(modifiers, " or .")));
  return *index;
}

std::string_view Decoder::modifier_starting(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_) {
    if (modifier.starts_with(prefix) && flag(modifier)) return modifier;
  }
  return {};
}

std::optional<Type> Decoder::optional_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = ptx::type_named(modifier); type && flag(modifier)) return type;
  }
  return std::nullopt;
}

Type Decoder::type(std::initializer_list<Type> allowed) {
  const std::optional<Type> type = optional_type();
  if (!type) missing("a type");
  if (allowed.size() != 0 && std::find(allowed.begin(), allowed.end(), *type) == allowed.end()) {
    unsupported(text("it has the type .{}", ptx::name_of(*type)));
  }
  return *type;
}

// A modifier that we do not know may stand for the one that is wanted.
void Decoder::missing(const std::string& wanted) const {
  if (modifiers_.empty()) malformed("it needs " + wanted);
  unsupported("it lacks " + wanted);
}

Address::Space Decoder::space() {
  using enum Address::Space;
  constexpr Address::Space spaces[] = {global,   shared,    shared,    shared_cluster, local,
                                       constant, parameter, parameter, parameter};
  const std::optional<unsigned> index = optional_choice(
      {"global", "shared", "shared::cta", "shared::cluster", "local", "const", "param", "param::entry", "param::func"});
  return index ? spaces[*index] : generic;
}

const ptx::Operand& Decoder::peek(std::size_t ahead) const {
  if (operands_left() <= ahead) malformed(text("it needs more than {} operands", source_.operands.size()));
  return source_.operands[next_operand_ + ahead];
}

bool Decoder::next_is_predicate() const {
  return peek().kind == Kind::reg && linker_.routine().function->registers[peek().value] == Type::pred;
}

Register Decoder::constant(std::uint64_t bits) { return linker_.immediate(bits); }

const ptx::Operand& Decoder::take() {
  const ptx::Operand& operand = peek();
  ++next_operand_;
  return operand;
}

Register Decoder::source(Type type) { return source(take(), type); }

Register Decoder::destination(Type type) { return destination(take(), type); }

Register Decoder::source(const ptx::Operand& operand, Type type) {
  check_plain(operand, type);
  const std::size_t rows_before = reads_.size();
  Register result;
  if (operand.kind == Kind::reg) {
    result = declared(operand, type, zero_row, &reads_);
  } else if (type == Type::b128) {
    malformed("a .b128 operand must be a register");
  } else if (operand.kind == Kind::integer || operand.kind == Kind::float32 || operand.kind == Kind::float64) {
    const std::optional<std::uint64_t> bits = ptx::bits_as(operand, type);
    if (!bits) malformed(text("a floating-point constant cannot be a .{}", ptx::name_of(type)));
    result = linker_.immediate(ptx::bits_of(type) == 64 ? *bits : static_cast<std::uint32_t>(*bits));
  } else {
    result = symbol(operand);
  }
  result.negated = operand.negated;
  sources_.push_back({result, type, static_cast<std::uint8_t>(reads_.size() - rows_before)});
  return result;
}

Register Decoder::symbol(const ptx::Operand& operand) {
  if (operand.kind == Kind::function) return linker_.immediate(linker_.module().address_of(operand));
  if (operand.kind == Kind::special) {
    const std::optional<Register> special = linker_.special_register(operand.name);
    if (!special) unsupported(text("it reads {}", operand.name));
    return *special;
  }
  if (operand.kind != Kind::variable) malformed(text("operand {} must be a register or a constant", next_operand_));
  const Address address = linker_.address_of(operand);
  if (address.offset == 0) return address.base;
  if (address.base.low != zero_row) unsupported("only mov and cvta take the address of a local variable");
  return linker_.immediate(address.offset);
}

Register Decoder::destination(const ptx::Operand& operand, Type type) {
  if (operand.kind == Kind::sink) return destinations_.emplace_back(OperandValue{{sink_row, sink_row}, type}).reg;
  if (operand.kind != Kind::reg || operand.negated) malformed(text("operand {} must be a register", next_operand_));
  check_plain(operand, type);
  const std::size_t rows_before = writes_.size();
  const Register result = declared(operand, type, sink_row, &writes_);
  destinations_.push_back({result, type, static_cast<std::uint8_t>(writes_.size() - rows_before)});
  return result;
}

void Decoder::check_plain(const ptx::Operand& operand, Type type) const {
  if (&operand == selected_) return;
  if (operand.kind == Kind::reg && !operand.name.empty()) malformed(text("it takes no selector .{}", operand.name));
  if (operand.negated && type != Type::pred) malformed(text("operand {} cannot be negated", next_operand_));
}

Register Decoder::declared(const ptx::Operand& operand, Type type, Row no_high, std::vector<Row>* rows) {
  const Type declared_type = linker_.routine().function->registers[operand.value];
  const unsigned bits = ptx::bits_of(declared_type);
  if (bits < ptx::bits_of(type) || (declared_type == Type::pred) != (type == Type::pred)) {
    malformed(text("operand {} is a .{} register, where a .{} is needed", next_operand_, ptx::name_of(declared_type),
                   ptx::name_of(type)));
  }
  const Row low = linker_.row_of(operand.value);
  for (unsigned word = 0; word * 32 < bits; ++word) rows->push_back(low + word);
  return {low, bits > 32 ? low + 1 : no_high};
}

std::pair<Register, Register> Decoder::destinations(Type first, Type second) {
  const ptx::Operand& operand = take();
  if (operand.kind != Kind::pair) return {destination(operand, first), {sink_row, sink_row}};
  return {destination(operand.elements[0], first), destination(operand.elements[1], second)};
}

std::span<const ptx::Operand> Decoder::elements_of(const ptx::Operand& operand, std::size_t count) const {
  const auto elements = operand.kind == Kind::vector ? std::span(operand.elements) : std::span(&operand, 1);
  if (elements.size() != count) {
    malformed(text("operand {} must have {} elements, not {}", next_operand_, count, elements.size()));
  }
  return elements;
}

Registers Decoder::source_vector(Type type, std::size_t count) { return source_vector(take(), type, count); }

Registers Decoder::source_vector(const ptx::Operand& operand, Type type, std::size_t count) {
  std::vector<Register> registers;
  for (const ptx::Operand& element : elements_of(operand, count)) {
    if (element.kind == Kind::sink) sources_.push_back({{}, type});
    registers.push_back(element.kind == Kind::sink ? Register{} : source(element, type));
  }
  return keep_all(registers);
}

Registers Decoder::destination_vector(Type type, std::size_t count) {
  std::vector<Register> registers;
  for (const ptx::Operand& element : elements_of(take(), count)) registers.push_back(destination(element, type));
  return keep_all(registers);
}

Registers Decoder::updated_vector(Type type, std::size_t count) {
  const std::size_t written = writes_.size();
  const Registers registers = destination_vector(type, count);
  reads_.insert(reads_.end(), writes_.begin() + written, writes_.end());
  sources_.insert(sources_.end(), destinations_.end() - count, destinations_.end());
  return registers;
}

std::int64_t Decoder::immediate() {
  const ptx::Operand& operand = take();
  if (operand.kind != Kind::integer) malformed(text("operand {} must be an integer constant", next_operand_));
  return static_cast<std::int64_t>(operand.value);
}

Address Decoder::address(Address::Space space) {
  const ptx::Operand& operand = take();
  if (operand.kind == Kind::variable) return address(operand, space);  // array[index]
  if (operand.kind != Kind::address || operand.elements.size() != 1) {
    malformed(text("operand {} must be an address in brackets", next_operand_));
  }
  return address(operand, space);
}

Address Decoder::address(const ptx::Operand& operand, Address::Space space) {
  const bool bracketed = operand.kind == Kind::address;
  const ptx::Operand& base = bracketed ? operand.elements.front() : operand;
  const std::int64_t offset = bracketed ? operand.offset : 0;
  if (base.kind != Kind::variable) {
    const Address address{space, source(base, base.kind == Kind::reg ? Type::b32 : Type::b64), offset};
    sources_.pop_back();
    return addresses_.emplace_back(address);
  }
  Address address = linker_.address_of(base);
  address.offset += static_cast<std::uint64_t>(offset);
  const Address::Space named = space == Address::Space::shared_cluster ? Address::Space::shared : space;
  const bool in_frame = named == Address::Space::local && address.space == Address::Space::parameter;
  if (space != Address::Space::generic && named != address.space && !in_frame) {
    malformed(text("`{}` is in another state space", linker_.program().variables[base.value].name));
  }
  if (space != Address::Space::generic) address.space = space;
  return addresses_.emplace_back(address);
}

std::string_view Decoder::selector() {
  selected_ = &peek();
  return selected_->kind == Kind::reg ? std::string_view(selected_->name) : std::string_view();
}

Register Decoder::carry_in() { return {reads_.emplace_back(carry_row), zero_row}; }

Register Decoder::carry_out() { return {writes_.emplace_back(carry_row), sink_row}; }

void Decoder::meet(Register members, Register offer) {
  instruction_.meeting = Meeting::members;
  instruction_.members = members;
  instruction_.offer = offer;
}

void* Decoder::allocate(std::size_t bytes, std::size_t alignment) { return linker_.allocate(bytes, alignment); }

void Decoder::unsupported(const std::string& why) const {
  fail<NoVerdict>("{}:{}: the simulator does not support `{}`{}{}", linker_.program().name, source_.line,
                  source_.opcode, why.empty() ? "" : ": ", why);
}

void Decoder::malformed(const std::string& why) const {
  fail<InvalidArgument>("{}:{}: `{}` is malformed: {}", linker_.program().name, source_.line, source_.opcode, why);
}

}  // namespace stile::sim
