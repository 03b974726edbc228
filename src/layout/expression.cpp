// Evaluates an expression as it reads it.
//
//   expression = [pointer "o"] (swizzle ["o" [pointer "o"] [integer "o"] expression] | term ["o" expression])
//   term       = tuple [":" tuple] | "<" expressions ">" | "(" expressions ")" | name ["(" expressions ")"] {"." name}
//   swizzle    = "Sw" "<" integer "," integer "," integer ">"
//   pointer    = as CuTe prints one: smem_ptr[16b](unset)
#include <bit>

#include "layout/value.hpp"
#include "stile/detail/layout_functions.hpp"
#include "support/text.hpp"

namespace stile {
namespace layout {
namespace {

using detail::call_layout_function;

constexpr int max_nesting = 64;

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

class Evaluator : detail::NotationReader {
 public:
  explicit Evaluator(std::string_view line) : NotationReader(line.data(), static_cast<Index>(line.size())) {}

  LayoutValue whole_line() {
    const bool is_tensor = next_name().ends_with("ptr");
    LayoutValue value = expression();
    if (is_tensor) accept(':');  // print_tensor ends its heading with one
    if (!at_end()) fail("the end of the expression");
    return value;
  }

 private:
  LayoutValue expression() {
    if (++nesting_ > max_nesting) {
      refuse("column ", column(), ": the expression nests more than ", max_nesting, " deep, which is the limit");
    }
    accept_pointer();
    const std::string_view name = next_name();
    LayoutValue value = name == "Sw" || name == "Swizzle" || name == "S" ? swizzled() : term();
    if (accept_compose()) {
      const LayoutValue operands[] = {value, expression()};
      value = call_layout_function("composition", operands);
    }
    --nesting_;
    return value;
  }

  LayoutValue term() {
    if (is_letter(peek())) return named();
    if (peek() == '<') return call_layout_function("by_mode", list('>'));
    if (peek() == '(' && brackets_hold_layouts()) return call_layout_function("by_mode", list(')'));
    if (peek() != '(' && peek() != '_' && peek() != '-' && !is_digit(peek())) fail("a layout, a tuple or a function");
    const Tuple values = tuple();
    if (peek() == ':') return layout(values);
    return values;
  }

  LayoutValue named() {
    const Index first_column = column();
    const std::string_view name = take_name();
    if (is_atom_name(name)) {
      std::vector<std::string_view> words = {name};
      while (accept('.')) words.push_back(take_name());
      return named_atom(words);
    }
    if (!is_function_name(name)) {
      stile::fail<InvalidArgument>(
          "column {}: no function or atom is called '{:.40}'; `stile layout --list` names them", first_column, name);
    }
    if (peek() != '(') fail("'(' and arguments");
    LayoutValue value = call_layout_function(name, list(')'));
    while (accept('.')) value = member_of(value, take_name());
    return value;
  }

  std::vector<LayoutValue> list(char closing) {
    ++position_;
    std::vector<LayoutValue> values;
    values.reserve(2);
    do {
      if (values.size() == max_leaves) {
        refuse("column ", column(), ": more than ", max_leaves, " entries, which is the limit");
      }
      values.push_back(expression());
    } while (accept(','));
    expect(closing, closing == ')' ? "',' or ')'" : "',' or '>'");
    return values;
  }

  // CuTe prints a by-mode tiler as (_3:_4,_8:_2).
  bool brackets_hold_layouts() const {
    bool has_colon = false;
    for (Index ahead = 1, level = 1; here(ahead) != '\0'; ++ahead) {
      has_colon = has_colon || here(ahead) == ':';
      level += here(ahead) == '(' ? 1 : here(ahead) == ')' ? -1 : 0;
      if (level == 0) return has_colon;
    }
    return false;
  }

  LayoutValue swizzled() {
    take_name();
    expect('<', "'<', as in Sw<3,3,3>");
    const Index bits = integer();
    expect(',', "','");
    const Index base = integer();
    expect(',', "','");
    Swizzle swizzle = make_swizzle(bits, base, integer());
    expect('>', "'>'");
    if (!accept_compose() && !accept('_')) return swizzle;

    if (const Index element_bits = accept_pointer(); element_bits != 0) swizzle = in_elements(swizzle, element_bits);
    const Index offset = accept_offset();
    const Index first_column = column();
    const std::optional<Layout> inner = view_as<Layout>(expression());
    if (!inner) refuse("column ", first_column, ": expected a layout with no swizzle of its own");
    return SwizzledLayout{swizzle, *inner, offset};
  }

  // Ahead of a pointer, CuTe's swizzle acts on byte addresses.
  static Swizzle in_elements(const Swizzle& swizzle, Index element_bits) {
    const auto width = static_cast<unsigned long long>(element_bits);
    if (!std::has_single_bit(width)) refuse("elements of ", element_bits, " bits cannot be swizzled");
    return make_swizzle(swizzle.bits, swizzle.base + 3 - std::countr_zero(width), swizzle.shift);
  }

  // Skips "smem_ptr[16b](unset) o" and gives its element's bits, or 0 if there is no pointer here.
  Index accept_pointer() {
    if (!next_name().ends_with("ptr")) return 0;
    take_name();
    expect('[', "'[', as in smem_ptr[16b](unset)");
    const Index element_bits = integer();
    for (const char c : {'b', ']', '('}) expect(c, "a pointer such as smem_ptr[16b](unset)");
    while (is_letter(here()) || is_digit(here())) ++position_;
    expect(')', "')'");
    if (!accept_compose()) fail("'o' and a layout");
    return element_bits;
  }

  // The "_0 o" of "Sw<3,3,3> o _0 o L".
  Index accept_offset() {
    if (peek() != '_' && peek() != '-' && !is_digit(peek())) return 0;
    const Index start = position_;
    const Index offset = integer();
    if (accept_compose()) return offset;
    position_ = start;
    return 0;
  }

  bool accept_compose() { return peek() == 'o' && !is_letter(here(1)) && accept('o'); }

  std::string_view next_name() {
    Index length = 0;
    if (!is_letter(peek())) return {};
    while (is_letter(here(length)) || is_digit(here(length)) || here(length) == '_') ++length;
    return {chars_ + position_, static_cast<std::size_t>(length)};
  }

  std::string_view take_name() {
    const std::string_view name = next_name();
    if (name.empty()) fail("a name");
    position_ += static_cast<Index>(name.size());
    return name;
  }

  int nesting_ = 0;
};

}  // namespace
}  // namespace layout

LayoutValue evaluate_layout(std::string_view expression) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (expression.starts_with(byte_order_mark)) expression.remove_prefix(byte_order_mark.size());
  return layout::Evaluator(expression).whole_line();
}

}  // namespace stile
