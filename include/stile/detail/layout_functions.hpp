// The table of the algebra's functions, which serves expressions, `stile layout --list` and Python.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stile/layout_tools.hpp"

namespace stile::detail {

// A function that expressions may call. Functions may share a name.
struct LayoutFunction {
  // Where a layout is wanted, a thread-value layout gives its own.
  enum class Type { integer, tuple, plain_layout, layout, swizzle, tiler, thread_value, mma, matrix_copy };
  struct Parameter {
    std::string name;
    Type type;
  };

  std::string name;
  std::vector<Parameter> parameters;
  bool repeats_last = false;
  Type result = Type::layout;
  std::string help;
};

std::span<const LayoutFunction> layout_functions();
std::string usage_of(const LayoutFunction& function);
LayoutValue call_layout_function(std::string_view name, std::span<const LayoutValue> arguments);

}  // namespace stile::detail
