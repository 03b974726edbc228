#include "ptx/scrub.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "ptx/lexer.hpp"
#include "ptx/program.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::ptx {
namespace {

constexpr int barrier_count = 16;

// What a kernel and the functions that it may call make use of.
struct Usage {
  const Program& program;
  std::set<std::size_t> shared = {}, functions = {}, tables = {};
  unsigned barriers = 0;  // a bit for each that may be in use
  const Instruction* exit_in_function = nullptr;

  void add(const Operand& operand) {
    if (operand.kind == Operand::Kind::variable) {
      const Variable& variable = program.variables[operand.value];
      if (variable.space == Space::shared) shared.insert(operand.value);
      if (variable.space == Space::shared || !tables.insert(operand.value).second) return;
      for (const Variable::Relocation& relocation : variable.relocations) add(relocation.symbol);
    } else if (operand.kind == Operand::Kind::function && functions.insert(operand.value).second) {
      const Function& function = program.functions[operand.value];
      add(function.alias_of ? program.functions[*function.alias_of] : function);
    }
    for (const Operand& element : operand.elements) add(element);
  }

  void add(const Function& function) {
    for (const Instruction& instruction : function.body) {
      for (const Operand& operand : instruction.operands) add(operand);
      const std::string_view opcode = instruction.opcode;
      if (opcode == "exit" && !function.is_kernel) exit_in_function = &instruction;
      const std::size_t id = opcode.find(".red") == std::string_view::npos ? 0 : 1;
      if (!opcode.starts_with("bar") || opcode.starts_with("bar.warp") || id >= instruction.operands.size()) continue;
      // A number in a register could be any. Kernels count up from 0, so the last is taken to be free.
      const Operand& barrier = instruction.operands[id];
      barriers |= barrier.kind == Operand::Kind::integer ? 1U << barrier.value % barrier_count : 0x7fffU;
    }
  }
};

// The block's threads zero a variable from byte `first` on, in as many stores of `width` as fit.
std::string zero_loop(std::uint64_t width, std::string_view first, std::size_t number) {
  const std::string store = width == 16  ? "v4.b32 [$scrub_to], {0, 0, 0, 0}"
                            : width == 8 ? "b64 [$scrub_to], 0"
                                         : text("b{} [$scrub_to], 0", 8 * width);
  // The stores are volatile, since nothing reads what they write.
  return text(R"(  mad.lo.u32 $scrub_at, $scrub_thread, {0}, {1};
$scrub_loop{2}:
  add.u32 $scrub_to, $scrub_at, {0};
  setp.gt.u32 $scrub_done, $scrub_to, $scrub_bytes;
  @$scrub_done bra $scrub_end{2};
  add.u32 $scrub_to, $scrub_start, $scrub_at;
  st.volatile.shared.{3};
  mad.lo.u32 $scrub_at, $scrub_threads, {0}, $scrub_at;
  bra $scrub_loop{2};
$scrub_end{2}:
)",
              width, first, number, store);
}

std::string zero(const Variable& variable, std::size_t number) {
  const std::uint64_t width = std::min<std::uint64_t>(variable.alignment, 16);
  const std::string bytes = variable.external ? "%dynamic_smem_size" : std::to_string(variable.bytes);
  std::string code = text("  mov.u32 $scrub_start, {};\n  mov.u32 $scrub_bytes, {};\n", variable.name, bytes);
  code += zero_loop(width, "0", 2 * number);
  if (width == 1 || (!variable.external && variable.bytes % width == 0)) return code;
  return code + text("  and.b32 $scrub_tail, $scrub_bytes, -{};\n", width) +
         zero_loop(1, "$scrub_tail", 2 * number + 1);
}

std::string epilogue(const Usage& usage) {
  std::string code = "  // Zero shared memory, once nothing is reading or writing it.\n$scrub:\n  {\n";
  if (usage.program.capability >= 80) code += "  cp.async.wait_all;\n";
  if (usage.program.capability >= 90) code += "  cp.async.bulk.commit_group;\n  cp.async.bulk.wait_group.read 0;\n";
  code += text(R"(  barrier.sync {};
  .reg .pred $scrub_done;
  .reg .b32 $scrub_thread, $scrub_threads, $scrub_start, $scrub_bytes, $scrub_tail, $scrub_at, $scrub_to;
  mov.u32 $scrub_thread, 0;
  mov.u32 $scrub_threads, 1;
)",
               std::countr_one(usage.barriers));
  for (const char axis : {'z', 'y', 'x'}) {
    code += text(R"(  mov.u32 $scrub_at, %tid.{0};
  mov.u32 $scrub_to, %ntid.{0};
  mad.lo.u32 $scrub_thread, $scrub_thread, $scrub_to, $scrub_at;
  mul.lo.u32 $scrub_threads, $scrub_threads, $scrub_to;
)",
                 axis);
  }
  for (const std::size_t index : usage.shared) code += zero(usage.program.variables[index], index);
  return code + "  }\n  ret;\n";
}

// A kernel's epilogue cannot name what a function or an inner block declares, so that moves up to the module. No
// line's number changes.
std::string with_shared_in_view(std::string_view text, std::string_view name) {
  Lexer in(text, name);
  const auto offset_of = [&](const Token& token) { return static_cast<std::size_t>(token.text.data() - text.data()); };
  std::string result(text), moved;
  std::size_t header_end = 0;
  int depth = 0, depth_in_view = 0;
  for (Token token, before; !in.at(Token::Kind::end); before = token) {
    token = in.next();
    depth += static_cast<int>(token.text == "{") - static_cast<int>(token.text == "}");
    if (before.text == ".address_size") header_end = offset_of(token) + token.text.size();
    if (token.text == ".entry" || token.text == ".func") depth_in_view = static_cast<int>(token.text == ".entry");
    if (token.text != ".shared" || depth <= depth_in_view) continue;
    const bool is_modifier = before.kind != Token::Kind::punctuation && before.text.end() == token.text.begin();
    if (is_modifier) continue;
    for (;; token = in.next()) {
      moved.append(" ").append(token.text);
      std::fill_n(&result[offset_of(token)], token.text.size(), ' ');
      if (token.text == ";" || in.at(Token::Kind::end)) break;
    }
  }
  return result.insert(header_end, moved);
}

class Rewriter {
 public:
  Rewriter(std::string_view text, std::string_view name) : text_(text), program_(parse(text, name)), in_(text, name) {}

  std::string run() {
    while (!in_.at(Token::Kind::end)) {
      if (in_.next().text != ".entry") continue;
      const std::string_view name = in_.next().text;
      // A declaration ends in a semicolon, but so does a .pragma ahead of a body.
      for (bool in_pragma = false; !in_.at("{") && (in_pragma || !in_.at(";")); in_.next()) {
        in_pragma = in_.at(".pragma") || (in_pragma && !in_.at(";"));
      }
      if (in_.at("{")) rewrite(*std::ranges::find(program_.functions, name, &Function::name));
    }
    return result_.append(text_.substr(copied_));
  }

 private:
  void rewrite(const Function& kernel) {
    Usage usage{program_};
    usage.add(kernel);
    if (usage.shared.empty()) return;
    if (usage.exit_in_function) refuse(kernel, usage.exit_in_function->line, "a function that it calls has `exit`");
    if (std::countr_one(usage.barriers) == barrier_count) refuse(kernel, kernel.line, "it uses all 16 barriers");
    std::set<std::string_view> names;
    for (const std::size_t index : usage.shared) {
      const Variable& variable = program_.variables[index];
      if (!names.insert(variable.name).second) refuse(kernel, variable.line, "two shared variables have one name");
    }

    std::set<int> leaving;
    for (const Instruction& instruction : kernel.body) {
      if (instruction.name() == "ret" || instruction.name() == "exit") leaving.insert(instruction.line);
    }
    Token token = in_.next();
    for (int depth = 1; depth > 0;) {
      token = in_.next();
      depth += static_cast<int>(token.text == "{") - static_cast<int>(token.text == "}");
      if ((token.text != "ret" && token.text != "exit") || !leaving.contains(token.line)) continue;
      if (in_.at(".uni") || in_.at(";")) replace(token, "bra $scrub", in_.at(";") ? token : in_.next());
    }
    replace(token, epilogue(usage) + "}", token);
  }

  void replace(const Token& first, const std::string& with, const Token& last) {
    result_.append(text_.data() + copied_, first.text.data()).append(with);
    copied_ = last.text.data() + last.text.size() - text_.data();
  }

  [[noreturn]] void refuse(const Function& kernel, int line, std::string_view cause) const {
    fail<InvalidArgument>("{}:{}: {} cannot be given a scrub, because {}", program_.name, line, kernel.name, cause);
  }

  std::string_view text_;
  Program program_;
  Lexer in_;
  std::string result_;
  std::size_t copied_ = 0;
};

}  // namespace

std::string with_scrub(std::string_view text, std::string_view name) {
  return Rewriter(with_shared_in_view(text, name), name).run();
}

}  // namespace stile::ptx
