// What the rest of the library asks of the policy, the loaded bundles and the recordings. src/trust/ answers.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "stile/module.hpp"
#include "stile/policy.hpp"

namespace stile {

// An environment variable that turns on a log, a dump or a trace. Empty in production, so do not keep the answer.
std::string diagnostic_variable(const char* name);

namespace detail {

// `action` is such as "compiling gemm.cu".
void refuse_in_production(std::string_view action);

// One source compiled for one target, as it was when its bundle was verified.
struct BundledModule {
  std::string ptx;
  Assembly assembly;
};

// PTX as a source, which compiles to itself.
Source ptx_source(std::string_view ptx, std::string_view name);

// Null if no loaded bundle has it. A module is found by its source and also by its PTX.
std::shared_ptr<const BundledModule> find_bundled(const Source& source, std::string_view target);
// The same for a module that is about to be loaded. In production it throws in place of returning null.
std::shared_ptr<const BundledModule> admit(const Source& source, std::string_view target);
// Grows with each bundle that is loaded.
unsigned bundles_loaded();

bool is_recording();
// Adds the source to every recording.
void record(const Source& source, std::string_view target);
// The same for an op's or a tile kernel's source, which this version of Stile wrote.
void record_generated(const Source& source, std::string_view target);

}  // namespace detail
}  // namespace stile
