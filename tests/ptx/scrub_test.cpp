#include "ptx/scrub.hpp"

#include <gmock/gmock.h>

#include "stile/error.hpp"
#include "support/devices.hpp"

namespace stile::ptx {
namespace {

using ::testing::HasSubstr;

TEST(Scrub, ReachesAKernelWithAPragmaAheadOfItsBody) {
  const std::string scrubbed = with_scrub(R"(.version 8.0 .target sm_90 .address_size 64
      .entry k();
      .entry k() .pragma "nounroll"; .maxntid 32 { .shared .b32 word; st.shared.b32 [word], 7; ret; })",
                                          "k.ptx");
  EXPECT_THAT(scrubbed, HasSubstr("7; bra $scrub;"));
  EXPECT_THAT(scrubbed, HasSubstr("mov.u32 $scrub_start, word;"));
}

TEST(Scrub, RefusesATargetWithNoNumber) {
  EXPECT_REFUSED(with_scrub(".version 8.0 .target sm_x .entry k() { .shared .b32 w; st.shared.b32 [w], 7; }", "k.ptx"),
                 InvalidArgument, "k.ptx:1: `sm_x` is not a target");
}

}  // namespace
}  // namespace stile::ptx
