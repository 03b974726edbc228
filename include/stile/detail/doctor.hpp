// What this machine has, and what it lacks.
#pragma once

#include <string>
#include <vector>

namespace stile::detail {

struct Diagnosis {
  std::string part;  // "driver", "NVRTC", "cuda:0"
  bool found = false;
  bool needed = true;        // false if Stile does its main job on this machine without it
  std::string detail;        // its version and place, or else what to install
  std::string verdict = {};  // for a question and not a part: "private", "OPEN" or "unknown"
};

// Asks who else can see the cards, loads the driver and the compilers, and runs a small kernel on each device. It
// changes no setting. In production it leaves out the compilers and the kernel.
std::vector<Diagnosis> diagnose();

}  // namespace stile::detail
