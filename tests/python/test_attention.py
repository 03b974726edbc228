"""Attention against float64, on the simulator under its checks and on a card. Tests share kernels where they can."""

import contextlib
import os
import random
import re
import shutil

import pytest

import stile

torch = pytest.importorskip("torch")

from attention_reference import (  # noqa: E402
    Cache,
    ints,
    normal,
    offsets_of,
    require_accurate,
    require_accurate_packed,
)

FULL = os.environ.get("STILE_TEST_FULL") == "1"


@pytest.fixture
def on(device):
    """The name of the PyTorch device. On the simulator, the test's launches must also pass the checks."""
    torch.manual_seed(0)
    with stile.check() if device.is_sim else contextlib.nullcontext() as report:
        yield "cpu" if device.is_sim else "cuda"
    if device.is_sim:
        report.require_clean()


@pytest.fixture(params=["hopper", "portable"])
def backend(request):
    with stile.Context(backends=[request.param]):
        yield request.param


def qkv(on, queries, keys, *, batch=1, heads=2, kv_heads=1, dim=64, dtype=torch.bfloat16):
    shapes = [(batch, queries, heads, dim), *2 * [(batch, keys, kv_heads, dim)]]
    return [normal(*shape, dtype=dtype, device=on).transpose(1, 2) for shape in shapes]


def check_fixed(q, k, v, *, change=None, score_change=None, **options):
    out = torch.full_like(q, torch.nan)
    _, lse = stile.attention(q, k, v, score_change=score_change, return_lse=True, out=out, **options)
    require_accurate(out, q, k, v, lse=lse, change=change, **options)
    return out, lse


def check_packed(on, q_lengths, k_lengths, *, heads=2, kv_heads=1, dim=64, **options):
    q = normal(sum(q_lengths), heads, dim, device=on)
    k, v = normal(2, sum(k_lengths), kv_heads, dim, device=on)
    offsets = offsets_of(q_lengths, on)
    out, lse = stile.varlen_attention(q, k, v, offsets, offsets_of(k_lengths, on), return_lse=True, **options)
    require_accurate_packed(
        out, q, zip(k.split(k_lengths), v.split(k_lengths), strict=True), offsets, lse=lse, **options
    )


def check_paged(on, cache, heads, q_lengths=None, **options):
    offsets = offsets_of(q_lengths or [1] * len(cache.lengths), on)
    q = normal(int(offsets[-1]), heads, cache.pages.size(-1), device=on)
    out, lse = stile.paged_attention(q, *cache.arguments(), q_offsets=q_lengths and offsets, return_lse=True, **options)
    require_accurate_packed(out, q, cache.contents(), offsets, lse=lse, **options)


@pytest.mark.parametrize(
    ("queries", "keys", "options"),
    [
        (70, 300, {}),
        (77, 77, {}),
        (150, 257, {"causal": True}),
        (200, 200, {"causal": True}),
        (100, 30, {"causal": True}),
        (40, 400, {"window": (150, 0)}),
        (100, 200, {"window": (20, 7), "scale": 0.3}),
        (40, 50, {"window": (None, 3)}),
        (40, 50, {"window": (0, 0)}),
        (40, 1, {}),
        (40, 0, {}),
    ],
)
def test_lengths_and_windows(on, backend, queries, keys, options):
    check_fixed(*qkv(on, queries, keys), **options)


@pytest.mark.parametrize(
    ("dim", "dtype"),
    [(dim, torch.float16 if dim % 64 else torch.bfloat16) for dim in (range(8, 257, 8) if FULL else [72, 128, 256])],
)
def test_head_dimensions(on, dim, dtype):
    check_fixed(*qkv(on, 70, 150, heads=1, dim=dim, dtype=dtype), causal=True)


@pytest.mark.parametrize("causal", [False, True])
def test_blocks_take_several_tiles(on, causal):
    check_fixed(*qkv(on, 33, 20, batch=3, heads=46, kv_heads=23, dim=40), causal=causal)


@pytest.mark.parametrize("private_mode", [False, True])
@pytest.mark.parametrize("size", [8, 100, 1e3, 1e15])
def test_huge_scores_do_not_overflow(on, backend, size, private_mode):
    q, k, v = qkv(on, 40, 300)
    # Whole numbers, so that ties are the same in every precision.
    q, k = (tensor.round() * 2.0 ** torch.tensor(size).log2().round() for tensor in (q, k))
    with stile.Context(private_mode=private_mode):
        check_fixed(q, k, v)
        check_fixed(-q.abs(), k.abs(), v, causal=True)


def test_scores_may_rise_from_block_to_block(on, backend):
    q, k, v = qkv(on, 40, 400)
    ramp = torch.linspace(0, 1, 400, device=on)[:, None].bfloat16()
    for keys in (k + 8 * ramp, k - 8 * ramp):
        check_fixed(q.abs(), keys, v)


def test_softcap_then_boolean_mask(on, backend):
    mask = torch.rand(2, 1, 40, 150, device=on) < 0.5
    mask[:, :, 3] = False
    check_fixed(*qkv(on, 40, 150, batch=2), mask=mask, softcap=2.0, causal=True)


def test_the_largest_softcap_caps_nothing(on):
    mask = torch.ones(150, dtype=torch.bool, device=on)  # shares the kernel above
    check_fixed(*qkv(on, 40, 150), mask=mask, softcap=torch.finfo(torch.float32).max)


def test_a_mask_may_have_any_strides(on):
    q, k, v = qkv(on, 40, 200)
    for mask in (torch.rand(200, 40, device=on).T < 0.5, torch.rand(40, 1, device=on) < 0.5):
        check_fixed(q, k, v, mask=mask)


def test_a_packed_mask_repeats_its_last_key(on):
    (q, k, v), offsets = normal(3, 200, 1, 64, device=on), ints([0, 200], on)
    mask = torch.rand(200, 100, device=on) < 0.5
    out = stile.varlen_attention(q, k, v, offsets, offsets, mask=mask)
    require_accurate_packed(out, q, [(k, v)], offsets, mask=torch.cat([mask, mask[:, -1:].expand(-1, 100)], 1))


def test_additive_mask_may_be_hugely_negative(on):
    mask = normal(2, 1, 150, device=on)
    mask[0, :, 60:] = torch.finfo(mask.dtype).min
    mask[1, :, :90] = -torch.inf
    check_fixed(*qkv(on, 40, 150), mask=mask, scale=-0.2)


ALIBI = """
__device__ float score(float x, stile::ScorePlace at, float slope, float period) {
  return at.distance() % int(period) == 0 ? x - slope * abs(at.distance()) : stile::hidden;
}"""


def test_a_change_of_ones_own(on):
    slopes = torch.tensor([0.5, 0.01], device=on).view(2, 1, 1)

    def change(scores, distance):
        return (scores - slopes * distance.abs()).masked_fill(distance % 3 != 0, -torch.inf)

    check_fixed(*qkv(on, 40, 90), score_change=stile.ScoreChange(ALIBI, slopes, 3), change=change)


def test_a_change_cannot_reveal_what_the_mask_hides(on):
    change = stile.ScoreChange("__device__ float score(float x, stile::ScorePlace) { return fmaxf(x, -100); }")
    q, k, v = qkv(on, 4, 20)
    mask = torch.arange(4, device=on)[:, None].expand(4, 20) > 0
    require_accurate(stile.attention(q, k, v, mask=mask, score_change=change), q, k, v, mask=mask)


def test_any_strides_and_alignment(on):
    q, k, v = qkv(on, 40, 50, batch=2, heads=4, kv_heads=2)
    shifted = torch.cat([k.new_zeros(1), k.flatten()])[1:].view(k.shape)
    v = v[:1, :1].expand_as(v)
    room = torch.zeros(2, 4, 40, 64, 2, dtype=q.dtype, device=on)
    stile.attention(q.mT.contiguous().mT, shifted, v, out=room[..., 1])
    require_accurate(room[..., 1], q, k, v)
    assert not room[..., 0].any()


def test_s9_causal_lines_up_the_last_query_and_key(on):
    out, lse = check_fixed(*qkv(on, 5, 2, dim=128), causal=True)
    assert not out[:, :, :3].any() and (lse[:, :, :3] == -torch.inf).all()
    q, k, v = qkv(on, 2, 5, dim=128)
    out, _ = check_fixed(q, k, v, causal=True)
    require_accurate(out[:, :, :1], q[:, :, :1], k[:, :, :4], v[:, :, :4])


def test_s10_packed_sequences_may_be_empty(on):
    check_packed(on, [0, 1, 0, 1], [0, 3, 0, 5], heads=9, kv_heads=3, causal=True)


@pytest.mark.gpu
@pytest.mark.parametrize(("batch", "heads"), [(65536, 1), (1, 65536)])
@pytest.mark.parametrize("length", [10, 40])
def test_s11_grid_limits_never_reach_the_caller(backend, batch, heads, length):
    check_fixed(*qkv("cuda", length, length, batch=batch, heads=heads, kv_heads=heads))


@pytest.mark.parametrize(("batch", "heads"), [(65536, 1), (1, 65536)])
def test_s11_grids_have_one_axis(backend, batch, heads):
    q = torch.empty(batch, heads, 10, 64, dtype=torch.bfloat16)
    with stile.dry_run() as plan:
        stile.attention(q, q, q)
    assert [launch.grid[1:] for launch in plan.launches] == [(1, 1)]


@pytest.mark.parametrize("options", [{}, {"causal": True}, {"window": (30, 5)}])
def test_packed(on, backend, options):
    check_packed(on, [130, 0, 1, 50, 20], [140, 7, 200, 20, 0], **options)


def test_packed_sequences_ignore_their_neighbours(on, backend):
    q, k, v = normal(3, 200, 2, 64, device=on)
    k[:10] = v[:10] = k[110:] = v[110:] = torch.nan
    offsets = ints([10, 110], on)
    out = stile.varlen_attention(q, k, v, offsets, offsets, out=torch.full_like(q, torch.nan))
    require_accurate_packed(out, q, [(k[10:110], v[10:110])], offsets)
    assert not out[:10].any() and not out[110:].any()


def test_offsets_out_of_range_are_clamped(on, backend):
    q, k, v = normal(3, 100, 2, 64, device=on)
    wild, tame = ints([-(2**31), 60, 2**31 - 1], on), ints([0, 60, 100], on)
    assert torch.equal(stile.varlen_attention(q, k, v, wild, wild), stile.varlen_attention(q, k, v, tame, tame))
    assert not stile.varlen_attention(q, k, v, tame, tame.flip(0)).any()


def test_s13_unused_slots_are_never_read(on):
    q = normal(4, 8, 64, device=on)
    results = []
    for unused in (torch.nan, 0.0):
        torch.manual_seed(1)
        cache = Cache([32, 64, 96, 48], 128, 8, 64, device=on, unused=unused)
        results.append(stile.paged_attention(q, *cache.arguments()))
    assert torch.equal(*results)
    require_accurate_packed(results[0], q, cache.contents(), offsets_of([1] * 4))


@pytest.mark.parametrize(("heads", "kv_heads"), [(28, 4), (40, 8)])
def test_s14_any_head_ratio(on, heads, kv_heads):
    check_paged(on, Cache([100], 16, kv_heads, 128, device=on), heads)


@pytest.mark.parametrize("options", [{}, {"window": (300, 0)}])
def test_long_requests_are_split(on, options):
    check_paged(on, Cache([700, 0, 1, *range(33), 300], 16, 1, 128, device=on), 4, **options)


def test_few_requests_of_unlike_lengths(on):
    check_paged(on, Cache([900, 0, 130, 390, 7], 16, 44, 8, device=on), 44)


def test_more_parts_than_are_merged_at_once(on):
    check_paged(on, Cache([4500], 16, 1, 128, device=on), 2)


def test_several_queries_to_a_request_in_pages_of_any_size(on):
    check_paged(on, Cache([300, 5, 41, 9], 3, 2, 64, device=on), 6, [30, 0, 41, 2], causal=True)


def kernels_of(call):
    with stile.dry_run() as plan:
        call()
    return [launch.kernel.removeprefix("stile_") for launch in plan.launches]


@pytest.mark.parametrize("options", [{"causal": True}, {"window": (100, 9)}])
def test_long_chunks_among_single_tokens(on, backend, options):
    q_lengths = [1, 140, 0, *[1] * 30, 63, 64]
    check_paged(on, Cache([600, 200, 3, *range(1, 31), 70, 300], 3, 1, 64, device=on), 2, q_lengths, **options)


@pytest.mark.parametrize("dim", range(8, 257, 24) if FULL else [136])
def test_one_long_chunk(on, dim):
    check_paged(on, Cache([200], 16, 1, dim, device=on), 2, [70], causal=True)


def test_chunks_go_to_wgmma_and_single_tokens_do_not():
    cache = Cache([300] * 9, 16, 1, 128)

    def kernels(q_lengths):
        q, offsets = zeros(sum(q_lengths), 4, 128), offsets_of(q_lengths)
        return kernels_of(lambda: stile.paged_attention(q, *cache.arguments(), q_offsets=offsets))

    assert kernels([1] * 9) == ["portable_attention", "merge_parts"]
    assert kernels([1] * 8 + [64]) == ["share_sequences", "attention", "portable_attention", "merge_parts"]


def test_a_long_chunk_neither_stops_the_split_of_others_nor_adds_to_its_workspace():
    def plan_for(chunk):
        cache, offsets = Cache([300] * 3, 16, 8, 128), offsets_of([1, chunk, 1])
        q = torch.empty(chunk + 2, 32, 128, dtype=torch.bfloat16)
        with stile.dry_run() as plan:
            stile.paged_attention(q, *cache.arguments(), q_offsets=offsets)
        return plan

    assert plan_for(16384).launches[-1].kernel == "stile_merge_parts"
    assert plan_for(16384).workspace_bytes < 1.01 * plan_for(256).workspace_bytes


def test_more_slots_than_are_ever_split(on):
    check_paged(on, Cache([300, *[0] * 1030, 20], 160, 1, 64, device=on), 2, [1, *[0] * 1030, 2])


def test_a_mixed_batch_with_wrong_offsets_and_pages(on):
    cache, q = Cache([100, 90, 5], 16, 1, 64, device=on, unused=0.0), normal(150, 2, 64, device=on)
    table, offsets = cache.table.clone(), ints([70, 140, 141, 145], on)
    table[0, 1], cache.table[0, 1] = -1, cache.table[0, -1]
    out = stile.paged_attention(q, *cache.pages, table, cache.lengths, q_offsets=offsets, out=q * torch.nan)
    require_accurate_packed(out, q, cache.contents(), offsets)
    assert not out[:70].any() and not out[145:].any()


def test_a_chunk_has_the_same_bits_in_any_batch(on):
    cache, (chunk, token) = Cache([200, 600], 16, 1, 64, device=on), normal(71, 2, 64, device=on).split(70)

    def attend(requests, *queries):
        offsets = offsets_of(map(len, queries), on)
        with stile.Context(batch_invariant=True):
            return stile.paged_attention(
                torch.cat(queries), *cache.pages, cache.table[requests], cache.lengths[requests], q_offsets=offsets
            )

    assert torch.equal(attend([0, 1], chunk, token), torch.cat([attend([0], chunk), attend([1], token)]))


def test_fp8_pages_of_any_head_dimension_are_read_in_place(on):
    cache = Cache([40], 16, 1, 72, dtype=torch.float8_e4m3fn, device=on)
    check_paged(on, cache, 2)
    q = normal(1, 2, 72, device=on)
    assert kernels_of(lambda: stile.paged_attention(q, *cache.arguments())) == ["portable_attention"]


def test_s16_a_request_has_the_same_bits_in_any_batch(on):
    cache = Cache([4000, *(random.Random(i).choice([1, 9, 30]) for i in range(62)), 1100], 16, 1, 128, device=on)
    q = normal(64, 4, 128, device=on)

    def attend(requests):
        with stile.Context(batch_invariant=True):
            return stile.paged_attention(q[requests], *cache.pages, cache.table[requests], cache.lengths[requests])

    alone = attend([0])
    assert torch.equal(alone[0], attend([*range(64)])[0])
    assert torch.equal(alone[0], attend([*range(1, 64), 0])[-1])
    require_accurate_packed(alone, q, cache.contents()[:1], offsets_of([1]))


def test_appending_to_fp8_pages(on):
    cache = Cache([300, 20, 4], 16, 2, 64, dtype=torch.float8_e4m3fn, device=on)
    new, offsets = [3, 0, 4], offsets_of([3, 0, 4], on)
    k, v = normal(2, 7, 2, 64, device=on)
    scales = {"k_scale": 0.5, "v_scale": torch.tensor([0.25, 3.0], device=on)}
    before = cache.contents()
    stile.append_to_pages(k, v, *cache.arguments(), q_offsets=offsets, **scales)

    factors = torch.stack([torch.full((2,), 0.5, device=on), scales["v_scale"]]).view(2, 1, 2, 1)
    stored = (torch.stack([k, v]) / factors).to(cache.pages.dtype).float()
    for old, now, added in zip(before, cache.contents(), stored.split(new, 1), strict=True):
        assert torch.equal(now, torch.cat([old[:, : old.size(1) - added.size(1)], added], 1))
    q = normal(7, 4, 64, device=on)
    out = stile.paged_attention(q, *cache.arguments(), q_offsets=offsets, causal=True, **scales)
    require_accurate_packed(out, q, [pair * factors for pair in cache.contents()], offsets, causal=True)


def test_pages_out_of_range_are_zeros_and_lengths_are_clamped(on):
    cache = Cache([48, 20, 32], 16, 1, 128, device=on, unused=0.0)
    q = normal(3, 4, 128, device=on)
    table, spare = cache.table.clone(), cache.table[0, -1]
    table[0, 1], table[0, 2], cache.table[0, 1:3] = -1, 2**31 - 1, spare
    got = stile.paged_attention(q, *cache.pages, table, ints([48, -5, 2**31 - 1], on))
    assert torch.equal(got, stile.paged_attention(q, *cache.pages, cache.table, ints([48, 0, 64], on)))

    before = cache.pages.clone()
    stile.append_to_pages(q[:, :1], q[:, :1], *cache.pages, table, ints([48, -5, 65], on))
    assert torch.equal(cache.pages, before)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("table", -1, r"page_table\[1, 1\] is out of range; it must name one of the 6 pages"),
        ("table", 6, r"page_table\[1, 1\] is out of range"),
        ("lengths", 65, r"lengths\[1\] is out of range; it must be from 0 to the 64"),
        ("lengths", 1, r"lengths\[1\] is too small; it must count the request's new tokens"),
        ("offsets", 4, r"q_offsets\[1\] is out of range; offsets must rise from 0 to the 3 tokens"),
    ],
)
def test_validate_pages_names_the_entry(device, field, value, message):
    on = "cpu" if device.is_sim else "cuda"
    cache, q, offsets = Cache([40, 20], 16, 1, 64, device=on), normal(3, 2, 64, device=on), ints([0, 1, 3], on)
    cache.table[1, 2] = -7  # past the request's end
    stile.validate_pages(q, *cache.arguments(), q_offsets=offsets)
    {"table": cache.table[1], "lengths": cache.lengths, "offsets": offsets}[field][1] = value
    with pytest.raises(stile.InvalidArgument, match=message):
        stile.validate_pages(q, *cache.arguments(), q_offsets=offsets)


def zeros(*shape, dtype=torch.bfloat16):
    return torch.zeros(shape, dtype=dtype)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"q": zeros(4, 5, 64)}, r"q has shape \(4, 5, 64\); it must be \(batch, heads"),
        ({"q": zeros(1, 4, 5, 64, dtype=torch.float32)}, "q is float32; convert it"),
        (dict.fromkeys("qk", zeros(1, 2, 7, 64, dtype=torch.float32)), "q is float32; convert it"),
        ({"q": zeros(1, 4, 5, 64, dtype=torch.int16)}, "q is int16; convert it"),
        ({"q": zeros(1, 4, 5, 64, dtype=torch.float16)}, "k is bfloat16; it must be float16"),
        ({"q": zeros(1, 3, 5, 64)}, "the 3 heads of q must be a multiple of the 2 of k"),
        ({"q": zeros(2, 4, 5, 64)}, "their batches must be equal"),
        ({"q": zeros(1, 4, 5, 32)}, "their head dimensions must be equal"),
        (dict.fromkeys("qkv", zeros(1, 2, 5, 12)), "the head dimension, 12, must be a multiple of 8 up to 256"),
        (dict.fromkeys("qkv", zeros(1, 2, 5, 264)), "the head dimension, 264"),
        ({"v": zeros(1, 2, 6, 64)}, r"v has shape \(1, 2, 6, 64\); it must have shape \(1, 2, 7, 64\)"),
        ({"out": zeros(1, 4, 5, 32)}, "out has shape"),
        ({"mask": zeros(7, 5)}, r"mask has shape \(7, 5\); it must broadcast to .* \(1, 4, 5, 7\)"),
        ({"mask": zeros(5, 7, dtype=torch.int64)}, "mask is int64"),
        ({"window": 3}, "window is 3"),
        ({"window": (-2, 0)}, r"window is \(-2, 0\)"),
        ({"softcap": 0.0}, "softcap is 0"),
        ({"scale": torch.nan}, "scale is nan"),
        ({"score_change": "x"}, "it must be a stile.ScoreChange"),
    ],
)
def test_bad_input_is_named(changes, message):
    arguments = {"q": zeros(1, 4, 5, 64), "k": zeros(1, 2, 7, 64), "v": zeros(1, 2, 7, 64)} | changes
    with pytest.raises(stile.InvalidArgument, match=message):
        stile.attention(**arguments)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"q": zeros(3, 4, 64)}, "q has 3 tokens and page_table has 2 requests"),
        ({"page_table": zeros(2, 3, dtype=torch.int64)}, "page_table is int64; it must be int32"),
        ({"lengths": ints([1])}, r"lengths has shape \(1,\); it must have shape \(2,\)"),
        ({"q_offsets": ints([0, 2])}, r"q_offsets has shape \(2,\); it must have shape \(3,\)"),
        ({"k_scale": torch.ones(3)}, r"k_scale has shape \(3,\)"),
        ({"v_scale": 0}, "v_scale is 0"),
        (dict.fromkeys(["k_pages", "v_pages"], zeros(5, 0, 2, 64)), "a page must hold at least one token"),
        (dict.fromkeys(["k_pages", "v_pages"], zeros(5, 4, 2, 64, dtype=torch.int8)), "k_pages is int8"),
    ],
)
def test_bad_pages_are_named(changes, message):
    arguments = {"q": zeros(2, 4, 64), "k_pages": zeros(5, 4, 2, 64), "v_pages": zeros(5, 4, 2, 64)}
    arguments |= {"page_table": zeros(2, 3, dtype=torch.int32), "lengths": ints([1, 1])} | changes
    with pytest.raises(stile.InvalidArgument, match=message):
        stile.paged_attention(**arguments)


@pytest.mark.parametrize("heads", [1, 3, 4])
def test_new_tokens_must_have_the_heads_of_the_pages(heads):
    with pytest.raises(stile.InvalidArgument, match="their heads must be equal"):
        stile.append_to_pages(*zeros(2, 1, heads, 64), *Cache([5], 16, 2, 64).arguments())


def test_an_error_in_a_change_has_its_own_line():
    with pytest.raises(stile.CompileError, match=r"score_change\(2\)"):
        stile.attention(*qkv("cpu", 1, 1), score_change=stile.ScoreChange("\nfloat score(;"))


def test_no_queries_launch_nothing():
    with stile.dry_run() as plan:
        assert stile.attention(*qkv("cpu", 0, 5)).shape == (1, 2, 0, 64)
        assert stile.attention(*qkv("cpu", 5, 5, batch=0)).shape == (0, 2, 5, 64)
    assert not plan.launches


def assembled(call, target="sm_90a"):
    """The kernel that does most of a call's work."""
    with stile.dry_run() as plan:
        call()
    (launch,) = (launch for launch in plan.launches if launch.kernel.endswith("attention"))
    return stile.assemble(stile.compile_to_ptx(launch.source, target), target)


@pytest.mark.parametrize("masked", [False, True] if FULL else [False])
@pytest.mark.parametrize("dim", range(32, 257, 32) if FULL else [128])
def test_kernels_neither_spill_nor_serialise(backend, dim, masked):
    q = torch.empty(1, 4, 4096, dim, dtype=torch.bfloat16)
    mask = zeros(4096, 4096, dtype=torch.bool) if masked else None
    assembly = assembled(lambda: stile.attention(q, q, q, mask=mask))
    assert not assembly.warnings and assembly.kernels[0].stack_bytes == 0


def test_a_batch_invariant_sequence_has_the_same_bits_fixed_or_packed(on):
    q, k, v = qkv(on, 150, 150)
    offsets = offsets_of([150], on)
    with stile.Context(batch_invariant=True):
        fixed = stile.attention(q, k, v, causal=True)
        packed = stile.varlen_attention(*(x[0].transpose(0, 1) for x in (q, k, v)), offsets, offsets, causal=True)
    assert torch.equal(fixed[0].transpose(0, 1), packed)


@pytest.mark.parametrize("keys", [64, 80, 96] if FULL else [80])
@pytest.mark.parametrize("dim", range(32, 129, 32) if FULL else [128])
def test_few_keys_get_a_block_of_their_length(dim, keys):
    q, k = (torch.empty(8, 16, length, dim, dtype=torch.bfloat16) for length in (4096, keys - 3))
    with stile.dry_run() as plan:
        stile.attention(q, k, k)
    assert f".tile_keys = {keys}," in plan.launches[0].source
    assembly = assembled(lambda: stile.attention(q, k, k))
    assert not assembly.warnings and assembly.kernels[0].stack_bytes == 0


@pytest.mark.parametrize("masked", [False, True] if FULL else [False])
@pytest.mark.parametrize("dim", range(32, 257, 32) if FULL else [64])
def test_the_kernel_for_chunks_neither_spills_nor_serialises(dim, masked):
    q, cache, offsets = zeros(64, 1, dim), Cache([64], 16, 1, dim), ints([0, 64])
    mask = zeros(64, 64, dtype=torch.bool) if masked else None
    assembly = assembled(lambda: stile.paged_attention(q, *cache.arguments(), q_offsets=offsets, mask=mask))
    assert not assembly.warnings and assembly.kernels[0].stack_bytes == 0


@pytest.mark.skipif(not shutil.which("nvdisasm"), reason="nvdisasm is not installed")
@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_decoding_loads_have_a_valid_cache_policy(target):
    """A policy is a pair of registers, and ptxas can give cp.async one that starts at an odd number."""
    cache = Cache([20], 16, 1, 128)
    assembly = assembled(lambda: stile.paged_attention(zeros(1, 4, 128), *cache.arguments()), target)
    assert "LDGSTS" in assembly.sass() and not re.search(r"desc\[UR\d*[13579]\]", assembly.sass())
