// Where a loaded value can go, whatever path its function takes.
#pragma once

#include <cstdint>
#include <vector>

#include "ptx/program.hpp"

namespace stile::sim::check {

struct Reach {
  // It may decide a branch, a guard or an address, or it goes where it cannot be followed, such as into a call or a
  // plain store to shared memory. The rest is then incomplete.
  bool steers = false;
  bool stored_volatile = false;  // but not to global memory
  bool crosses_lanes = false;
  std::vector<const ptx::Instruction*> global_writes;
};

class Uses {
 public:
  explicit Uses(const ptx::Function& function);

  // Adds where the results of `load` can go.
  void follow(const ptx::Instruction& load, Reach& reach) const;

 private:
  // By register.
  std::vector<std::vector<const ptx::Instruction*>> readers_;
  std::vector<bool> steers_;
};

}  // namespace stile::sim::check
