// From the tile IR to PTX.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stile/device.hpp"
#include "stile/tensor_map.hpp"
#include "stile/tile/ir.hpp"

namespace stile::tile {

// What a launch has seen of one argument. A pointer is tested in bytes.
enum class Fact : std::uint8_t { none, multiple_of_16, one };

// Two pointer parameters whose arrays share memory, of which the kernel may write one.
struct Overlap {
  int first, second;  // in order
  bool same_address = false;
};

// A kernel is compiled once for each of these that its launches meet.
struct Specialization {
  std::vector<Fact> facts;  // one for each parameter
  // Some array spans 2^31 elements or more, so 32-bit arithmetic that leads to an address is done in 64 bits.
  bool wide = false;
  bool tensor_maps = true;  // false once Compiled::tensor_maps has refused a launch's arguments
  std::vector<Overlap> overlaps = {};
};

struct Compiled {
  // The entry has the function's name. It takes the function's parameters, a bool as one byte, and then the maps.
  std::string ptx;
  int threads = 0;
  int shared_bytes = 0;  // dynamic
  // Empty for a kernel with no TMA. It is given each argument's bits, with signed integers extended, and returns
  // nothing if they describe an array that TMA cannot address.
  std::function<std::optional<std::vector<TensorMapSpec>>(std::span<const std::uint64_t>)> tensor_maps = {};
};

using StageObserver = std::function<void(std::string_view stage, const std::string& text)>;

// Needs no GPU and no CUDA. Throws CompileError with the source line. `observe` is shown the IR after each pass.
Compiled compile(const Function& function, const DeviceInfo& card, const Specialization& specialization,
                 const StageObserver& observe = {});

}  // namespace stile::tile
