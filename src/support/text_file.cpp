#include "support/text_file.hpp"

#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {

std::string_view plain_text(std::string_view contents, std::string_view name) {
  if (constexpr std::string_view mark = "\xEF\xBB\xBF"; contents.starts_with(mark)) contents.remove_prefix(mark.size());
  // PTX taken from a compiler's buffer often keeps its terminator.
  if (contents.ends_with('\0')) contents.remove_suffix(1);
  if (const std::size_t at = contents.find('\0'); at != std::string_view::npos) {
    fail<InvalidArgument>("{}: byte {} is zero, so this is UTF-16 or not text; save it as UTF-8", name, at);
  }
  // The compilers would read it as one line, and so drop everything after the first comment.
  if (contents.find('\n') == std::string_view::npos && contents.find('\r') != std::string_view::npos) {
    fail<InvalidArgument>("{}: its lines end in CR alone; save it with LF or CRLF", name);
  }
  return contents;
}

}  // namespace stile
