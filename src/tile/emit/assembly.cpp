// Inline assembly, with Triton's packing: the elements of an operand fill 32-bit registers, `pack` elements at a time.
#include <algorithm>
#include <cctype>

#include "support/text.hpp"
#include "tile/emit/numbers.hpp"
#include "tile/emit/ops.hpp"

namespace stile::tile {
namespace {

struct Constraint {
  bool is_output = false;
  Width width = Width::b32;
  int tied = -1;  // the output that an input shares its register with
};

std::vector<Constraint> parse_constraints(const Op& op) {
  std::vector<Constraint> constraints;
  std::string list = op.attributes.text("constraints") + ',';
  std::erase_if(list, [](char c) { return c == ' ' || c == '&' || c == '\n'; });
  for (std::size_t at = 0, end = 0; (end = list.find(',', at)) != std::string::npos; at = end + 1) {
    std::string item = list.substr(at, end - at);
    if (item.empty() || item[0] == '~') continue;
    Constraint& constraint = constraints.emplace_back(Constraint{item[0] == '='});
    item.erase(0, constraint.is_output ? 1 : 0);
    if (item == "h" || item == "c") {
      constraint.width = Width::b16;
    } else if (item == "l" || item == "d") {
      constraint.width = Width::b64;
    } else if (item == "b") {
      constraint.width = Width::pred;
    } else if (!item.empty() && item.size() < 4 &&
               std::ranges::all_of(item, [](char c) { return c >= '0' && c <= '9'; }) &&
               std::stoi(item) + 1 < std::ssize(constraints) && constraints[std::stoi(item)].is_output) {
      constraint.tied = std::stoi(item);
      constraint.width = constraints[constraint.tied].width;
    } else if (item != "r" && item != "f") {
      fail_at(op.location, text("the constraint '{}' is not one of b, c, h, r, f, l, d or an output's number", item));
    }
  }
  return constraints;
}

// Writes ${1} and ${1:r} as $1.
std::string pattern_of(const Op& op, std::size_t operands) {
  const std::string& source = op.attributes.text("text");
  std::string pattern;
  for (std::size_t at = 0; at < source.size(); ++at) {
    pattern += source[at];
    if (source[at] != '$') continue;
    const bool is_braced = source[at + 1] == '{';
    std::size_t end = at + (is_braced ? 2 : 1), index = 0;
    const std::size_t start = end;
    for (; source[end] >= '0' && source[end] <= '9' && index <= operands; ++end)
      index = index * 10 + (source[end] - '0');
    if (end == start) {
      at += source[at + 1] == '$' ? 1 : 0;
      continue;
    }
    if (index >= operands) fail_at(op.location, text("the assembly uses ${}, and has {} constraints", index, operands));
    pattern += std::to_string(index);
    at = is_braced ? std::min(source.find('}', end), source.size()) : end - 1;
  }
  return pattern;
}

// How many elements of a type share a register.
int sharing(const Type& type, int pack) { return type.is_bool() ? 1 : std::clamp(4 / type.element_bytes(), 1, pack); }

Operand fitted(Ptx& ptx, Operand value, Width width) {
  if (value.width == width) return value;
  if (width == Width::pred) return ptx.compare(text("ne.b{}", bits_of(value.width)), value, immediate(0, value.width));
  if (value.width == Width::pred) return ptx.select(value, immediate(1, width), immediate(0, width));
  return ptx.resize(value, width, false);
}

Operands run_once(Ptx& ptx, const Op& op, std::span<const Constraint> constraints, const std::string& body,
                  Operands inputs) {
  const std::size_t outputs = constraints.size() - inputs.size();
  std::vector<Width> widths;
  std::string pattern = "{\n";
  for (std::size_t i = 0; i < constraints.size(); ++i) {
    const Constraint& constraint = constraints[i];
    if (i < outputs) widths.push_back(constraint.width);
    if (i >= outputs) inputs[i - outputs] = fitted(ptx, inputs[i - outputs], constraint.width);
    if (constraint.tied < 0) continue;
    const std::string type = constraint.width == Width::pred ? "pred" : text("b{}", bits_of(constraint.width));
    pattern += text("mov.{} ${}, ${};\n", type, constraint.tied, i);
  }
  pattern += body + "\n}";
  if (!op.attributes.flag("impure")) return ptx.compute(widths, pattern, inputs);
  Operands results;
  for (const Width width : widths) results.push_back(ptx.variable(width));
  ptx.emit(pattern, results, inputs);
  return results;
}

// Each `pack` elements in turn make a pack. `given` and `made` stand for the op's operands and results.
Tiles apply_to_packs(Ptx& ptx, const Op& op, const Values& given, const Values& made, const Tiles& operands,
                     int count) {
  const int pack = static_cast<int>(op.attributes.integer("pack"));
  const std::vector<Constraint> constraints = parse_constraints(op);
  const auto registers_for = [&](const Values& values) {
    std::ptrdiff_t registers = 0;
    for (const Value* value : values) registers += (pack - 1) / sharing(value->type, pack) + 1;
    return registers;
  };
  const std::ptrdiff_t outputs = std::ranges::count(constraints, true, &Constraint::is_output);
  if (outputs != registers_for(made) || std::ssize(constraints) - outputs != registers_for(given)) {
    fail_at(op.location,
            text("with pack={} the assembly has {} outputs and {} inputs, but its constraints name {} and {}", pack,
                 registers_for(made), registers_for(given), outputs, std::ssize(constraints) - outputs));
  }
  const std::string body = pattern_of(op, constraints.size());

  Tiles results(made.size());
  for (int first = 0; first < count; first += pack) {
    Operands inputs;
    for (std::size_t k = 0; k < operands.size(); ++k) {
      const Type& type = given[k]->type;
      Operands group(operands[k].begin() + first, operands[k].begin() + std::min(first + pack, count));
      group.resize(pack, immediate(0, width_of(type)));
      if (sharing(type, pack) > 1) group = ptx.pack(group, type.element_bytes());
      for (const Operand input : group)
        inputs.push_back(pack > 1 || type.is_pointer() ? input : extended(ptx, input, type.element));
    }
    const Operands registers = run_once(ptx, op, constraints, body, inputs);
    auto next = registers.begin();
    for (std::size_t k = 0; k < results.size(); ++k) {
      const Type& type = made[k]->type;
      const bool is_packed = sharing(type, pack) > 1;
      while (std::ssize(results[k]) < first + pack) {
        const Operand output = fitted(ptx, *next++, is_packed ? Width::b32 : width_of(type));
        for (const Operand element : is_packed ? ptx.unpack({&output, 1}, type.element_bytes()) : Operands{output}) {
          results[k].push_back(element);
        }
      }
      results[k].resize(std::min(first + pack, count));
    }
  }
  return results;
}

}  // namespace

Tiles apply_assembly(Emitter& emitter, const Op& op, const Tiles& operands, int count) {
  const auto hands = static_cast<int>(op.attributes.flag("dealt") ? op.attributes.integer("pack") : 1);
  Values given, made;
  for (std::size_t k = 0; k < op.operands.size(); k += hands) given.push_back(op.operands[k]);
  for (std::size_t k = 0; k < op.results.size(); k += hands) made.push_back(op.results[k]);
  Tiles packs(given.size(), Operands(count * hands)), results(op.results.size());
  for (std::size_t k = 0; k < operands.size(); ++k) {
    for (int i = 0; i < count; ++i) packs[k / hands][i * hands + k % hands] = operands[k][i];
  }
  packs = apply_to_packs(emitter.ptx, op, given, made, packs, count * hands);
  for (std::size_t k = 0; k < results.size(); ++k) {
    for (int i = 0; i < count; ++i) results[k].push_back(packs[k / hands][i * hands + k % hands]);
  }
  return results;
}

}  // namespace stile::tile
