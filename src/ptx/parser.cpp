#include "ptx/parser.hpp"

#include <charconv>
#include <utility>

#include "ptx/constant.hpp"
#include "support/text.hpp"

namespace stile::ptx {
namespace {

std::uint32_t parse_extent(Lexer& lexer) {
  const int line = lexer.peek().line;
  const auto extent = static_cast<std::uint32_t>(parse_count(lexer, 65535, "this directive's value"));
  if (extent == 0) lexer.malformed(line, "this directive's value is 0; it must be at least 1");
  return extent;
}

std::array<std::uint32_t, 3> parse_extents(Lexer& lexer) {
  std::array<std::uint32_t, 3> extents{parse_extent(lexer), 1, 1};
  for (std::size_t axis = 1; axis < extents.size() && lexer.accept(","); ++axis) extents[axis] = parse_extent(lexer);
  return extents;
}

}  // namespace

Parser::Parser(std::string_view text, std::string_view name) : lexer_(text, name) { program_.name = name; }

Program Parser::parse() && {
  parse_header();
  while (!lexer_.at(Token::Kind::end)) parse_module_statement();
  locations_.finish();
  return std::move(program_);
}

void Parser::parse_header() {
  if (!lexer_.accept(".version")) lexer_.expected("`.version`, with which PTX begins");
  parse_literal(lexer_);
  lexer_.expect(".target");
  const Token target = lexer_.expect(Token::Kind::name, "a target such as sm_90a");
  constexpr std::string_view prefix = "sm_";
  if (!target.text.starts_with(prefix) ||
      std::from_chars(target.text.data() + prefix.size(), target.text.data() + target.text.size(), program_.capability)
              .ec != std::errc{}) {
    lexer_.malformed(target.line, text("`{}` is not a target such as sm_90a", target.text));
  }
  program_.target = target.text;
  while (lexer_.accept(",")) lexer_.expect(Token::Kind::name, "a target option");
  if (lexer_.accept(".address_size") && parse_count(lexer_, 64, "the address size") != 64) {
    lexer_.unsupported(target.line, "an .address_size other than 64");
  }
}

void Parser::parse_module_statement() {
  if (lexer_.at(".file")) return locations_.parse_file();
  if (lexer_.at(".loc")) return locations_.parse_loc();
  if (lexer_.accept(".section")) return skip_section();
  if (lexer_.accept(".pragma")) return skip_past(";");
  if (lexer_.accept(".alias")) return parse_alias();
  if (lexer_.accept(";")) return;

  const bool external = lexer_.accept(".extern");
  if (lexer_.at(".visible") || lexer_.at(".weak") || lexer_.at(".common")) lexer_.next();
  if (lexer_.at(".entry") || lexer_.at(".func")) return parse_function();
  if (!at_declaration()) lexer_.expected("a kernel, a function or a variable");
  parse_declaration(external);
}

void Parser::parse_function() {
  Function function;
  function.line = lexer_.peek().line;
  function.is_kernel = lexer_.next().text == ".entry";
  if (lexer_.accept(".attribute")) {
    skip_past(")");
    lexer_.expect(")");
  }

  // The results come before the name, which belongs to the module's scope.
  Lexer ahead = lexer_;
  if (ahead.at("(")) {
    while (!ahead.at(Token::Kind::end) && ahead.next().text != ")") continue;
  }
  const Token name = ahead.expect(Token::Kind::name, "the function's name");
  const std::size_t index = declare_function(name);
  function.name = name.text;

  scopes_.open_function(function);
  if (!function.is_kernel) function.results = parse_parameters();
  lexer_.expect(name.text);
  function.parameters = parse_parameters();
  parse_function_directives(function);
  function.defined = lexer_.at("{");
  if (function.defined) {
    locations_.current.reset();
    parse_block(function);
    function.body.push_back(
        {"ret", {}, {}, function.body.empty() ? name.line : function.body.back().line, locations_.current});
  } else if (!lexer_.accept(";")) {
    lexer_.expected("`{` or `;`");
  }
  scopes_.close();

  Function& known = program_.functions[index];
  if (known.defined && function.defined) lexer_.malformed(name.line, text("`{}` is defined twice", name.text));
  if (!known.defined) known = std::move(function);
}

std::size_t Parser::declare_function(const Token& name) {
  const Symbol* known = scopes_.find(name.text);
  if (known != nullptr && known->operand.kind == Operand::Kind::function) return known->operand.value;
  scopes_.declare(name, {{.kind = Operand::Kind::function, .value = program_.functions.size()}});
  program_.functions.emplace_back();
  return program_.functions.size() - 1;
}

std::vector<Operand> Parser::parse_parameters() {
  std::vector<Operand> parameters;
  if (!lexer_.accept("(") || lexer_.accept(")")) return parameters;
  do {
    if (!lexer_.at(".param") && !lexer_.at(".reg")) lexer_.expected("`.param`");
    const Specifiers specifiers = parse_specifiers();
    parameters.push_back(specifiers.space ? parse_variable(specifiers, /*external=*/false)
                                          : scopes_.declare_register(lexer_.expect(Token::Kind::name, "a name"),
                                                                     specifiers.type, specifiers.elements));
  } while (lexer_.accept(","));
  lexer_.expect(")");
  return parameters;
}

void Parser::parse_function_directives(Function& function) {
  while (lexer_.at(Token::Kind::directive)) {
    const Token directive = lexer_.next();
    if (directive.text == ".maxntid") {
      function.max_threads = parse_extents(lexer_);
    } else if (directive.text == ".reqntid") {
      function.required_threads = parse_extents(lexer_);
    } else if (directive.text == ".reqnctapercluster") {
      function.required_cluster = parse_extents(lexer_);
    } else if (directive.text == ".maxnreg") {
      function.max_registers = parse_extent(lexer_);
    } else if (directive.text == ".minnctapersm" || directive.text == ".maxnctapersm") {
      function.min_blocks = parse_extent(lexer_);
    } else if (directive.text == ".maxclusterrank") {
      function.max_cluster_blocks = parse_extent(lexer_);
    } else if (directive.text == ".pragma") {
      skip_past(";");
    } else if (directive.text == ".abi_preserve" || directive.text == ".abi_preserve_control") {
      parse_literal(lexer_);
    } else if (directive.text == ".blocksareclusters") {
      lexer_.unsupported(directive.line, ".blocksareclusters");
    } else if (directive.text != ".noreturn" && directive.text != ".explicitcluster") {
      lexer_.malformed(directive.line, text("`{}` is not a directive of a function", directive.text));
    }
  }
}

void Parser::parse_alias() {
  const Token alias = lexer_.expect(Token::Kind::name, "a function's name");
  lexer_.expect(",");
  const Token original = lexer_.expect(Token::Kind::name, "a function's name");
  lexer_.expect(";");
  const std::size_t from = declare_function(alias), to = declare_function(original);
  if (program_.functions[from].defined || !program_.functions[to].defined) {
    lexer_.malformed(alias.line, ".alias takes a function without a body, and then one with a body");
  }
  program_.functions[from].alias_of = to;
}

// Sections hold DWARF, which adds nothing to .loc that a report needs.
void Parser::skip_section() {
  lexer_.next();
  lexer_.expect("{");
  skip_past("}");
}

void Parser::skip_past(std::string_view last) {
  while (!lexer_.at(last) && !lexer_.at(Token::Kind::end)) lexer_.next();
  lexer_.expect(last);
}

Program parse(std::string_view text, std::string_view name) { return Parser(text, name).parse(); }

}  // namespace stile::ptx
