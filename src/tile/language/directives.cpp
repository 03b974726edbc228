// Hints, inline assembly, printing and assertions.
#include <algorithm>

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include "tile/language/rules.hpp"

namespace stile::tile::language {

Tile hint(const Tile& x, std::string_view promise, const std::vector<int>& numbers) {
  if (static_cast<int>(numbers.size()) != std::max(x.rank(), 1) || std::ranges::min(numbers) < 1) {
    refuse("a hint about {} takes a positive number for each axis, not {}", describe(x), describe(numbers));
  }
  if (x.literal() || x.type().is_real() || x.type().is_bool()) return x;
  return make(Opcode::hint, {x}, x.type(), {{std::string(promise), numbers}});
}

Tiles assembly(std::string code, std::string constraints, const Tiles& arguments, const std::vector<DType>& results,
               int pack, bool pure) {
  if (results.empty()) refuse("inline assembly needs at least one result");
  if (pack < 1) refuse("inline assembly takes at least one element at a time, not {}", pack);
  Tiles operands = broadcast(arguments);
  Attributes attributes{{"text", std::move(code)}, {"constraints", std::move(constraints)}, {"pack", pack}};
  if (!pure) attributes.set("impure", 1);
  // Triton promises no grouping, but gives neighbours in practice, and kernels that unpack 4-bit weights count on it.
  const bool has_runs = !operands.empty() && operands[0].rank() > 0 && operands[0].shape().back() % pack == 0;
  const int hands = has_runs && std::has_single_bit(static_cast<unsigned>(pack)) ? pack : 1;
  if (hands > 1) attributes.set("dealt", 1);
  for (const Tile& whole : std::exchange(operands, {}))
    std::ranges::copy(deal(whole, hands), std::back_inserter(operands));
  std::vector<Type> types;
  for (const DType dtype : results)
    types.insert(types.end(), hands, {dtype, operands.empty() ? Shape{} : operands[0].shape()});
  return collect(tiles_of(builder().op(Opcode::assembly, values_of(operands), types, attributes)->results), hands);
}

Tile declassify(const Tile& x) {
  const Type& type = x.type();
  const int bits = std::max(type.bits(), 32);
  const Tile word = cast(bitcast(x, integer_of(type.bits(), false)), integer_of(bits, false));
  // The audit knows this register by its name.
  const std::string code = text(
      "{{ .reg .b{0} stile_declassified; mov.b{0} stile_declassified, $1; mov.b{0} $0, stile_declassified; }}", bits);
  const Tile released = assembly(code, bits == 32 ? "=r,r" : "=l,l", {word}, {word.dtype()})[0];
  return bitcast(cast(released, integer_of(type.bits(), false)), type);
}

void print(std::string prefix, const Tiles& values, bool hex) {
  if (!values.empty() && !prefix.empty()) prefix = prefix.substr(0, prefix.find_last_not_of(": ") + 1) + ": ";
  Attributes attributes{{"prefix", std::move(prefix)}};
  if (hex) attributes.set("hex", 1);
  builder().op(Opcode::print, values_of(values), {}, attributes);
}

void require(const Tile& condition, std::string message) {
  builder().op(Opcode::require, {cast(condition, DType::boolean).value()}, {}, {{"message", std::move(message)}});
}

}  // namespace stile::tile::language
