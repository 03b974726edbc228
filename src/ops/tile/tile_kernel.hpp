// A tile function with the PTX that has been made of it.
#pragma once

#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ops/call.hpp"
#include "ops/tile/arguments.hpp"

namespace stile::ops {

class TileKernel {
 public:
  explicit TileKernel(tile::Function function);

  const tile::Function& function() const { return function_; }
  bool writes(std::size_t parameter) const { return written_.at(parameter); }

  // The tensors are on the call's device, as its operands are once it has lent them to the simulator.
  const tile::Compiled& launch(Dim3 grid, std::span<const tile::Argument> arguments, const Call& call) const;
  tile::Compiled compile(std::span<const tile::Argument> arguments, const Call& call,
                         const tile::StageObserver& observe) const;

 private:
  // Each entry has its own lock, so that threads compile different ones side by side.
  struct Variant {
    std::mutex mutex;
    std::optional<tile::Compiled> compiled;
    std::string recipe_key;
  };

  struct Prepared {
    TileArguments arguments;
    std::string key;
    const Variant* variant = nullptr;
    std::vector<TensorMapSpec> map_specs;
    std::vector<TensorMap> maps;
    std::vector<Argument> parameters;
  };

  // The result is the thread's own until its next call, so that a warm launch allocates nothing.
  Prepared& prepare(std::span<const tile::Argument> arguments, const Call& call,
                    const tile::StageObserver& observe = {}) const;
  void find_variant(Prepared& prepared, const Call& call, const tile::StageObserver& observe) const;
  DeviceInfo card_for(const Call& call) const;

  tile::Function function_;
  std::string digest_;
  std::vector<bool> written_;
  std::vector<int> unspecialized_;
  bool dependent_launch_, cooperative_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<std::string, Variant> variants_;
};

}  // namespace stile::ops
