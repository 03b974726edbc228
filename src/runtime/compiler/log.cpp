#include "runtime/compiler/log.hpp"

#include <charconv>
#include <optional>
#include <span>

#include "stile/layout_tools.hpp"

namespace stile::detail {
namespace {

// Reads "{{{{4LL, 8LL}, ...}, {(unsigned char)'\001', ...}, {...}, 2}}": the leaves, both kinds of bracket, the count.
class LayoutReader {
 public:
  explicit LayoutReader(std::string_view log) : rest_(log) {}

  std::string_view rest() const { return rest_; }

  std::optional<Layout> read() {
    Layout layout;
    const bool whole = take("{{") && array<Leaf>(layout.items) && take(", ") && array<unsigned char>(layout.opens) &&
                       take(", ") && array<unsigned char>(layout.closes) && take(", ") && number(layout.count) &&
                       take("}}");
    return whole && layout.count >= 0 && layout.count <= max_leaves ? std::optional(layout) : std::nullopt;
  }

 private:
  bool take(std::string_view words) {
    if (!rest_.starts_with(words)) return false;
    rest_.remove_prefix(words.size());
    return true;
  }

  template <class Number>
  bool number(Number& value, int base = 10) {
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value, base);
    rest_.remove_prefix(end - rest_.data());
    return error == std::errc{};
  }

  bool item(Leaf& leaf) {
    return take("{") && number(leaf.extent) && take("LL, ") && number(leaf.stride) && take("LL}");
  }
  bool item(unsigned char& brackets) { return take("(unsigned char)'\\") && number(brackets, 8) && take("'"); }

  // Later releases write a run as "<30 repetitions of ...>".
  template <class Item>
  bool array(std::span<Item> items) {
    for (const char* separator = "{"; !items.empty(); separator = ", ") {
      if (!take(separator)) return false;
      std::size_t run = 1;
      Item value{};
      const bool read = take("<") ? number(run) && take(" repetitions of ") && item(value) && take(">") : item(value);
      if (!read || run > items.size()) return false;
      for (Item& each : items.first(run)) each = value;
      items = items.subspan(run);
    }
    return take("}");
  }

  std::string_view rest_;
};

}  // namespace

std::string with_layouts_in_short(std::string_view log) {
  std::string result;
  while (!log.empty()) {
    LayoutReader reader(log);
    if (const std::optional<Layout> layout = log.starts_with('{') ? reader.read() : std::nullopt) {
      const std::string brief = to_string(LayoutValue(*layout));
      result += result.ends_with("::Layout") ? "{" + brief + "}" : brief;
      log = reader.rest();
    } else {
      result += log.front();
      log.remove_prefix(1);
    }
  }
  return result;
}

}  // namespace stile::detail
