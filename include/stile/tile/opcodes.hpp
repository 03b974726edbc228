// The operations of the tile IR. Each line gives `name(operands) {attributes}`; [brackets] mark what may be left out.
//
// The IR converts nothing by itself: the operands of an elementwise op have one shape, and one type unless noted.
// Integers carry their sign in their type, and wrap.
#pragma once

#include <cstdint>
#include <string_view>

// clang-format off
#define STILE_TILE_OPCODES(OP) \
  OP(constant, pure)               /* () {value}: of any shape. A real value is rounded to the type. */ \
  OP(program_id, pure)             /* () {axis}: int32 */ \
  OP(program_count, pure)          /* () {axis}: int32 */ \
  OP(range, pure)                  /* () {start}: an integer tile of one axis, counting up from `start` */ \
  \
  OP(splat, pure)                  /* (scalar) */ \
  OP(expand_dims, pure)            /* (x) {axis}: inserts an extent of 1 */ \
  OP(broadcast, pure)              /* (x): stretches extents of 1, and keeps the rank */ \
  OP(reshape, pure)                /* (x): keeps the row-major order; a tile of one element may become a scalar */ \
  OP(transpose, pure)              /* (x) {order}: axis i of the result is axis order[i] of x */ \
  OP(join, pure)                   /* (a, b): along a new last axis of extent 2 */ \
  OP(split, pure)                  /* (x): two results; undoes join */ \
  OP(gather, pure)                 /* (x, indices) {axis}: has the shape of `indices` */ \
  \
  OP(add, elementwise)             /* (a, b) */ \
  OP(subtract, elementwise)        /* (a, b) */ \
  OP(multiply, elementwise)        /* (a, b) */ \
  OP(multiply_high, elementwise)   /* (a, b): the upper half of a product of integers */ \
  OP(divide, elementwise)          /* (a, b) {[precise]}: integers round toward zero; float32 is within 2 ulp */ \
  OP(remainder, elementwise)       /* (a, b): has the sign of a */ \
  OP(minimum, elementwise)         /* (a, b) {[propagate_nan]} */ \
  OP(maximum, elementwise)         /* (a, b) {[propagate_nan]} */ \
  OP(bit_and, elementwise)         /* (a, b): integers or bool */ \
  OP(bit_or, elementwise)          /* (a, b) */ \
  OP(bit_xor, elementwise)         /* (a, b) */ \
  OP(shift_left, elementwise)      /* (a, b) */ \
  OP(shift_right, elementwise)     /* (a, b): arithmetic for signed types */ \
  OP(negate, elementwise)          /* (x) */ \
  OP(absolute, elementwise)        /* (x) */ \
  OP(fma, elementwise)             /* (a, b, c) */ \
  OP(equal, elementwise)           /* (a, b): bool */ \
  OP(not_equal, elementwise)       /* (a, b): bool, true for NaN */ \
  OP(less, elementwise)            /* (a, b): bool */ \
  OP(less_equal, elementwise)      /* (a, b): bool */ \
  OP(select, elementwise)          /* (condition, a, b) */ \
  OP(convert, elementwise)         /* (x) {[toward_zero]}: between number types; to bool is x != 0 */ \
  OP(bitcast, elementwise)         /* (x): between types of one size, pointers too */ \
  OP(math, elementwise)            /* (x) {function}: one instruction: sqrt, sqrt_rn, rsqrt, floor, ceil, trunc, */ \
                                   /* rint; for float32 only, exp, exp2, fast_{rcp,log2,sin,cos,tanh} */ \
  OP(pointer_add, elementwise)     /* (pointers, offsets): in elements, of any integer type */ \
  OP(assembly, elementwise)        /* (x...) {text, constraints, pack, [impure], [dealt]}: any types, one or more */ \
                                   /* results. If dealt, each `pack` operands or results in turn make one pack */ \
  OP(hint, elementwise)            /* (x) {[multiple_of], [contiguous], [constant]}: x, with a promise per axis */ \
  \
  OP(load, reads)                  /* (pointers, [mask, [other]]) {[cache], [eviction], [volatile]} */ \
  OP(store, writes)                /* (pointers, values, [mask]) {[cache], [eviction]} */ \
  OP(atomic, writes)               /* (pointers, values, [mask]) {operation, order, scope}: the old values. */ \
                                   /* Operations: add, min, max, and, or, xor, exch. The rest are PTX's words. */ \
  OP(compare_and_swap, writes)     /* (pointers, expected, values) {order, scope}: the old values */ \
  OP(load_tile, reads)             /* (base, extents..., strides..., origin...) {checked, [pad_nan]}: a box of an */ \
                                   /* array, given by integer scalars. Outside the `checked` axes' extents it is 0. */ \
  OP(store_tile, writes)           /* (base, extents..., strides..., origin..., values) {checked, [operation]} */ \
  \
  OP(reduce, pure)                 /* (x...) {axis}: its block combines scalars (left..., right...) */ \
  OP(scan, pure)                   /* (x...) {axis, [reverse]}: inclusive, with a block as reduce has */ \
  OP(histogram, pure)              /* (x): of int32 on one axis; element i of the result counts those that are i */ \
  OP(dot, pure)                    /* (a, b, c) {[precision]}: c + a @ b, with two axes or three. For float32, */ \
                                   /* precision is "ieee" (the default), "tf32" or "tf32x3". */ \
  \
  OP(for_loop, control)            /* (start, end, step, initial...) {[stages], [unroll], [flatten]}: its block takes */ \
                                   /* (index, carried...). It counts as Python's range does. */ \
  OP(while_loop, control)          /* (initial...): two blocks take the carried values; the first gives a bool */ \
  OP(branch, control)              /* (condition): two blocks, for true and false */ \
  OP(exit, writes)                 /* (): ends the program */ \
  OP(synchronize, writes)          /* (): earlier accesses by this program's threads come before later ones */ \
  OP(print, writes)                /* (x...) {prefix, [hex]} */ \
  OP(require, writes)              /* (condition) {message}: stops the kernel if any element is false */ \
  \
  OP(pin, pure)                    /* (x) {layout}: x, held in this thread-value layout */ \
  \
  /* The explicit level, to which dot and pipelined loops are lowered too. Nothing orders these but what is written. */ \
  OP(allocate_shared, writes)      /* () {bytes, alignment}: a shared tile, or a row of barriers */ \
  OP(free_shared, writes)          /* (tile): without it, the memory is held to the end */ \
  OP(index_shared, pure)           /* (tile, index): drops the first axis; for barriers too */ \
  OP(view_shared, pure)            /* (tile): the same memory, in the result's shape and layout */ \
  OP(load_shared, writes)          /* (tile) */ \
  OP(store_shared, writes)         /* (tile, values) {[origin]}: the part of `values` that starts at `origin` */ \
  OP(fence_shared, writes)         /* (): earlier writes come before later reads by TMA and wgmma */ \
  OP(copy_async, writes)           /* (tile, condition, pointers, [mask]) {axis, vector}: 0 where masked */ \
  OP(tma_load, writes)             /* (tile, condition, barrier, place...) {[map], [multicast]}: the place is as for */ \
                                   /* load_tile, until it becomes coordinates in tensor map number `map` */ \
  OP(tma_store, writes)            /* (tile, condition, place...) {[map]}: a group by itself */ \
  OP(mma, writes)                  /* (a, b, c, [accumulate]) {unit, grid}: "wgmma", which is a group by itself, */ \
                                   /* "mma_sync" or "fma". `grid` counts groups of threads along batch, m and n. */ \
  OP(commit_copies, writes)        /* (): closes a group of copy_async */ \
  OP(wait, writes)                 /* (x...) {for, pending}: x, once only `pending` groups of "copies", "products", */ \
                                   /* "stores" or "store_reads" are unfinished */ \
  OP(barrier_init, writes)         /* (barriers) {arrivals}: with no arrivals, ends their life */ \
  OP(barrier_expect, writes)       /* (barrier, condition) {bytes}: one arrival */ \
  OP(barrier_arrive, writes)       /* (barrier, condition) {[cluster]}: one for each warp, here or in every block */ \
  OP(barrier_wait, writes)         /* (barrier, parity) */ \
  OP(synchronize_cluster, writes)  /* () */ \
  OP(role, control)                /* () {first_warp, warps, [registers]}: only these warps run its block */
// clang-format on

namespace stile::tile {

enum class Opcode : std::uint8_t {
#define STILE_TILE_ENUMERATOR(name, effect) name,
  STILE_TILE_OPCODES(STILE_TILE_ENUMERATOR)
#undef STILE_TILE_ENUMERATOR
};

// What passes may assume. Elementwise ops are pure too, and control flow has the effects of its blocks.
enum class Effect : std::uint8_t { pure, elementwise, reads, writes, control };

std::string_view name_of(Opcode code);
Effect effect_of(Opcode code);

}  // namespace stile::tile
