// The few lines of source that make a kernel of a function in kernels/.
#pragma once

#include <string>
#include <string_view>

#include "ops/kernel_cache.hpp"
#include "ops/spelling.hpp"

namespace stile::ops {

struct Entry {
  std::string_view name;       // of the kernel, which starts with "stile_"
  std::string_view header;     // in kernels/, without its extension
  std::string_view arguments;  // a type in namespace stile
  std::string function;        // likewise, with its template arguments
  std::string bounds = {};     // for __launch_bounds__
  std::string definitions = {};
  int cluster = 1;  // blocks

  Source source() const;
  // Keyed by its text, so for an entry that is quick to write.
  KernelRecipe recipe() const;
};

}  // namespace stile::ops
