// wgmma for every N and type. Inline PTX numbers its operands literally, which is all that the macros are for.
#pragma once

#include "stile/device/ptx/text.hpp"

namespace stile::ptx {

STILE_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
STILE_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
STILE_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving a register's uses across the wgmma instructions on either side.
STILE_DEVICE void pin(u32& word) { asm volatile("" : "+r"(word)::"memory"); }

// The text before and after the operands. Integers take no scales, and only 16-bit types can be transposed.
template <class ScalarA, class ScalarB, bool TransposeA, bool TransposeB>
struct WgmmaForm {
  static constexpr bool transposes = sizeof(ScalarA) == 2;
  static constexpr const char* scales = is_same<ScalarA, signed char> ? "" : ", 1, 1";
  static constexpr const char* flag_a = !transposes ? "" : TransposeA ? ", 1" : ", 0";
  static constexpr const char* flag_b = !transposes ? "" : TransposeB ? ", 1" : ", 0";

  using Types = Spelt<Text{32 / int{sizeof(ScalarA)}, ".", accumulator_type<ScalarA>(), ".", operand_type<ScalarA>(),
                           ".", operand_type<ScalarB>()}>;
  using SharedTail = Spelt<Text{scales, flag_a, flag_b}>;
  using RegisterTail = Spelt<Text{scales, flag_b}>;
};

// d = a * b, plus d if `accumulate`. `b` is a descriptor; `a` is a descriptor or four registers.
template <int Columns>
struct Wgmma;

// clang-format off
#define STILE_D8(F, G) F(0, 1, 2, 3)
#define STILE_D16(F, G) STILE_D8(F, G) G(4, 5, 6, 7)
#define STILE_D24(F, G) STILE_D16(F, G) G(8, 9, 10, 11)
#define STILE_D32(F, G) STILE_D24(F, G) G(12, 13, 14, 15)
#define STILE_D40(F, G) STILE_D32(F, G) G(16, 17, 18, 19)
#define STILE_D48(F, G) STILE_D40(F, G) G(20, 21, 22, 23)
#define STILE_D56(F, G) STILE_D48(F, G) G(24, 25, 26, 27)
#define STILE_D64(F, G) STILE_D56(F, G) G(28, 29, 30, 31)
#define STILE_D72(F, G) STILE_D64(F, G) G(32, 33, 34, 35)
#define STILE_D80(F, G) STILE_D72(F, G) G(36, 37, 38, 39)
#define STILE_D88(F, G) STILE_D80(F, G) G(40, 41, 42, 43)
#define STILE_D96(F, G) STILE_D88(F, G) G(44, 45, 46, 47)
#define STILE_D104(F, G) STILE_D96(F, G) G(48, 49, 50, 51)
#define STILE_D112(F, G) STILE_D104(F, G) G(52, 53, 54, 55)
#define STILE_D120(F, G) STILE_D112(F, G) G(56, 57, 58, 59)
#define STILE_D128(F, G) STILE_D120(F, G) G(60, 61, 62, 63)
#define STILE_D136(F, G) STILE_D128(F, G) G(64, 65, 66, 67)
#define STILE_D144(F, G) STILE_D136(F, G) G(68, 69, 70, 71)
#define STILE_D152(F, G) STILE_D144(F, G) G(72, 73, 74, 75)
#define STILE_D160(F, G) STILE_D152(F, G) G(76, 77, 78, 79)
#define STILE_D168(F, G) STILE_D160(F, G) G(80, 81, 82, 83)
#define STILE_D176(F, G) STILE_D168(F, G) G(84, 85, 86, 87)
#define STILE_D184(F, G) STILE_D176(F, G) G(88, 89, 90, 91)
#define STILE_D192(F, G) STILE_D184(F, G) G(92, 93, 94, 95)
#define STILE_D200(F, G) STILE_D192(F, G) G(96, 97, 98, 99)
#define STILE_D208(F, G) STILE_D200(F, G) G(100, 101, 102, 103)
#define STILE_D216(F, G) STILE_D208(F, G) G(104, 105, 106, 107)
#define STILE_D224(F, G) STILE_D216(F, G) G(108, 109, 110, 111)
#define STILE_D232(F, G) STILE_D224(F, G) G(112, 113, 114, 115)
#define STILE_D240(F, G) STILE_D232(F, G) G(116, 117, 118, 119)
#define STILE_D248(F, G) STILE_D240(F, G) G(120, 121, 122, 123)
#define STILE_D256(F, G) STILE_D248(F, G) G(124, 125, 126, 127)

#define STILE_NAMES(a, b, c, d) "%" #a ", %" #b ", %" #c ", %" #d
#define STILE_MORE_NAMES(...) ", " STILE_NAMES(__VA_ARGS__)
#define STILE_WORDS(i, j, k, l) "+r"(d[i]), "+r"(d[j]), "+r"(d[k]), "+r"(d[l])
#define STILE_MORE_WORDS(...) , STILE_WORDS(__VA_ARGS__)
#define STILE_INSTRUCTION(N, accumulate, types, operands, tail)                          \
  "{ .reg .pred p; setp.ne.b32 p, %" #accumulate ", 0;\n"                                \
  "wgmma.mma_async.sync.aligned.m64n" #N "k%" #types                                     \
  " {" STILE_D##N(STILE_NAMES, STILE_MORE_NAMES) "}, " operands ", p%" #tail "; }"       \
  : STILE_D##N(STILE_WORDS, STILE_MORE_WORDS)

// i0 to i7 are the operand numbers that follow the accumulators.
#define STILE_WGMMA(N, i0, i1, i2, i3, i4, i5, i6, i7)                                                       \
  template <>                                                                                                \
  struct Wgmma<N> {                                                                                          \
    template <class Form>                                                                                    \
    static STILE_DEVICE void run(u32* d, u64 a, u64 b, bool accumulate) {                                    \
      asm volatile(STILE_INSTRUCTION(N, i0, i1, "%" #i4 ", %" #i3, i2)                                       \
                   : "r"(u32{accumulate}), "C"(Form::Types::chars), "C"(Form::SharedTail::chars), "l"(b),    \
                     "l"(a));                                                                                \
    }                                                                                                        \
    template <class Form>                                                                                    \
    static STILE_DEVICE void run(u32* d, const u32* a, u64 b, bool accumulate) {                             \
      asm volatile(STILE_INSTRUCTION(N, i0, i1, "{" STILE_NAMES(i4, i5, i6, i7) "}, %" #i3, i2)              \
                   : "r"(u32{accumulate}), "C"(Form::Types::chars), "C"(Form::RegisterTail::chars), "l"(b),  \
                     "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));                                            \
    }                                                                                                        \
  };

STILE_WGMMA(8, 4, 5, 6, 7, 8, 9, 10, 11)
STILE_WGMMA(16, 8, 9, 10, 11, 12, 13, 14, 15)
STILE_WGMMA(24, 12, 13, 14, 15, 16, 17, 18, 19)
STILE_WGMMA(32, 16, 17, 18, 19, 20, 21, 22, 23)
STILE_WGMMA(40, 20, 21, 22, 23, 24, 25, 26, 27)
STILE_WGMMA(48, 24, 25, 26, 27, 28, 29, 30, 31)
STILE_WGMMA(56, 28, 29, 30, 31, 32, 33, 34, 35)
STILE_WGMMA(64, 32, 33, 34, 35, 36, 37, 38, 39)
STILE_WGMMA(72, 36, 37, 38, 39, 40, 41, 42, 43)
STILE_WGMMA(80, 40, 41, 42, 43, 44, 45, 46, 47)
STILE_WGMMA(88, 44, 45, 46, 47, 48, 49, 50, 51)
STILE_WGMMA(96, 48, 49, 50, 51, 52, 53, 54, 55)
STILE_WGMMA(104, 52, 53, 54, 55, 56, 57, 58, 59)
STILE_WGMMA(112, 56, 57, 58, 59, 60, 61, 62, 63)
STILE_WGMMA(120, 60, 61, 62, 63, 64, 65, 66, 67)
STILE_WGMMA(128, 64, 65, 66, 67, 68, 69, 70, 71)
STILE_WGMMA(136, 68, 69, 70, 71, 72, 73, 74, 75)
STILE_WGMMA(144, 72, 73, 74, 75, 76, 77, 78, 79)
STILE_WGMMA(152, 76, 77, 78, 79, 80, 81, 82, 83)
STILE_WGMMA(160, 80, 81, 82, 83, 84, 85, 86, 87)
STILE_WGMMA(168, 84, 85, 86, 87, 88, 89, 90, 91)
STILE_WGMMA(176, 88, 89, 90, 91, 92, 93, 94, 95)
STILE_WGMMA(184, 92, 93, 94, 95, 96, 97, 98, 99)
STILE_WGMMA(192, 96, 97, 98, 99, 100, 101, 102, 103)
STILE_WGMMA(200, 100, 101, 102, 103, 104, 105, 106, 107)
STILE_WGMMA(208, 104, 105, 106, 107, 108, 109, 110, 111)
STILE_WGMMA(216, 108, 109, 110, 111, 112, 113, 114, 115)
STILE_WGMMA(224, 112, 113, 114, 115, 116, 117, 118, 119)
STILE_WGMMA(232, 116, 117, 118, 119, 120, 121, 122, 123)
STILE_WGMMA(240, 120, 121, 122, 123, 124, 125, 126, 127)
STILE_WGMMA(248, 124, 125, 126, 127, 128, 129, 130, 131)
STILE_WGMMA(256, 128, 129, 130, 131, 132, 133, 134, 135)
// clang-format on

}  // namespace stile::ptx
