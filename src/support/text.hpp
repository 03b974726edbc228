// Formatting, for strings and for the messages of errors.
#pragma once

#include <fmt/format.h>

#include <string>
#include <utility>

namespace stile {

std::string vformat_text(fmt::string_view pattern, fmt::format_args arguments);

// fmt::format, with fmt's engine compiled once instead of in every file that calls it.
template <class... Ts>
std::string text(fmt::format_string<Ts...> pattern, Ts&&... values) {
#if FMT_VERSION < 100000
  return vformat_text(pattern, fmt::make_format_args(values...));
#else
  return vformat_text(pattern.get(), fmt::make_format_args(values...));  // fmt 12 deprecates the conversion
#endif
}

template <class Exception, class... Ts>
[[noreturn]] void fail(fmt::format_string<Ts...> pattern, Ts&&... values) {
  throw Exception(text(pattern, std::forward<Ts>(values)...));
}

}  // namespace stile
