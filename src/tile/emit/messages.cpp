// print and require, through the driver's vprintf and __assertfail.
#include <fmt/ranges.h>

#include "support/text.hpp"
#include "tile/emit/numbers.hpp"
#include "tile/emit/ops.hpp"

namespace stile::tile {
namespace {

// Its generic address.
Operand global_text(Ptx& ptx, const std::string& words) {
  const std::string name = ptx.new_label() + "_text";
  const std::vector<unsigned char> bytes(words.c_str(), words.c_str() + words.size() + 1);
  ptx.add_global(text(".global .b8 {}[{}] = {{{:d}}}", name, bytes.size(), fmt::join(bytes, ", ")));
  const Width width = Width::b64;
  return ptx.compute({&width, 1}, text("cvta.global.u64 $0, {}", name), {}).front();
}

void call_printf(Emitter& emitter, Operand format, const Operands& arguments, Operand guard) {
  Ptx& ptx = emitter.ptx;
  ptx.add_global(".extern .func (.param .b32 status) vprintf(.param .b64 format, .param .b64 arguments)");
  std::string pattern = text("{{\n\t.local .align 8 .b8 list[{}];\n\t.reg .b64 address;\n", 8 * arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) pattern += text("\tst.local.b64 [list+{}], ${};\n", 8 * i, i + 1);
  pattern +=
      "\tcvta.local.u64 address, list;\n\t.param .b64 format;\n\t.param .b64 arguments;\n\t.param .b32 status;\n"
      "\tst.param.b64 [format], $0;\n\tst.param.b64 [arguments], address;\n"
      "\tcall (status), vprintf, (format, arguments);\n\t}";
  Operands inputs = arguments;
  inputs.insert(inputs.begin(), format);
  emitter.when(guard, [&] { ptx.emit(pattern, {}, inputs); });
}

// Elements as 64 bits each, and their format.
std::pair<Operands, std::string> printable(Emitter& emitter, const Operands& elements, const Type& type, bool in_hex) {
  const auto as = [&](DType from, DType to) {
    return convert(emitter.ptx, emitter.compute_capability(), elements, from, to);
  };
  if (type.is_pointer()) return {elements, "%p"};
  if (in_hex && !type.is_bool()) {
    const int bytes = type.element_bytes();
    const DType bits = bytes == 1   ? DType::uint8
                       : bytes == 2 ? DType::uint16
                       : bytes == 4 ? DType::uint32
                                    : DType::uint64;
    return {as(bits, DType::uint64), text("0x%0{}llx", 2 * bytes)};
  }
  if (type.is_real()) return {as(type.element, DType::float64), "%f"};
  return {as(type.element, DType::int64), type.is_signed() ? "%lld" : "%llu"};
}

}  // namespace

void emit_print(Emitter& emitter, const Op& op) {
  Ptx& ptx = emitter.ptx;
  Operands start;
  for (const char axis : {'x', 'y', 'z'})
    start.push_back(ptx.resize(ptx.special(text("%ctaid.{}", axis)), Width::b64, false));
  const Operand prefix = global_text(ptx, op.attributes.text("prefix"));
  const std::string program = "pid (%llu, %llu, %llu) ";
  if (op.operands.empty()) {
    start.push_back(prefix);
    call_printf(emitter, global_text(ptx, program + "%s\n"), start,
                ptx.compare("eq.s32", emitter.thread(), immediate(0)));
  }
  for (std::size_t i = 0; i < op.operands.size(); ++i) {
    const Value* operand = op.operands[i];
    const Distribution held = emitter.distribution(operand);
    const auto [elements, number] =
        printable(emitter, emitter.get(operand, held), operand->type, op.attributes.flag("hex"));
    const Operand format = global_text(
        ptx, text("{}idx ({}) %s{}{}\n", program, fmt::join(std::vector<std::string_view>(held.rank(), "%llu"), ", "),
                  op.operands.size() > 1 ? text("(operand {}) ", i) : "", number));
    for (int value = 0; value < held.values(); ++value) {
      Operands arguments = start;
      for (int axis = 0; axis < held.rank(); ++axis) {
        arguments.push_back(ptx.resize(emitter.coordinate(held, value, axis), Width::b64, false));
      }
      arguments.insert(arguments.end(), {prefix, elements[value]});
      call_printf(emitter, format, arguments, ptx.bit_and(emitter.is_owner(held), emitter.is_inside(held, value)));
    }
  }
}

void emit_require(Emitter& emitter, const Op& op) {
  Ptx& ptx = emitter.ptx;
  const Distribution held = emitter.distribution(op.operands[0]);
  const Operands conditions = emitter.get(op.operands[0], held);
  Operand fails = never;
  for (int value = 0; value < held.values(); ++value) {
    fails = ptx.bit_or(fails, ptx.bit_and(ptx.negation(conditions[value]), emitter.is_inside(held, value)));
  }
  ptx.add_global(
      ".extern .func __assertfail(.param .b64 message, .param .b64 file, .param .b32 line, .param .b64 function, "
      ".param .b64 size)");
  const Location where = op.location ? *op.location : Location{"unknown"};
  emitter.when(ptx.bit_and(fails, emitter.is_owner(held)), [&] {
    const Operands inputs{global_text(ptx, op.attributes.text("message")), global_text(ptx, where.file),
                          immediate(where.line), global_text(ptx, where.function), immediate(1, Width::b64)};
    std::string pattern = "{\n";
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      pattern += text("\t.param .b{0} given{1};\n\tst.param.b{0} [given{1}], ${1};\n", bits_of(inputs[i].width), i);
    }
    ptx.emit(pattern + "\tcall __assertfail, (given0, given1, given2, given3, given4);\n\t}", {}, inputs);
  });
}

}  // namespace stile::tile
