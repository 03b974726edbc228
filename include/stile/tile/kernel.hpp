// Launching a tile kernel. See docs/tile-ir.md.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "stile/context.hpp"
#include "stile/tensor_view.hpp"
#include "stile/tile/compile.hpp"

namespace stile::ops {
class TileKernel;
}

namespace stile::tile {

// A pointer takes a tensor of its element type, or a device address. A number is converted to its parameter's type.
using Argument = std::variant<std::int64_t, std::uint64_t, double, TensorView>;

// Copies are cheap and share what has been compiled. It may be used from several threads at once.
class Kernel {
 public:
  explicit Kernel(Function function);
  // From the IR's text form.
  static Kernel from_file(const std::string& path);

  const Function& function() const;
  // Whether the kernel may store through this parameter.
  bool writes(std::size_t parameter) const;

  // Queues one program for each point of the grid, on the tensors' device. The kernel is compiled for the first launch
  // with each pattern of alignments. An empty grid launches nothing. The result lives as long as the kernel.
  const Compiled& launch(Dim3 grid, std::span<const Argument> arguments, const Context& context = {}) const;
  const Compiled& launch(Dim3 grid, std::initializer_list<Argument> arguments, const Context& context = {}) const {
    return launch(grid, std::span(arguments), context);
  }

  // What a launch with these arguments would run. It touches no memory.
  Compiled compile(std::span<const Argument> arguments, const Context& context = {},
                   const StageObserver& observe = {}) const;

  // The cost of a launch, for choosing among kernels: milliseconds on a card, with a cold L2, and instructions on the
  // simulator. It waits for the stream, and leaves the tensors as they were. During graph capture, and on the
  // simulator without Context::tune, it only compiles the kernel. In a dry run it plans the launch, which costs 0.
  std::optional<double> trial(Dim3 grid, std::span<const Argument> arguments, const Context& context = {}) const;

 private:
  std::shared_ptr<const ops::TileKernel> impl_;
};

}  // namespace stile::tile
