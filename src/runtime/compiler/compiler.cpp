#include "runtime/compiler/compiler.hpp"

#include "stile/cache.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {

CompileCounts compile_counts() { return {detail::ptx_compilations, detail::cubin_compilations}; }

std::string detail::target_for(int capability) { return text("sm_{}{}", capability, capability >= 90 ? "a" : ""); }

void detail::check_target(std::string_view target) {
  const std::size_t digits_end = std::min(target.find_first_not_of("0123456789", 3), target.size());
  const std::string_view suffix = target.substr(digits_end);
  if (!target.starts_with("sm_") || digits_end < 5 || !(suffix.empty() || suffix == "a" || suffix == "f")) {
    fail<InvalidArgument>("target is '{}'; use a name such as sm_90a or sm_80", target);
  }
}

}  // namespace stile
