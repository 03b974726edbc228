"""stile.torch.patch on PyTorch's own layers, and on classes that are, or only seem to be, an RMSNorm."""

import copy
import itertools
import pickle

import pytest

import stile

torch = pytest.importorskip("torch")
ops = pytest.importorskip("stile.torch")

from torch import nn  # noqa: E402
from torch_cases import leaves, recorded_ops, require_close, stock_kernels_in  # noqa: E402


class Scale(nn.Module):
    """An RMSNorm by another name."""

    def __init__(self):
        super().__init__()
        self.gain, self.tiny = nn.Parameter(torch.linspace(0.5, 2, 32)), 1e-3

    def normalised(self, x, axis=-1):
        return (x.float() * (x.float().square().mean(axis, keepdim=True) + self.tiny).rsqrt()).to(x.dtype)

    def forward(self, x):
        return self.gain * self.normalised(x)


def variant(forward):
    return type("OtherRMSNorm", (Scale,), {"forward": forward})()


def small_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32), Scale(), nn.RMSNorm(32), nn.PReLU()).half()


def patched_and_exact(module, place):
    exact = copy.deepcopy(module.to(place)).double()
    assert ops.patch(module).moved
    return module, exact


def test_the_report_says_what_moved_and_why_the_rest_did_not():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    normed = nn.utils.parametrizations.weight_norm(nn.Linear(8, 8))
    report = ops.patch(nn.Sequential(*small_model(), Doubled(8, 8), nn.Linear(8, 8).double(), nn.LazyLinear(8), normed))
    assert report.moved == {"0": "linear", "1": "layer_norm", "2": "rms_norm", "3": "rms_norm"}
    reasons = {"4": "PReLU", "5": "forward of its own", "6": "float64", "7": "lazy", "8": "parametrised"}
    assert all(words in report.left[name] for name, words in reasons.items())
    assert "moved to rms_norm (2 and 1 more)" in str(report)
    with pytest.raises(stile.InvalidArgument, match="model is a dict"):
        ops.patch({})


def test_results_and_gradients_match_and_no_stock_kernel_runs(place):
    model, exact = patched_and_exact(small_model(), place)
    x, grad = leaves(place, (2, 8, 16), (2, 8, 32))
    with recorded_ops() as names:
        out = model(x)
        out.backward(grad)
    assert not stock_kernels_in(names)
    want = exact(x.double())
    want.backward(grad.double())
    require_close(out, want)
    for ours, theirs in zip(model.parameters(), exact.parameters(), strict=True):
        require_close(ours.grad, theirs.grad, 0.01)


def test_parameters_hooks_copies_and_pickles_survive_and_it_can_be_undone():
    model, (x,) = small_model(), leaves("cpu", (2, 8, 16))
    before = [(type(module), set(vars(module))) for module in model.modules()]
    state, stock = model.state_dict(keep_vars=True), model(x)
    calls = []
    hook = model[0].register_forward_hook(lambda *_: calls.append(1))
    assert ops.patch(model) == ops.patch(model)
    out = model(x)
    hook.remove()
    assert calls == [1]
    assert all(state.pop(name) is value for name, value in model.state_dict(keep_vars=True).items())
    assert not state
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert [type(module) for module in other] == [type(module) for module in model]
        assert other[0].weight is not model[0].weight
        assert torch.equal(other(x), out)
    ops.unpatch(model)
    assert [(type(module), set(vars(module))) for module in model.modules()] == before
    assert torch.equal(model(x), stock)


def test_undoing_does_not_drop_a_later_parametrisation():
    model = small_model()
    ops.patch(model)
    nn.utils.parametrizations.weight_norm(model[0])
    with pytest.raises(stile.InvalidArgument, match="'0' has since become a ParametrizedLinear"):
        ops.unpatch(model)
    nn.utils.parametrize.remove_parametrizations(model[0], "weight")
    ops.unpatch(model)
    assert type(model[0]) is nn.Linear


def test_a_model_made_float64_later_still_works():
    model, exact = patched_and_exact(small_model(), "cpu")
    (x,) = leaves("cpu", (2, 16), dtype=torch.float64)
    assert torch.equal(model.double()(x), exact(x))


@pytest.mark.parametrize("norm", [nn.LayerNorm((4, 8)), nn.RMSNorm((4, 8))], ids=["layer", "rms"])
def test_norms_over_two_axes_of_small_values(place, norm):
    norm, (x,) = copy.deepcopy(norm).to(place).half(), leaves(place, (16, 4, 8))
    want = norm(x / 512)
    ops.patch(norm)
    require_close(norm(x / 512), want)


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: (self.normalised(x.float()) * (1 + self.gain.float())).to(x.dtype),
        lambda self, x: self.gain * self.normalised(x),
    ],
    ids=["one_plus_weight", "promoted"],
)
def test_an_rms_norm_keeps_its_own_formula_and_result_type(place, forward):
    norm, (x,) = variant(forward).to(place), leaves(place, (16, 32))
    want, random_state = norm(x), torch.get_rng_state()
    assert ops.patch(norm).moved == {"": "rms_norm"}
    assert torch.equal(torch.get_rng_state(), random_state)
    assert norm(x).dtype == want.dtype
    require_close(norm(x), want)


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: self.gain * self.normalised(x - x.mean(-1, keepdim=True)),
        lambda self, x: self.gain * self.normalised(x, axis=1),
        lambda self, x: self.gain * x / (x.square().mean(-1, keepdim=True).sqrt() + self.tiny),
        lambda self, x: self.gain * self.normalised(x.unflatten(-1, (2, 16))).flatten(-2),
        lambda self, x: self.gain * self.normalised(x.clamp(-100, 100)),
        lambda self, x: nn.functional.dropout(self.gain * self.normalised(x), 0.1, self.training),
        lambda self, x, gate=None: self.gain * self.normalised(x if gate is None else x * gate),
        lambda self, x: (self.gain * self.normalised(x), x),
    ],
    ids=["centred", "channels", "eps_outside", "groups", "clamped", "dropout", "gated", "two_results"],
)
def test_what_is_only_named_rms_norm_is_left(forward):
    report = ops.patch(variant(forward).eval())
    assert not report.moved
    assert "OtherRMSNorm" in report.left[""]


def test_an_rms_norm_is_moved_only_for_the_widths_that_were_tried():
    x = torch.randn(4, 64)
    one_gain = Scale()
    one_gain.gain = nn.Parameter(torch.ones(1))
    by_head = variant(lambda self, x: (self.gain * self.normalised(x.unflatten(-1, (-1, 32)))).flatten(-2))
    for norm, moved in ((one_gain, False), (by_head, True)):
        want = norm(x)
        assert bool(ops.patch(norm).moved) == moved
        assert torch.equal(norm(x), want)


def test_derivatives_that_the_ops_lack_come_from_pytorch_or_are_refused():
    model, (x, tangent) = small_model().float(), torch.randn(2, 4, 16)

    def derivatives():
        return torch.func.jvp(model, (x,), (tangent,))[1], torch.func.grad(lambda y: model(y).sum())(x)

    want = derivatives()
    ops.patch(model)
    assert all(map(torch.equal, derivatives(), want))
    with pytest.raises(stile.InvalidArgument, match="matmul has no forward-mode derivative"):
        torch.func.jvp(lambda y: ops.matmul(y, x.T), (x,), (tangent,))


@torch.no_grad()
def test_layers_on_images_give_pytorchs_strides():
    images = torch.zeros(2, 5, 5, 8).permute(0, 3, 1, 2)
    plane, row, grey = nn.Conv2d(8, 4, 3), nn.Conv1d(8, 4, 3), nn.Conv2d(1, 4, 3).to(memory_format=torch.channels_last)
    calls = [(plane, images[0]), (row, images[:, :, 0]), (grey, torch.zeros(2, 1, 5, 5))]
    dense = images.contiguous()
    others = images[..., 1:], images[:, :1].expand(-1, 8, -1, -1), dense.mT, torch.zeros(8, 2, 5, 5).transpose(0, 1)
    calls += itertools.product([plane, nn.BatchNorm2d(8).eval(), nn.MaxPool2d(2)], [images, dense, *others])
    want = [layer(x).stride() for layer, x in calls]
    ops.patch(nn.ModuleList(layer for layer, _ in calls))
    with stile.dry_run():
        assert [layer(x).stride() for layer, x in calls] == want


def test_an_option_that_is_set_after_patching_holds():
    table = nn.Embedding(4, 8)
    ops.patch(table)
    table.max_norm = 0.5
    assert table(torch.arange(4)).norm(dim=1).max() <= 0.5


@torch.no_grad()
def test_torch_fx_keeps_the_moved_layers():
    model = nn.Sequential(nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8), nn.Linear(4, 4)).eval()
    ops.patch(model)
    traced = torch.fx.symbolic_trace(model)
    with stile.dry_run() as plan:
        traced(torch.zeros(1, 8, 4, 4))
    assert [choice.op for choice in plan.choices] == ["conv2d", "batch_norm", "linear"]


@pytest.mark.parametrize("padding", [torch.zeros(8, 2, dtype=torch.bool), torch.zeros(2, 8, dtype=torch.uint8)])
def test_a_mask_that_pytorch_refuses_is_refused(padding):
    layer, x = nn.MultiheadAttention(32, 2, batch_first=True), torch.zeros(2, 8, 32)
    ops.patch(layer)
    with pytest.raises((AssertionError, RuntimeError), match="key_padd"):
        layer(x, x, x, key_padding_mask=padding)


def hidden_after(lengths, keys, place):
    return torch.arange(keys, device=place) >= torch.tensor(lengths, device=place).unsqueeze(1)


@pytest.mark.parametrize(
    ("options", "batch", "call"),
    [
        ({"batch_first": True}, (2, 8), lambda place: {"key_padding_mask": hidden_after([8, 3], 8, place)}),
        ({}, (8, 2), lambda place: {"attn_mask": hidden_after(range(1, 9), 8, place), "is_causal": True}),
        ({"kdim": 16, "vdim": 16}, (8,), lambda place: {"attn_mask": hidden_after(range(1, 9), 8, place)}),
        ({}, (8, 2), lambda place: {"key_padding_mask": hidden_after([8, 3], 8, place), "need_weights": True}),
    ],
    ids=["padded", "causal", "unbatched_cross", "weights"],
)
def test_multihead_attention(place, options, batch, call):
    torch.manual_seed(0)
    layer = nn.MultiheadAttention(32, 2, **options).half()
    nn.init.normal_(layer.in_proj_bias)
    layer, exact = patched_and_exact(layer, place)
    query, other = leaves(place, (*batch, 32), (*batch, 16))
    inputs = (query, other, other) if "kdim" in options else (query,) * 3
    keywords = {"need_weights": False} | call(place)
    with torch.no_grad(), recorded_ops() as names:
        out, weights = layer(*inputs, **keywords)
    assert not stock_kernels_in(names)
    want, wanted_weights = exact(*(x.double() for x in inputs), **keywords)
    require_close(out, want)
    assert weights is wanted_weights or require_close(weights, wanted_weights) is None


def test_an_encoder_does_not_go_round_its_patched_layers(place):
    torch.manual_seed(0)
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 2, 32, batch_first=True), 1).half().eval()
    encoder, exact = patched_and_exact(encoder, place)
    (x,), padding = leaves(place, (2, 8, 32)), hidden_after([8, 3], 8, place)
    with torch.no_grad(), recorded_ops() as names:
        out = encoder(x, src_key_padding_mask=padding)
    assert "stile.attention" in names
    assert not stock_kernels_in(names)
    require_close(out[~padding], exact(x.double(), src_key_padding_mask=padding)[~padding])
    assert "in training, since it has dropout" in ops.patch(encoder).notes["layers.0.self_attn"]
    ops.unpatch(encoder)
    assert encoder.use_nested_tensor
