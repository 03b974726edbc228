// Every function on arguments at the edges of its types. Under the sanitizers this finds any unchecked overflow.
#include "layout/definitions.hpp"
#include "stile/detail/layout_functions.hpp"

namespace stile::testing {
namespace {

using detail::layout_functions, detail::LayoutFunction;

class ExtremeArguments {
 public:
  std::string of_type(LayoutFunction::Type type) {
    using Type = LayoutFunction::Type;
    switch (random_.below(20) == 0 ? static_cast<Type>(random_.below(9)) : type) {
      case Type::integer: return integer();
      case Type::tuple: return filled(pattern());
      case Type::plain_layout: return layout();
      case Type::layout: return random_.below(2) == 0 ? layout() : filled("Sw<2,#,#> o # o ") + layout();
      case Type::swizzle: return filled("Sw<#,#,#>");
      case Type::tiler: return random_.below(2) == 0 ? layout() : "<" + layout() + "," + filled(pattern()) + ">";
      case Type::thread_value: return "make_thread_value(" + layout() + filled(",#,#)");
      case Type::mma: return "mma.m16n8k16";
      case Type::matrix_copy: return "ldmatrix.x2";
    }
    return {};
  }

 private:
  std::string integer() {
    constexpr Index most = detail::max_index;
    if (random_.below(40) == 0) return "_";
    if (random_.below(4) != 0) return std::to_string(random_.one_of({1, 1, 2, 2, 3, 4, 8, 16, 32}));
    return std::to_string(
        random_.one_of({0, 0, -1, -2, 59, 1LL << 31, 1LL << 32, most / 3, most / 2, most / 2 + 1, most, -most}));
  }

  std::string pattern() {
    constexpr const char* patterns[] = {"#", "#", "(#)", "(#,#)", "(#,#)", "(#,#)", "(#,(#,#))", "()"};
    return patterns[random_.below(std::size(patterns))];
  }

  std::string filled(const std::string& pattern) {
    std::string result;
    for (const char c : pattern) result += c == '#' ? integer() : std::string(1, c);
    return result;
  }

  std::string layout() {
    const std::string nesting = pattern();
    return filled(nesting + ":" + nesting);
  }

  RandomLayouts random_{7};
};

TEST(Extremes, EveryAnswerIsValidAndEveryFailureIsARefusal) {
  ExtremeArguments arguments;
  for (Index round = 0; round < property_rounds() / 10; ++round) {
    for (const LayoutFunction& function : layout_functions()) {
      std::string call = function.name + "(";
      for (const auto& parameter : function.parameters) call += arguments.of_type(parameter.type) + ",";
      call.back() = ')';
      const auto value = unless_refused([&] { return evaluate_layout(call); });
      if (!value) continue;
      const std::string result = to_string(*value);
      if (!std::holds_alternative<MmaLayouts>(*value) && !std::holds_alternative<MatrixCopyLayouts>(*value)) {
        ASSERT_EQ(answer(result), result) << call;
      }
      if (round % 50 != 0) continue;
      unless_refused([&] { return to_grid(*value, true); });
      const std::string memory = arguments.of_type(LayoutFunction::Type::layout);
      unless_refused([&] { return analyze_access(*value, evaluate_layout(memory), DType::float16); });
    }
  }
}

}  // namespace
}  // namespace stile::testing
