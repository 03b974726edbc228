// Views of a LayoutValue as the type that a function wants.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stile/layout_tools.hpp"

namespace stile::layout {

// Empty if the value cannot stand for a T.
template <class T>
std::optional<T> view_as(const LayoutValue& value) {
  const T* exact = std::get_if<T>(&value);
  return exact != nullptr ? std::optional<T>(*exact) : std::nullopt;
}

template <>
std::optional<Index> view_as(const LayoutValue& value);
template <>
std::optional<Layout> view_as(const LayoutValue& value);
template <>
std::optional<SwizzledLayout> view_as(const LayoutValue& value);
template <>
std::optional<Tiler> view_as(const LayoutValue& value);

// The PTX spelling of an instruction's layouts, split at the dots: {"wgmma", "m64n128k16", "c"}.
bool is_atom_name(std::string_view first_word);
LayoutValue named_atom(std::span<const std::string_view> words);

// The member called `name`, such as the `c` of an mma.
LayoutValue member_of(const LayoutValue& value, std::string_view name);

bool is_function_name(std::string_view name);

}  // namespace stile::layout
