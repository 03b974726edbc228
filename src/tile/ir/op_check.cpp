#include "tile/ir/op_check.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::tile {
namespace {

std::string types_of(const Values& values) {
  std::vector<std::string> names;
  for (const Value* value : values) names.push_back(to_string(value->type));
  return text("({})", fmt::join(names, ", "));
}

}  // namespace

void OpCheck::that(bool holds, std::string_view rule) const {
  if (holds) return;
  fail<CompileError>("{} from {} to {} needs {}", name_of(op.code), types_of(op.operands), types_of(op.results), rule);
}

void OpCheck::counts(std::size_t least_operands, std::size_t most_operands, std::size_t results,
                     std::size_t blocks) const {
  if (op.operands.size() < least_operands) that(false, text("at least {} operands", least_operands));
  if (op.operands.size() > most_operands) that(false, text("at most {} operands", most_operands));
  if (results != any_count && op.results.size() != results) that(false, text("{} results", results));
  if (op.blocks.size() != blocks) that(false, text("{} blocks", blocks));
}

void OpCheck::gives(const Type& type, std::size_t i) const {
  if (result(i) != type) that(false, text("a result of type {}", to_string(type)));
}

void OpCheck::same_types(const Values& values, const Values& wanted, std::string_view what) const {
  if (std::ranges::equal(values, wanted, {}, &Value::type, &Value::type)) return;
  that(false, text("{} of types {}, not {}", what, types_of(wanted), types_of(values)));
}

void OpCheck::one_of(std::string_view attribute, std::initializer_list<std::string_view> words, bool required) const {
  if (!required && !op.attributes.find(attribute)) return;
  const std::string& word = op.attributes.text(attribute);
  if (std::ranges::find(words, word) != words.end()) return;
  that(false, text("{} to be one of {}, not '{}'", attribute, fmt::join(words, ", "), word));
}

int OpCheck::axis(int rank) const {
  const std::int64_t axis = op.attributes.integer("axis");
  if (axis < 0 || axis >= rank) that(false, text("an axis from 0 to {}, not {}", rank - 1, axis));
  return static_cast<int>(axis);
}

}  // namespace stile::tile
