// mma.sync: one warp's 16x8 tile, 32 bytes deep in K.
#pragma once

#include "stile/device/ptx/text.hpp"

namespace stile::ptx {

// d += a * b, on four, four and two registers.
template <class ScalarA, class ScalarB>
STILE_DEVICE void mma_sync(u32* d, const u32* a, const u32* b) {
  constexpr const char* sum = accumulator_type<ScalarA>();
  using Types = Spelt<Text{sum, ".", operand_type<ScalarA>(), ".", operand_type<ScalarB>(), ".", sum}>;
  asm volatile("mma.sync.aligned.m16n8k%10.row.col.%11 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "n"(32 / int{sizeof(ScalarA)}),
                 "C"(Types::chars));
}

}  // namespace stile::ptx
