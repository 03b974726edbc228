// Reads what print.cpp writes. Line breaks count as spaces, and `#` starts a comment.
#include <algorithm>
#include <cctype>
#include <charconv>

#include "stile/error.hpp"
#include "stile/tile/ir.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"
#include "tile/ir/text_form.hpp"

namespace stile::tile {
namespace {

constexpr int deepest = 200;  // of blocks, and of inlined calls

class Scanner {
 public:
  Scanner(std::string_view text, std::string_view file) : whole_(text), rest_(text), file_(file) {}

  // The next character that is no space, or zero at the end.
  char peek() {
    while (!rest_.empty() && (std::isspace(static_cast<unsigned char>(rest_[0])) != 0 || rest_[0] == '#')) {
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find('\n'), rest_.size()) : 1);
    }
    return rest_.empty() ? '\0' : rest_[0];
  }

  // A name or a number.
  std::string_view peek_word() {
    peek();
    const auto* end = std::ranges::find_if(rest_, [](unsigned char c) {
      return std::isalnum(c) == 0 && std::string_view("_.+-").find(static_cast<char>(c)) == std::string_view::npos;
    });
    return {rest_.begin(), end};
  }

  std::string_view word(std::string_view what) {
    const std::string_view found = peek_word();
    if (found.empty()) expected(what);
    rest_.remove_prefix(found.size());
    return found;
  }

  bool accept(std::string_view wanted) {
    if (std::isalpha(wanted[0]) != 0 ? peek_word() != wanted : peek() != wanted[0]) return false;
    rest_.remove_prefix(wanted.size());
    return true;
  }

  void expect(std::string_view wanted) {
    if (!accept(wanted)) expected(text("'{}'", wanted));
  }

  template <class Number>
  Number number() {
    const std::string_view digits = peek_word();
    Number value{};
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error != std::errc{} || end != digits.end()) expected("a number in range");
    rest_.remove_prefix(digits.size());
    return value;
  }

  // In it, a backslash and two hexadecimal digits stand for a byte.
  std::string quoted() {
    expect("\"");
    std::string result;
    while (!rest_.starts_with('"')) {
      if (rest_.empty() || rest_[0] == '\n') refuse("a text lacks its closing quotation mark");
      unsigned char byte = rest_[0];
      const bool escaped = byte == '\\';
      if (escaped && (rest_.size() < 3 || std::from_chars(&rest_[1], &rest_[2] + 1, byte, 16).ptr != &rest_[2] + 1)) {
        refuse("a backslash must be followed by two hexadecimal digits");
      }
      result += static_cast<char>(byte);
      rest_.remove_prefix(escaped ? 3 : 1);
    }
    rest_.remove_prefix(1);
    return result;
  }

  // Items with commas between them, up to `close`.
  template <class Item>
  void list(std::string_view close, const Item& item) {
    for (bool first = true; !accept(close); first = false) {
      if (!first) expect(",");
      item();
    }
  }

  [[noreturn]] void expected(std::string_view what) {
    if (peek() == '\0') refuse(text("expected {}, but the file ends", what));
    refuse(text("expected {}, but found '{}'", what, rest_.substr(0, std::min(rest_.find_first_of(" \r\n"), 40UL))));
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    fail<InvalidArgument>("{}:{}: {}", file_, 1 + std::count(whole_.begin(), rest_.begin(), '\n'), cause);
  }

 private:
  std::string_view whole_, rest_, file_;
};

class Parser {
 public:
  Parser(std::string_view text, std::string_view file) : in_(text, file) {}

  Function parse() {
    in_.expect("stile.tile");
    if (const int version = in_.number<int>(); version != text_form_version) {
      in_.refuse(text("the format's version is {}, and this Stile reads {}; upgrade it", version, text_form_version));
    }
    std::vector<std::pair<Location, int>> lines;  // each with its caller's number
    while (in_.accept("line")) lines.push_back(read_line(static_cast<int>(lines.size())));
    in_.expect("kernel");
    Function function(in_.quoted());
    function_ = &function;
    std::vector<int> depths;
    for (auto& [location, caller] : lines) {
      if (depths.emplace_back(caller < 0 ? 0 : depths[caller] + 1) > deepest) in_.refuse("calls nest too deep");
      location.caller = caller < 0 ? nullptr : locations_[caller];
      locations_.push_back(function.location(std::move(location)));
    }
    function.attributes() = read_attributes();
    in_.expect("do");
    read_block(function.body(), 0);
    if (in_.peek() != '\0') in_.expected("the end of the file");
    return function;
  }

 private:
  int read_reference(std::size_t known) {
    if (!in_.accept("@")) return -1;
    const auto number = in_.number<unsigned>();
    if (number >= known) in_.refuse(text("@{} is not defined above", number));
    return static_cast<int>(number);
  }

  std::pair<Location, int> read_line(int number) {
    in_.expect("@");
    if (in_.number<int>() != number) in_.refuse(text("lines are numbered in order, so this one must be @{}", number));
    in_.expect("=");
    Location location{in_.quoted(), in_.number<int>(), in_.quoted()};
    return {std::move(location), read_reference(number)};
  }

  std::vector<int> read_integers() {
    std::vector<int> values;
    in_.list("]", [&] { values.push_back(in_.number<int>()); });
    return values;
  }

  Attribute read_attribute() {
    if (in_.peek() == '"') return in_.quoted();
    if (in_.accept("[")) return read_integers();
    if (in_.peek_word().find_first_not_of("-0123456789") == std::string_view::npos) return in_.number<std::int64_t>();
    return in_.number<double>();
  }

  Attributes read_attributes() {
    Attributes attributes;
    if (!in_.accept("{")) return attributes;
    in_.list("}", [&] {
      const std::string_view name = in_.word("an attribute");
      if (attributes.size() == 64) in_.refuse("there are too many attributes");
      if (attributes.find(name)) in_.refuse(text("the attribute '{}' is given twice", name));
      in_.expect("=");
      attributes.emplace_back(name, read_attribute());
    });
    return attributes;
  }

  Type read_type() {
    using enum Type::Kind;
    Type type;
    type.kind = in_.accept("*") ? pointer : in_.accept("shared") ? shared : in_.accept("barrier") ? barrier : number;
    const std::string_view element = type.kind == barrier ? "uint64" : in_.word("a type");
    try {
      type.element = parse_dtype(element);
    } catch (const InvalidArgument& error) {
      in_.refuse(error.what());
    }
    if (in_.accept("[")) type.shape = read_integers();
    if (in_.peek() == '"') type.layout = in_.quoted();
    return type;
  }

  Value* read_definition() {
    in_.expect("%");
    const std::string_view label = in_.word("a value's number");
    std::string name = in_.peek() == '"' ? in_.quoted() : "";
    in_.expect(":");
    Value* value = function_->new_value(read_type());
    value->name = std::move(name);
    if (!values_.emplace(label, value).second) in_.refuse(text("%{} is defined twice", label));
    return value;
  }

  Values read_uses() {
    Values values;
    in_.expect("(");
    in_.list(")", [&] {
      in_.expect("%");
      const std::string_view label = in_.word("a value's number");
      if (!values_.contains(label)) in_.refuse(text("%{} is not defined above", label));
      values.push_back(values_[label]);
    });
    return values;
  }

  Opcode read_opcode() {
#define STILE_TILE_ENTRY(name, effect) {#name, Opcode::name},
    static const std::unordered_map<std::string_view, Opcode> opcodes{STILE_TILE_OPCODES(STILE_TILE_ENTRY)};
    if (!opcodes.contains(in_.peek_word())) in_.expected("an op");
    return opcodes.at(in_.word("an op"));
  }

  Op* read_op(int depth) {
    Values results;
    if (in_.peek() == '%') in_.list("=", [&] { results.push_back(read_definition()); });
    Op* op = function_->new_op(read_opcode());
    op->results = std::move(results);
    for (Value* result : op->results) result->definition = op;
    op->operands = read_uses();
    op->attributes = read_attributes();
    if (const int line = read_reference(locations_.size()); line >= 0) op->location = locations_[line];
    while (in_.accept("do")) read_block(op->blocks.emplace_back(), depth + 1);
    return op;
  }

  void read_block(Block& block, int depth) {
    if (depth > deepest) in_.refuse("blocks nest too deep");
    in_.expect("(");
    in_.list(")", [&] { block.arguments.push_back(read_definition()); });
    while (!in_.accept("end")) block.ops.push_back(read_op(depth));
    block.results = read_uses();
  }

  Scanner in_;
  Function* function_ = nullptr;
  std::vector<const Location*> locations_;
  std::unordered_map<std::string_view, Value*> values_;
};

}  // namespace

Function parse(std::string_view text, std::string_view name) {
  Function function = Parser(plain_text(text, name), name).parse();
  try {
    verify(function);
  } catch (const CompileError& error) {
    fail<CompileError>("{}: {}", name, error.what());
  }
  return function;
}

}  // namespace stile::tile
