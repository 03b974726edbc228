// What the two compilation steps share.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

namespace stile::detail {

// The most capable target for a compute capability such as 90.
std::string target_for(int capability);

// Refuses whatever does not look like "sm_90a".
void check_target(std::string_view target);

// Such as "13.0".
std::string nvrtc_version();
std::string ptxas_version();

inline std::atomic<std::int64_t> ptx_compilations, cubin_compilations;

}  // namespace stile::detail
