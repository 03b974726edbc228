// NumPy's .npy format, versions 1 to 3, for arrays of plain elements.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stile/dtype.hpp"

namespace stile::launch {

struct ArrayType {
  char kind = 'u';  // NumPy's: b, i, u, f, c, or V for raw bytes
  unsigned element_bytes = 1;
  std::vector<std::uint64_t> shape;

  // Types that NumPy lacks become unsigned integers of their size.
  static ArrayType of(DType dtype, std::vector<std::uint64_t> shape);
  // None if that overflows.
  std::optional<std::uint64_t> bytes() const;
  bool operator==(const ArrayType&) const = default;
};

struct Array {
  ArrayType type;
  std::string data;  // little-endian, in C order
  bool operator==(const Array&) const = default;
};

// Throws InvalidArgument, as "NAME: cause".
Array parse_npy(std::string contents, std::string_view name);
Array read_npy(const std::string& path);
// What comes before the data.
std::string npy_header(const ArrayType& type);

}  // namespace stile::launch
