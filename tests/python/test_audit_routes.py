"""Each route that a secret can take, in PTX written by hand.

A body starts with a secret in %s and a public value in %p, both small. A comment names its line's finding.
LEAKS and SAFE stand for a table lookup by %x, which must be a finding or must not.
"""

import re

import numpy as np
import pytest

import stile

KERNEL = """.version 8.3
.target sm_90a
.address_size 64
.extern .func (.param .b32 count) vprintf (.param .b64 format, .param .b64 values);
.global .b8 format[3] = {37, 100, 0};
.global .b8 string_format[3] = {37, 115, 0};
.func (.reg .b32 r) second (.reg .b32 a, .reg .b32 b) { mov.b32 r, b; ret; }
.func (.param .b32 r) second_in_frame (.param .b32 a, .param .b32 b) {
  .reg .b32 v; ld.param.b32 v, [b]; st.param.b32 [r], v; ret;
}
.func (.reg .b32 r) outermost (.reg .b32 a, .reg .b32 inner, .reg .b32 depth) {
  .reg .pred done; .reg .b32 less, unused;
  setp.eq.u32 done, depth, 0; sub.u32 less, depth, 1;
  @!done call (unused), outermost, (inner, inner, less);
  mov.b32 r, a; ret;
}
.entry route(.param .u64 secret, .param .u64 public, .param .u64 scratch, .param .align 64 .b8 map[128]) {
  .reg .b32 %s, %p, %x, %y, %z, %t, %a, %own, %bar, %r<8>; .reg .b16 %h<4>; .reg .pred %q, %first, %odd;
  .reg .b64 %secret, %public, %scratch, %map, %d<4>; .reg .f32 %f<8>;
  .shared .align 1024 .b8 tile[4096]; .shared .align 8 .b64 barrier; .local .align 16 .b8 frame[32];
  ld.param.u64 %secret, [secret]; ld.param.u64 %public, [public]; ld.param.u64 %scratch, [scratch];
  mov.b64 %map, map; cvta.param.u64 %map, %map;
  mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0; and.b32 %y, %t, 1; setp.eq.u32 %odd, %y, 1;
  mov.u32 %a, tile; mad.lo.u32 %own, %t, 16, %a; mov.u32 %bar, barrier;
  ld.global.u32 %s, [%secret]; ld.global.u32 %p, [%public];
BODY
  ret;
}
"""
LOOKUP = "and.b32 %y, %x, 3; mad.wide.u32 %d3, %y, 4, %public; ld.global.u32 %y, [%d3];"
WORDS = {
    "LEAKS": LOOKUP + " // secret-address",
    "SAFE": LOOKUP,
    "SCRUB": "bar.sync 0; st.shared.v4.b32 [%own], {0, 0, 0, 0};",
    "SYNC": "bar.sync 0;",
    "INIT": "@%first mbarrier.init.shared.b64 [%bar], 1; bar.sync 0;",
    "WAIT": "{ again: mbarrier.try_wait.parity.shared.b64 %q, [%bar], 0; @!%q bra again; }",
    "SECRET_Q": "setp.eq.u32 %q, %s, 77;",
    "TO_SHARED": "shared::cluster.global.mbarrier::complete_tx::bytes",
    "MMA": "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f0, %f1, %f2, %f3},",
    "WGMMA": "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3},",
    "DESCRIBE": "shr.u32 %y, %a, 4; cvt.u64.u32 %d0, %y; add.u64 %d1, %d0, 128;",
}
TILE_COPY = "@%first cp.async.bulk.tensor.1d.TO_SHARED"

ROUTES = {
    # Registers
    "arithmetic": "cvt.rn.f32.u32 %f0, %s; ex2.approx.f32 %f0, %f0; cvt.rzi.u32.f32 %x, %f0;\nLEAKS",
    "overwritten": "mov.b32 %x, %s; add.u32 %x, %p, 1;\nSAFE",
    "overwritten_in_some_lanes": "mov.b32 %x, %s; @%odd mov.b32 %x, %p;\nLEAKS",
    "overwritten_in_all_lanes": "mov.b32 %x, %s; @%odd mov.b32 %x, %p; @!%odd mov.b32 %x, 0;\nSAFE",
    "secret_guard_that_fails": "SECRET_Q mov.b32 %x, 0; @%q mov.b32 %x, 1;\nLEAKS",
    "secret_guard_that_holds": "SECRET_Q @!%q mov.b32 %x, 1;\nLEAKS",
    "guard_overwrites_itself": "SECRET_Q @!%q setp.eq.u32 %q, %p, 0; selp.b32 %x, 1, 0, %q;\nLEAKS",
    "select_by_secret": "SECRET_Q selp.b32 %x, 1, 2, %q;\nLEAKS",
    "select_takes_the_secret": "selp.b32 %x, %p, %s, %odd;\nLEAKS",
    "select_leaves_the_secret": "setp.lt.u32 %q, %t, 999; selp.b32 %x, %p, %s, %q;\nSAFE",
    "carry": "add.cc.u32 %y, %s, -1; addc.u32 %x, 0, 0;\nLEAKS",
    "carry_replaced": "add.cc.u32 %y, %s, -1; add.cc.u32 %y, %p, -1; addc.u32 %x, 0, 0;\nSAFE",
    "high_word": "mov.b64 %d0, {%p, %s}; mov.b64 {%x, %z}, %d0;\nSAFE\nmov.b32 %x, %z;\nLEAKS",
    "high_word_of_an_address": "mov.b64 {%x, %y}, %public; shr.u32 %z, %s, %t; shr.u32 %z, %z, 20; add.u32 %y, %y, %z;"
    "mov.b64 %d0, {%x, %y};\nld.global.u32 %x, [%d0]; // secret-address",
    "packed_halves": "shl.b32 %z, %s, 16; or.b32 %z, %z, %p; and.b32 %x, %z, 0xffff;\nSAFE\nshr.u32 %x, %z, 15;\nLEAKS",
    "permuted_bytes": "prmt.b32 %z, %p, %s, 0x4040; bfe.u32 %x, %z, 16, 8;\nSAFE\nbfe.u32 %x, %z, 7, 2;\nLEAKS",
    "inserted_field": "bfi.b32 %z, %s, %p, 16, 8; and.b32 %x, %z, 0xff00ffff;\nSAFE\nshr.u32 %x, %z, 16;\nLEAKS",
    "field_scaled_before_it_is_masked": "prmt.b32 %z, %s, %p, 0x2104; shl.b32 %z, %z, 2; and.b32 %x, %z, 1020;\nSAFE\n"
    "and.b32 %x, %z, 2044; shr.u32 %x, %x, 9;\nLEAKS",
    "carries_go_up": "mad.lo.u32 %x, %s, 12, %p;\nSAFE\nmad.lo.u32 %x, %s, 6, %p;\nLEAKS\n"
    "and.b32 %z, %s, 1; add.u32 %z, %z, %p; shr.u32 %x, %z, 30;\nLEAKS",
    "selector_in_a_register": "selp.b32 %z, 0x4440, 0x4441, %odd; prmt.b32 %x, %p, %s, %z;\nSAFE\n"
    "selp.b32 %z, 0x4440, 0x4444, %odd; prmt.b32 %x, %p, %s, %z;\nLEAKS\nprmt.b32 %x, %p, %p, %s;\nLEAKS",
    "video": "vadd4.u32.u32.u32 %x, %p, %p, %s;\nLEAKS",
    "declassified": "{ .reg .b32 stile_declassified; mov.b32 stile_declassified, %s; mov.b32 %x, stile_declassified; }"
    "\nSAFE\nmov.b32 %x, %s;\nLEAKS",
    # Control
    "branch_not_taken": "SECRET_Q\n@%q bra out; // secret-branch\nout:",
    "exit": "SECRET_Q\n@%q exit; // secret-branch",
    "load_not_made": "SECRET_Q\n@%q ld.global.u32 %x, [%public]; // secret-branch",
    "gather_not_made": "SECRET_Q mad.wide.u32 %d0, %s, 4, %public;"
    "\n@%q ld.global.u32 %x, [%d0]; // secret-branch secret-address",
    "indexed_branch": "cases: .branchtargets zero, one;\nbrx.idx %s, cases; // secret-branch\nzero: one:",
    "sleep": "nanosleep.u32 %s; // secret-branch",
    "barrier_number": "bar.sync %s; // secret-branch",
    "prefetch": "mad.wide.u32 %d0, %s, 4, %public;\nprefetch.global.L2 [%d0]; // secret-address",
    "cache_policy": "cvt.rn.f32.u32 %f0, %s; createpolicy.fractional.L2::evict_last.b64 %d0, %f0;\n"
    "ld.global.L2::cache_hint.u32 %x, [%public], %d0; // secret-address",
    # Warps and blocks
    "shuffle_from_secret_lane": "selp.b32 %z, %s, %p, %first; shfl.sync.idx.b32 %x, %z, 0, 31, -1; @%first exit;"
    "\nLEAKS",
    "shuffle_from_public_lane": "selp.b32 %z, %s, %p, %first; shfl.sync.idx.b32 %x, %z, 1, 31, -1;\nSAFE",
    "shuffle_by_secret_lane": "shfl.sync.idx.b32 %x, %t, %s, 31, -1;\nLEAKS",
    "shuffle_predicate": "shfl.sync.up.b32 %z|%q, %s, 1, 0, -1; selp.b32 %x, 1, 0, %q;\nSAFE\n"
    "shfl.sync.up.b32 %z|%q, %p, %s, 0, -1; selp.b32 %x, 1, 0, %q;\nLEAKS",
    "shuffle_across_branches": "@%odd bra other; mov.b32 %x, %s; shfl.sync.bfly.b32 %x, %x, 1, 31, -1;\nSAFE\nret;"
    "other: shfl.sync.bfly.b32 %x, %p, 1, 31, -1;\nLEAKS",
    "member_mask": "or.b32 %z, %s, -2;\nbar.warp.sync %z; // secret-branch",
    "vote": "selp.b32 %z, %s, %p, %first; setp.eq.u32 %q, %z, 0; vote.sync.ballot.b32 %x, %q, -1; @%first exit;\nLEAKS",
    "vote_in_another_group": "selp.b32 %z, %s, %p, %odd; setp.eq.u32 %q, %z, 0;"
    " selp.b32 %y, 0xaaaaaaaa, 0x55555555, %odd;"
    "vote.sync.ballot.b32 %x, %q, %y; @%odd exit;\nSAFE",
    "match": "selp.b32 %z, %s, %p, %first; mov.b64 %d0, {%p, %z}; match.any.sync.b64 %x, %d0, -1; @%first exit;\nLEAKS",
    "redux": "selp.b32 %z, %s, %p, %first; redux.sync.add.u32 %x, %z, -1; @%first exit;\nLEAKS",
    "block_vote": "selp.b32 %z, %s, %p, %first; setp.eq.u32 %q, %z, 0; bar.red.popc.u32 %x, 0, %q;"
    "setp.lt.u32 %q, %t, 96; @%q exit;\nLEAKS",
    "next_block_vote": "SECRET_Q bar.red.popc.u32 %x, 0, %q; bar.red.popc.u32 %x, 0, %odd;\nSAFE",
    # Memory
    "shared": "st.shared.u32 [%own], %s; // residue\nSYNC ld.shared.u32 %x, [%a];\nLEAKS",
    "shared_scrubbed": "st.shared.u32 [%own], %s; SCRUB ld.shared.u32 %x, [%own];\nSAFE",
    "scrub_misses_a_byte": "st.shared.u32 [%own], %s; // residue\nst.shared.u16 [%own], 0; st.shared.u8 [%own+2], 0;",
    "scrub_by_another_warp": "setp.lt.u32 %q, %t, 32;\n@%first st.shared.u32 [%a], %s; // residue\n"
    "@!%q st.shared.u32 [%a], 0;",
    "scrub_after_a_named_barrier": "setp.lt.u32 %q, %t, 32; @%first st.shared.u32 [%a], %s; @%q bar.arrive 1, 128;"
    "@!%q bar.sync 1, 128; @!%q st.shared.u32 [%a], 0;",
    "scrub_after_a_flag": "@%first st.shared.u32 [%a], %s; @%first st.release.cta.shared.u32 [%bar], 1;"
    "setp.ne.u32 %q, %t, 64; @%q exit; poll: ld.acquire.cta.shared.u32 %z, [%bar]; setp.ne.u32 %q, %z, 1; @%q bra poll;"
    "st.shared.u32 [%a], 0;",
    "scrub_under_a_copy": "cp.async.cg.shared.global [%own], [%secret], 16; // residue\nSCRUB cp.async.wait_all;",
    "scrub_misses_the_last_group": "cp.async.ca.shared.global [%own], [%secret], 4; cp.async.commit_group;\n"
    "cp.async.ca.shared.global [%own+4], [%secret], 4; // residue\ncp.async.commit_group; cp.async.wait_group 1; SCRUB",
    "scrub_under_a_bulk_copy": "INIT @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 32;\n"
    "@%first cp.async.bulk.TO_SHARED [%a], [%secret], 16, [%bar]; // residue\nSCRUB\n"
    "@%first cp.async.bulk.TO_SHARED [%a+2048], [%secret], 16, [%bar];\n"
    "WAIT st.shared.v4.b32 [%own+2048], {0, 0, 0, 0};",
    "residue_is_the_last_store": "st.shared.u32 [%own], %s;\nst.shared.u32 [%own], %s; // residue",
    "neighbouring_byte": "st.shared.u8 [%own+1], %s; ld.shared.u8 %x, [%own];\nSAFE\nld.shared.u16 %x, [%own];"
    "and.b32 %z, %x, 0xff; shr.u32 %x, %x, 8;\nLEAKS\nmov.b32 %x, %z;\nSAFE\nSCRUB",
    "sign_extension": "st.local.u8 [frame], %s; ld.local.s8 %z, [frame]; shr.u32 %x, %z, 24;\nLEAKS",
    "vector": "st.local.v4.b32 [frame], {%p, %s, 0, %p}; ld.local.v2.b32 {%x, %z}, [frame];"
    "\nSAFE\nmov.b32 %x, %z;\nLEAKS",
    "local_is_each_threads_own": "selp.b32 %z, %s, %p, %odd; st.local.u32 [frame], %z; ld.local.u32 %x, [frame];"
    "@%odd exit;\nSAFE",
    "local_index": "mov.u32 %y, frame; mad.lo.u32 %y, %s, 4, %y;\nld.local.u32 %x, [%y]; // secret-address",
    "generic": "cvt.u64.u32 %d0, %own; cvta.shared.u64 %d0, %d0; selp.b64 %d0, %d0, %scratch, %odd;\n"
    "st.u32 [%d0], %s; // residue\nSYNC ld.global.u32 %x, [%scratch];\nLEAKS",
    "secret_overwritten_in_place": "SYNC st.global.u32 [%secret], %p; SYNC ld.global.u32 %x, [%secret];\nSAFE",
    "lanes_share_an_address": "selp.b32 %z, %s, %p, %odd; st.global.u32 [%scratch], %z;"
    " ld.global.u32 %x, [%scratch];\nLEAKS",
    "lookup_gives_a_secret": "mov.b32 %x, %s;\nLEAKS\nmov.b32 %x, %y;\nLEAKS",
    "atomic": "@%first red.global.add.u32 [%scratch], %s; SYNC atom.global.add.u32 %x, [%scratch], 1;\nLEAKS",
    "atomic_sees_only_what_was_there": "atom.shared.add.u32 %x, [%own], %s;\nSAFE\nSCRUB",
    "atomic_sees_another_lane": "selp.b32 %z, %s, %p, %odd; shr.u32 %y, %t, 1; mad.wide.u32 %d0, %y, 4, %scratch;"
    "atom.global.add.u32 %x, [%d0], %z; @%odd exit;\nLEAKS",
    "compare_and_swap": "atom.shared.cas.b32 %z, [%own], %s, %p; // residue",
    "exchange_clears": "st.shared.u32 [%own], %s; atom.shared.exch.b32 %x, [%own], 0;\nLEAKS",
    "histogram": "mad.lo.u32 %y, %s, 4, %a;\nred.shared.add.u32 [%y], 1; // secret-address\nSCRUB",
    # Calls
    "call": "call (%x), second, (%s, %p);\nSAFE\ncall (%x), second, (7, %s);\nLEAKS",
    "call_through_frames": "{ .param .b32 a, b, r; st.param.b32 [a], %s; st.param.b32 [b], %p;"
    "call (r), second_in_frame, (a, b); ld.param.b32 %x, [r];\nSAFE\n"
    "call (r), second_in_frame, (b, a); ld.param.b32 %x, [r]; }\nLEAKS",
    "recursion": "call (%x), outermost, (%p, %s, 2);\nSAFE\ncall (%x), outermost, (%s, %p, 2);\nLEAKS",
    "function_pointer": "SECRET_Q mov.u64 %d0, second; selp.b64 %d0, 0, %d0, %q;"
    "form: .callprototype (.reg .b32 _) _ (.reg .b32 _, .reg .b32 _);"
    "\ncall (%x), %d0, (%p, %p), form; // secret-branch",
    "alloca": "cvt.u64.u32 %d0, %s;\nalloca.u64 %d1, %d0; // secret-address",
    "printf": "st.local.v2.b32 [frame], {%p, %s}; cvta.local.u64 %d1, frame; cvta.global.u64 %d0, format;"
    "call (%x), vprintf, (%d0, %d1); add.u64 %d1, %d1, 4;\ncall (%x), vprintf, (%d0, %d1); // secret-printed",
    "printf_string": "st.local.b64 [frame], %secret; cvta.local.u64 %d1, frame; cvta.global.u64 %d0, string_format;\n"
    "call (%x), vprintf, (%d0, %d1); // secret-printed",
    # Copies
    "cp_async": "cp.async.cg.shared.global [%own], [%secret], 16; // residue\n"
    "cp.async.wait_all; ld.shared.u32 %x, [%own+12];\nLEAKS",
    "cp_async_fill_clears": "st.shared.u32 [%own+8], %s; cp.async.cg.shared.global [%own], [%secret], 16, 4;"
    "cp.async.wait_all; ld.shared.u32 %x, [%own+8];\nSAFE\nSCRUB",
    "cp_async_size": "cp.async.ca.shared.global [%own], [%public], 4, %s; // secret-branch",
    "cp_async_ignored": "SECRET_Q\ncp.async.ca.shared.global [%own], [%public], 4, %q; // secret-branch",
    "cp_async_of_nothing": "mad.wide.u32 %d0, %s, 4, %public; setp.eq.u32 %q, %p, 0;"
    "cp.async.ca.shared.global [%own], [%d0], 4, %p; cp.async.ca.shared.global [%own+4], [%d0], 4, %q;"
    "cp.async.ca.shared.global [%own+8], [%d0], 4, 0; selp.b32 %z, 4, 0, %odd;"
    "\ncp.async.ca.shared.global [%own+12], [%d0], 4, %z; // secret-address\ncp.async.wait_all; SCRUB",
    "cp_async_address": "mad.wide.u32 %d0, %s, 4, %public;"
    "\ncp.async.ca.shared.global [%own], [%d0], 4; // secret-address\n"
    "cp.async.wait_all; ld.shared.u32 %x, [%own];\nLEAKS\nSCRUB",
    "bulk_load": "INIT @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 512;\n"
    "@%first cp.async.bulk.TO_SHARED [%a], [%secret], 512, [%bar]; // residue\nWAIT ld.shared.u32 %x, [%a+508];"
    "\nLEAKS\n"
    "ld.shared.u32 %x, [%a+512];\nSAFE",
    "bulk_size": "mul.lo.u32 %z, %s, 16;\ncp.async.bulk.global.shared::cta.bulk_group [%scratch], [%a], %z;"
    " // secret-branch",
    "bulk_reduction_keeps_secrets": "st.global.u8 [%scratch], %s; SYNC\n"
    "@%first cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%scratch], [%a], 32; SYNC"
    " ld.global.u8 %x, [%scratch+1];\nLEAKS\nld.global.u32 %x, [%scratch+16];\nSAFE",
    "bulk_store_clears": "st.global.u32 [%scratch], %s; SYNC"
    " @%first cp.async.bulk.global.shared::cta.bulk_group [%scratch], [%a], 16;"
    " SYNC ld.global.u32 %x, [%scratch];\nSAFE",
    "st_async": "INIT\n@%first st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%a], %s, [%bar]; // residue",
    "tensor_round_trip": "st.shared.u32 [%own], %s; SYNC"
    " @%first cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {16}], [%a]; SCRUB"
    " ld.global.u32 %x, [%scratch+64];\nLEAKS\nld.global.u32 %x, [%scratch+68];\nSAFE",
    "tensor_reduction": "st.shared.u32 [%own], %s; SYNC"
    " @%first cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%map, {0}], [%a]; SCRUB"
    " ld.global.u32 %x, [%scratch];\nLEAKS",
    "tensor_coordinate": f"INIT mul.lo.u32 %z, %s, 4;"
    f"\n{TILE_COPY} [%a], [%map, {{%z}}], [%bar]; // secret-address residue",
    "tensor_prefetch": "mul.lo.u32 %z, %s, 4;"
    "\ncp.async.bulk.prefetch.tensor.1d.L2.global [%map, {%z}]; // secret-address",
    "multicast_mask": f"INIT cvt.u16.u32 %h0, %s;\n{TILE_COPY}.multicast::cluster [%a], [%map, {{0}}], [%bar], %h0;"
    " // secret-address residue",
    "tensor_map_edited": "INIT setp.lt.u32 %q, %t, 8; mad.wide.u32 %d0, %t, 16, %map;"
    " @%q ld.v4.b32 {%r0, %r1, %r2, %r3}, [%d0];"
    "@%q st.shared.v4.b32 [%own], {%r0, %r1, %r2, %r3}; SYNC add.u32 %z, %s, 64;"
    "@%first tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%a], 0, %z; SYNC add.u64 %d0, %scratch, 512;"
    "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%d0], [%a], 128; SYNC\n"
    f"{TILE_COPY} [%a], [%d0, {{0}}], [%bar]; // secret-address residue\nSCRUB",
    "mbarrier_count": "@%first mbarrier.init.shared.b64 [%bar], %s; // secret-branch",
    "mbarrier_bytes": "INIT\n@%first mbarrier.expect_tx.shared.b64 [%bar], %s; // secret-branch",
    "mbarrier_phase": "INIT\nmbarrier.test_wait.parity.shared.b64 %q, [%bar], %s; // secret-branch",
    "mbarrier_over_a_secret": "st.shared.u32 [%bar], %s; SYNC INIT @%first mbarrier.arrive.shared.b64 _, [%bar]; WAIT",
    "mbarrier_tampered": "INIT @%first st.shared.u8 [%bar], %s; SYNC\n"
    "mbarrier.test_wait.parity.shared.b64 %q, [%bar], 1; // secret-branch\nSYNC INIT",
    # Matrices. Row 1 of the first matrix starts with a secret: lane 4 gets it, or transposed, lane 0's upper half.
    "ldmatrix": "@%first st.shared.u16 [%a+16], %s;"
    " SYNC ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%z, %x}, [%own];\nSAFE\n"
    "SCRUB and.b32 %y, %t, 31; setp.eq.u32 %q, %y, 4; selp.b32 %x, 0, %z, %q;\nSAFE\nmov.b32 %x, %z;\nLEAKS",
    "ldmatrix_transposed": "@%first st.shared.u16 [%a+16], %s;"
    " SYNC ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%z}, [%own];"
    "SCRUB and.b32 %x, %z, 0xffff;\nSAFE\nselp.b32 %x, 0, %z, %first;\nSAFE\nshr.u32 %x, %z, 16;\nLEAKS",
    "ldmatrix_ignores_other_lanes": "and.b32 %y, %t, 31; setp.lt.u32 %q, %y, 8; selp.b32 %z, %own, %s, %q;"
    "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%x}, [%z];\nSAFE",
    "stmatrix": "stmatrix.sync.aligned.m8n8.x2.shared.b16 [%own], {%p, %s}; // residue\n"
    "SYNC ld.shared.u32 %x, [%a+124];\nSAFE\nld.shared.u32 %x, [%a+128];\nLEAKS",
    "movmatrix": "selp.b32 %z, %s, %p, %first; movmatrix.sync.aligned.m8n8.trans.b16 %x, %z; @%first exit;\nLEAKS",
    "mma": "MMA {%p, %p}, {%p}, {%f4, %f5, %f6, %f7}; mov.b32 %x, %f0;\nSAFE\nselp.b32 %z, %s, %p, %first;"
    "MMA {%p, %p}, {%z}, {%f4, %f5, %f6, %f7}; mov.b32 %x, %f2; @%first exit;\nLEAKS",
    "wmma": "wmma.load.c.sync.aligned.row.m8n8k32.s32 {%r0, %r1}, [%secret], 8;\n"
    "wmma.store.d.sync.aligned.row.m8n8k32.shared.s32 [%a], {%r0, %r1}, 8; // residue\n"
    "wmma.load.c.sync.aligned.row.m8n8k32.s32 {%r0, %x}, [%public], 8;\nSAFE",
    "wmma_stride": "mul.lo.u32 %z, %s, 8;"
    "\nwmma.load.c.sync.aligned.row.m8n8k32.s32 {%r0, %r1}, [%public], %z; // secret-address",
    "wgmma_b": "DESCRIBE @%first st.shared.u16 [%a], %s; SYNC WGMMA %d1, %d0, 1, 1, 1, 0, 0;"
    " SCRUB mov.b32 %x, %f3;\nLEAKS",
    "wgmma_a_in_registers": "DESCRIBE WGMMA {%p, %p, %p, %s}, %d0, 1, 1, 1, 0; mov.b32 %x, %f1;\nLEAKS",
    "wgmma_keeps_or_drops_sums": "DESCRIBE mov.b32 %f0, %s; WGMMA %d0, %d1, 1, 1, 1, 0, 0; mov.b32 %x, %f0;\nLEAKS\n"
    "WGMMA %d0, %d1, 0, 1, 1, 0, 0; mov.b32 %x, %f0;\nSAFE",
    "wgmma_secret_scale": "DESCRIBE SECRET_Q WGMMA %d0, %d1, %q, 1, 1, 0, 0; mov.b32 %x, %f0;\nLEAKS",
    "wgmma_descriptor": "DESCRIBE cvt.u64.u32 %d2, %s; add.u64 %d0, %d0, %d2;"
    "\nWGMMA %d1, %d0, 1, 1, 1, 0, 0; // secret-address",
}
ACROSS_BLOCKS = {
    "remote_store": "mov.u32 %z, %cluster_ctarank; xor.b32 %z, %z, 1; mapa.shared::cluster.u32 %y, %own, %z;"
    "setp.eq.u32 %q, %z, 1;\n@%q st.shared::cluster.u32 [%y], %s; // residue\n"
    "barrier.cluster.arrive; barrier.cluster.wait; ld.shared.u32 %x, [%own]; @%q bra zero;\nLEAKS\nret; zero:\nSAFE",
    "remote_rank": "mapa.shared::cluster.u32 %y, %own, %s;\nld.shared::cluster.u32 %x, [%y]; // secret-address",
    "multicast": "INIT barrier.cluster.arrive; barrier.cluster.wait; mov.u32 %z, %cluster_ctarank;"
    " setp.ne.u32 %q, %z, 0;"
    "@%q bra out;\n@%first cp.async.bulk.TO_SHARED.multicast::cluster [%a], [%secret], 16, [%bar], 3;"
    " // residue\nSCRUB out:",
    "flag": "mov.u32 %z, %ctaid.x; setp.eq.u32 %q, %z, 0; @%q bra poll; st.global.u32 [%scratch+4], %s;"
    "st.release.gpu.u32 [%scratch], 1; ret; poll: ld.acquire.gpu.u32 %z, [%scratch]; setp.eq.u32 %q, %z, 0;"
    " @%q bra poll;"
    "ld.global.u32 %x, [%scratch+4];\nLEAKS",
}


def findings_of(body, **config):
    text = KERNEL.replace("BODY", re.sub(r"\b[A-Z_]{3,}\b", lambda word: WORDS.get(word[0], word[0]), body))
    expected = {
        (kind, line) for line, code in enumerate(text.splitlines(), 1) for kind in code.partition("// ")[2].split()
    }
    kernel = stile.Module.from_ptx(stile.Device("sim"), text).kernel("route")
    secret, public, scratch = (stile.Buffer(stile.Device("sim"), 1024) for _ in range(3))
    secret.upload(np.ones(256, np.int32))
    tensor_map = stile.TensorMap(scratch.view("int32", [256]), [16])
    with stile.audit(secret=[secret]) as report:
        kernel.launch(secret, public, scratch, tensor_map, block=128, **config)
    return {(finding.kind, finding.where[0][0].line) for finding in report.findings}, expected


@pytest.mark.parametrize("name", ROUTES)
def test_route(name):
    found, expected = findings_of(ROUTES[name])
    assert found == expected


@pytest.mark.parametrize("name", ACROSS_BLOCKS)
def test_route_across_blocks(name):
    found, expected = findings_of(ACROSS_BLOCKS[name], grid=2, cluster=1 if name == "flag" else 2)
    assert found == expected
