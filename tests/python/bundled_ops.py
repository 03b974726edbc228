"""Ops at one shape to record and others to run from the bundle. Each case yields (result, reference) for a shape."""

import ml_dtypes
import numpy as np

import stile
import stile.tile as tl

RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=np.float16, odd=False):
    """With `odd`, it is neither aligned nor contiguous along any axis."""
    if odd:
        return normal(*shape[:-1], 2 * shape[-1] + 1, dtype=dtype)[..., 1::2]
    return RANDOM.standard_normal(shape).astype(dtype)


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def weights_of(q, k, causal):
    queries, keys = q.shape[-2], k.shape[-2]
    seen = np.tri(queries, keys, keys - queries if causal else keys, dtype=bool)
    return softmax(np.where(seen, q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]), -np.inf))


PRODUCTS = [(16, 64, 64, False), (150, 72, 128, False), (3, 45, 27, False), (1, 1, 1, False), (20, 9, 1100, True)]


def matmul(m, n, k, odd, dtype=np.float16):
    a, b = normal(m, k, dtype=dtype, odd=odd), normal(k, n, dtype=dtype, odd=odd)
    yield stile.matmul(a, b), np.matmul(*wide(a, b))
    if odd:
        a, b = normal(2, k, m, dtype=dtype).swapaxes(1, 2), normal(n, k, dtype=dtype).T
        yield stile.matmul(a, b, out=normal(2, n, m, dtype=dtype).swapaxes(1, 2)), np.matmul(*wide(a, b))


def exact_matmul(*shape):
    return matmul(*shape, dtype=np.float32)


def linear(m, n, k, odd):
    x, w, bias, residual = (normal(*shape, odd=odd) for shape in [(m, k), (n, k), (n,), (m, n)])
    want = np.maximum(np.matmul(*wide(x, w.T)) + bias, 0) + residual
    yield stile.linear(x, w, bias, activation="relu", residual=residual), want


def swiglu(m, n, k, odd):
    x, w = normal(m, k, odd=odd) / 8, normal(2 * n, k, odd=odd)
    gate, value = np.split(np.matmul(*wide(x, w.T)), 2, axis=1)
    yield stile.linear(x, w, activation="swiglu"), gate / (1 + np.exp(-gate)) * value


def scaled_matmul(m, n, k, odd):
    a, b = (normal(*shape, dtype=ml_dtypes.float8_e4m3fn, odd=odd) for shape in [(m, k), (k, n)])
    scale_a, scale_b = normal(m, 1, dtype=np.float32), normal(1, n, dtype=np.float32)
    yield stile.scaled_matmul(a, b, scale_a, scale_b, out_dtype="float32"), np.matmul(*wide(a, b)) * scale_a * scale_b


def grouped_matmul(m, n, k, odd):
    a, b, ends = normal(m, k, odd=odd), normal(2, k, n, odd=odd), np.int32([m // 3, m])
    want = np.vstack([np.matmul(*wide(a[: m // 3], b[0])), np.matmul(*wide(a[m // 3 :], b[1]))])
    yield stile.grouped_matmul(a, b, ends), want
    b, ends = normal(k, n, odd=odd), np.int32([k // 3, k])
    parts = [np.matmul(*wide(a[:, cut], b[cut])) for cut in [slice(k // 3), slice(k // 3, k)]]
    yield stile.grouped_matmul(a, b, ends), np.stack(parts)


def quantize(m, n, k, odd):
    x = normal(m, k, odd=odd)
    values, scales = stile.quantize(x, "int8")
    yield values * scales, x


ROWS = [(16, 64, False), (3, 4100, False), (1, 1, False), (70, 45, True)]


def rms_norm(rows, columns, odd):
    x, w = normal(rows, columns, odd=odd), normal(columns, odd=odd)
    yield stile.rms_norm(x, w, eps=1e-5), x / np.sqrt(np.square(*wide(x)).mean(1, keepdims=True) + 1e-5) * w


def layer_norm(rows, columns, odd):
    x, w, bias = normal(rows, columns, odd=odd), normal(columns, odd=odd), normal(columns, odd=odd)
    centred = x - np.mean(*wide(x), axis=1, keepdims=True)
    yield stile.layer_norm(x, w, bias, eps=1e-5), centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5) * w + bias


def row_softmax(rows, columns, odd):
    x = normal(rows, columns, odd=odd)
    yield stile.softmax(x), softmax(*wide(x))
    if odd:
        yield stile.softmax(x, axis=0), softmax(*wide(x.T)).T


HEADS = [(1, 64, 64, False), (2, 130, 200, False), (1, 1, 700, False), (1, 37, 41, True)]


def attention(heads, queries, keys, odd):
    q, k, v = (normal(1, heads, length, 64, odd=odd) for length in [queries, keys, keys])
    out = normal(1, heads, queries, 64, odd=odd)
    yield stile.attention(q, k, v, causal=True, out=out), weights_of(*wide(q, k), causal=True) @ v


def attention_backward(heads, queries, keys, odd):
    q, k, v, grad = (normal(1, heads, length, 64, odd=odd) for length in [queries, keys, keys, queries])
    out, lse = stile.attention(q, k, v, return_lse=True)
    weights, grad_weights = weights_of(*wide(q, k), causal=False), np.matmul(*wide(grad, v.swapaxes(2, 3)))
    grad_scores = weights * (grad_weights - (weights * grad_weights).sum(-1, keepdims=True)) / 8
    want = grad_scores @ k, grad_scores.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ grad
    grad_q = normal(*q.shape, odd=odd)
    yield from zip(stile.attention_backward(q, k, v, out, lse, grad, grad_q=grad_q), want, strict=True)


def paged_attention(heads, queries, keys, odd):
    pages = -(-keys // 16)
    k_pages, v_pages = normal(pages, 16, heads, 64), normal(pages, 16, heads, 64)
    cache = k_pages, v_pages, np.arange(pages, dtype=np.int32)[None], np.int32([keys])
    q, k, v = (normal(queries, heads, 64, odd=odd) for _ in range(3))
    stile.append_to_pages(k, v, *cache, q_offsets=np.int32([0, queries]))
    all_k, all_v = (each.reshape(-1, heads, 64)[:keys] for each in cache[:2])
    yield all_k[-queries:], k
    want = weights_of(*wide(q.swapaxes(0, 1), all_k.swapaxes(0, 1)), causal=False) @ all_v.swapaxes(0, 1)
    yield stile.paged_attention(q, *cache, q_offsets=np.int32([0, queries])), want.swapaxes(0, 1)


IMAGES = [(1, 64, 8, 64, False), (2, 128, 13, 72, False), (1, 3, 9, 5, False), (1, 16, 5, 8, True)]


def conv2d(images, channels, size, filters, odd):
    x = normal(images, size, size, channels, odd=odd).transpose(0, 3, 1, 2)
    w, bias = normal(filters, 3, 3, channels, odd=odd).transpose(0, 3, 1, 2), normal(filters, odd=odd)
    patches = np.lib.stride_tricks.sliding_window_view(*wide(x), (3, 3), axis=(2, 3))
    yield stile.conv2d(x, w, bias), np.einsum("nchwrs,kcrs->nkhw", patches, w) + bias[:, None, None]


def pooling(images, channels, size, _, odd):
    x = normal(images, size, size, channels, odd=odd).transpose(0, 3, 1, 2)
    x = x.copy() if channels == 3 else x
    windows = np.lib.stride_tricks.sliding_window_view(*wide(x), (3, 3), axis=(2, 3))
    yield stile.max_pool2d(x, 3, stride=1), windows.max((4, 5))
    yield stile.avg_pool2d(x, 3, stride=1), windows.mean((4, 5))
    yield stile.adaptive_avg_pool2d(x, 1), np.mean(*wide(x), axis=(2, 3), keepdims=True)
    mean = normal(channels, odd=odd)
    yield stile.batch_norm(x, mean, np.full_like(mean, 4)), (x - mean[:, None, None]) / 2


def pointwise(rows, columns, odd):
    x, up, cos = normal(rows, 2 * columns, odd=odd), normal(rows, 2 * columns), normal(rows, columns)
    yield stile.gated_activation(x, up, activation="relu"), np.maximum(x, 0) * up
    yield stile.gated_activation_backward(x, up, up, activation="relu")[1], np.maximum(x, 0) * up
    yield stile.rotary(x, cos, 0 * cos), x * np.tile(cos, 2)


def lookups(rows, columns, odd):
    table, ids = normal(rows, columns, odd=odd), np.arange(rows)[::-1]
    yield stile.embedding(table, ids), table[::-1]
    yield stile.embedding(table, ids, oblivious=True), table[::-1]
    yield stile.embedding_backward(ids, table, rows=rows), table[::-1]
    routed = stile.route_to_experts(table, ids[:, None] % 2, experts=2, capacity=rows)
    yield stile.combine_from_experts(*routed, table[:, :1]), table * table[:, :1]
    k, v = normal(2, rows, 1, columns, odd=odd), normal(2, rows, 1, columns)
    want = k * [[[[0]]], [[[1]]]]
    stile.scrub_pages(k, v, np.int32([0]))
    yield k, want


@tl.autotune([tl.Config({"block": 64}), tl.Config({"block": 128})], key=["n"])
@tl.jit
def double(x, out, n, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + at, 2 * tl.load(x + at, mask=at < n), mask=at < n)


@tl.jit
def reverse(x, out):
    at = tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + 1023 - at))


def tile_kernel(n, start):
    x, out = normal(start + n)[start:], normal(n)
    double[lambda arguments: (-(-n // arguments["block"]),)](x, out, n)
    yield out, 2 * x


SHAPES = dict.fromkeys([matmul, exact_matmul, linear, swiglu, scaled_matmul, grouped_matmul, quantize], PRODUCTS)
SHAPES |= dict.fromkeys([attention, attention_backward, paged_attention], HEADS)
SHAPES |= dict.fromkeys([rms_norm, layer_norm, row_softmax, pointwise, lookups], ROWS)
SHAPES |= {conv2d: IMAGES, pooling: IMAGES, tile_kernel: [(256, 0), (77, 0), (1, 0), (256, 1)]}
CASES = {case.__name__: (case, shapes) for case, shapes in SHAPES.items()}


def plan(name):
    case, shapes = CASES[name]
    with stile.dry_run(), np.errstate(all="ignore"):
        list(case(*shapes[0]))


def run(name):
    case, shapes = CASES[name]
    for shape in shapes:
        for result, want in case(*shape):
            got, want = wide(result, want)
            assert np.abs(got - want).max() <= 0.01 * np.abs(want).max(), f"{name} at {shape}"
