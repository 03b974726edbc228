#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include <unistd.h>

#include "cli/command.hpp"
#include "stile/detail/layout_functions.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile::cli {
namespace {

void list_functions() {
  for (const detail::LayoutFunction& function : detail::layout_functions())
    print(text("{}\n    {}\n", usage_of(function), function.help));
  print(
      "\nAtoms go by their PTX names:\n"
      "    wgmma.m64n128k16, mma.m16n8k16, mma.m16n8k8.tf32, each with .a, .b and .c\n"
      "    ldmatrix.x4, stmatrix.x2.trans, each with .addresses and .registers\n");
}

// False if the line is refused.
bool answer_line(std::string_view line) {
  if (line.find_first_not_of(" \t\xEF\xBB\xBF") == std::string::npos) return true;  // Blank, or a byte-order mark.
  try {
    print(to_string(evaluate_layout(line)) + '\n');
    return true;
  } catch (const InvalidArgument& refusal) {
    print(text("error: {}\n", refusal.what()));
    return false;
  }
}

Status evaluate_lines() {
  std::ios::sync_with_stdio(false);
  Status status = Status::fine;
  for (std::string line; std::getline(std::cin, line);) {
    for (std::size_t start = 0, end = 0; start < line.size(); start = end + 1) {
      end = std::min(line.find('\r', start), line.size());
      if (!answer_line(std::string_view(line).substr(start, end - start))) status = Status::bad_input;
    }
    // Whoever is typing, or driving us through a pipe, may be waiting for this answer.
    if (std::cin.rdbuf()->in_avail() <= 0) std::fflush(stdout);
  }
  if (std::cin.bad()) throw InvalidArgument("cannot read standard input");
  return status;
}

class LayoutCommand final : public Command {
 public:
  std::vector<Option> options() override {
    return {
        {"EXPR", &words_, "Such as 'zipped_divide((8,8):(8,1), (4,2))', or - to read one from each line of input"},
        {"--grid", &grid_, "Draw the result, in colour on a terminal"},
        {"--color", &color_, "Draw it in colour even into a pipe"},
        {"--svg", &svg_path_, "Draw it into this SVG file"},
        {"--memory", &memory_, "Analyze how the threads of EXPR access a tile with this layout"},
        {"--dtype", &dtype_, "The type of that tile's elements"},
        {"--max-vector-bytes", &max_vector_bytes_, "The widest access that a thread makes"},
        {"--list", &list_, "List the functions and atoms"},
    };
  }

  Status run() override {
    std::string expression;
    for (const std::string& word : words_) expression += (expression.empty() ? "" : " ") + word;
    if (list_) {
      list_functions();
      return Status::fine;
    }
    if (words_.empty()) throw InvalidArgument("give an expression, as in: stile layout '(4,8):(8,1)' --grid");
    if (expression != "-") return show(expression);
    if (grid_ || color_ || !svg_path_.empty() || !memory_.empty()) {
      throw InvalidArgument("--grid, --color, --svg and --memory need one expression in place of -");
    }
    return evaluate_lines();
  }

 private:
  Status show(const std::string& expression) const {
    const LayoutValue value = evaluate_layout(expression);
    const bool color = color_ || (isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr);
    std::string output = grid_ || color_ ? to_grid(value, color) : to_string(value) + '\n';
    if (!memory_.empty())
      output += to_string(analyze_access(value, memory(), parse_dtype(dtype_), max_vector_bytes_)) + '\n';
    if (!svg_path_.empty()) write_file(svg_path_, to_svg(value, expression));
    print(output);
    return Status::fine;
  }

  LayoutValue memory() const {
    try {
      return evaluate_layout(memory_);
    } catch (const InvalidArgument& refusal) {
      fail<InvalidArgument>("--memory: {}", refusal.what());
    }
  }

  std::vector<std::string> words_;
  std::string svg_path_;
  std::string memory_;
  std::string dtype_ = "bfloat16";
  std::int64_t max_vector_bytes_ = 16;
  bool grid_ = false;
  bool color_ = false;
  bool list_ = false;
};

const Registration<LayoutCommand> layout_command("layout", "Work out, draw or analyze a layout");

}  // namespace
}  // namespace stile::cli
