// The options of the commands that take an op by name.
#pragma once

#include <vector>

#include "cli/command.hpp"
#include "stile/explain.hpp"

namespace stile::cli {

inline std::vector<Option> with_sample_options(SampleCall& call, std::vector<Option> options) {
  options.insert(options.end(), {{"--dtype", &call.dtype, "The op's element type"},
                                 {"--layout", &call.layout,
                                  "For each of a product's operands, n if it is row-major and t if transposed"},
                                 {"--activation", &call.activation, "For linear"},
                                 {"--tf32", &call.tf32, "For products of float32"},
                                 {"--causal", &call.causal, "For attention"}});
  return options;
}

}  // namespace stile::cli
