// A tile kernel's arguments as the bits that it is launched with.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "stile/tile/kernel.hpp"
#include "support/overlap.hpp"

namespace stile::ops {

class TileArguments {
 public:
  // Replaces what it held. Refuses an argument that its parameter cannot hold. `written` has a flag for each parameter.
  void pack(const tile::Function& function, const std::vector<bool>& written,
            std::span<const tile::Argument> arguments);

  std::vector<std::uint64_t> bits;  // signed integers are extended
  tile::Specialization specialization;

 private:
  struct Array {
    int parameter;
    std::uint64_t address;
    ByteRange reach;
    const TensorView* view;  // null for a bare address

    bool overlaps(const Array& other) const;
  };

  std::vector<Array> arrays_;
};

void check_argument_count(const tile::Function& function, std::size_t given);
// One that is right for any arguments.
tile::Specialization general_specialization(const tile::Function& function, const std::vector<bool>& written);

}  // namespace stile::ops
