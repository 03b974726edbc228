"""Tiny random models of Transformers, patched, beside the same models in float32 with eager attention."""

import copy
import json
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import stile

torch = pytest.importorskip("torch")
ops = pytest.importorskip("stile.torch")
transformers = pytest.importorskip("transformers")

from torch_cases import recorded_ops, require_close, saved_bytes, slow, stock_kernels_in  # noqa: E402

ROOT = Path(__file__).parents[2]
SIZES = {"vocab_size": 32, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "pad_token_id": 0}
DECODER = SIZES | {"intermediate_size": 32, "num_key_value_heads": 1, "head_dim": 16, "initializer_range": 0.2}
CONFIGS = {
    "llama": DECODER,
    "mistral": DECODER | {"sliding_window": 3},
    "gemma2": DECODER | {"sliding_window": 3, "attn_logit_softcapping": 0.5, "query_pre_attn_scalar": 4},
    "gpt_oss": DECODER | {"sliding_window": 3, "num_local_experts": 2, "num_experts_per_tok": 2},
    "gpt2": SIZES | {"initializer_range": 0.2},
    "bert": SIZES | {"intermediate_size": 32, "initializer_range": 0.2},
    "t5": SIZES | {"d_ff": 32, "d_kv": 16, "num_decoder_layers": 1, "decoder_start_token_id": 0},
}
TOLERANCE = 0.01


def models(kind, place, dtype=torch.float16):
    """The patched model, and the exact one."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **CONFIGS[kind])
    heads = {"bert": transformers.AutoModelForMaskedLM, "t5": transformers.AutoModelForSeq2SeqLM}
    model = heads.get(kind, transformers.AutoModelForCausalLM).from_config(config, attn_implementation="eager")
    exact = copy.deepcopy(model.to(place, dtype).eval()).float()
    ops.patch(model)
    return model, exact


def prompt(place, padded=False):
    tokens = torch.randint(3, 32, (2, 8), generator=torch.Generator().manual_seed(1)).to(place)
    seen = torch.ones_like(tokens)
    seen[1, : 3 * padded] = 0
    return {"input_ids": tokens, "attention_mask": seen}


def require_same_generation(model, exact_model, inputs, cache):
    options = {"max_new_tokens": 3, "do_sample": False, "cache_implementation": cache, "disable_compile": True}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    ours, exact = (each.generate(**inputs, **options) for each in (model, exact_model))
    assert torch.equal(ours.sequences, exact.sequences)
    require_close(torch.stack(ours.logits), torch.stack(exact.logits), TOLERANCE)


@pytest.mark.parametrize(
    "kind", ["llama", "mistral", "gpt2", *(pytest.param(k, marks=slow) for k in ("gemma2", "gpt_oss", "bert", "t5"))]
)
@pytest.mark.parametrize("padded", [False, True])
@torch.no_grad()
def test_logits(place, kind, padded):
    (model, exact), inputs = models(kind, place), prompt(place, padded)
    if kind == "t5":
        inputs["decoder_input_ids"] = inputs["input_ids"]
    with recorded_ops() as names:
        logits = model(**inputs).logits
    assert "stile.attention" in names
    assert kind == "gpt_oss" or not stock_kernels_in(names) - {"aten.bmm"}  # some rotary tables are a product
    seen = inputs["attention_mask"].bool()
    require_close(logits[seen], exact(**inputs).logits[seen], TOLERANCE)


@pytest.mark.parametrize(
    ("kind", "cache", "padded"),
    [
        ("llama", "dynamic", True),
        ("llama", "static", False),
        ("llama", "static", True),
        ("mistral", "dynamic", True),
        ("mistral", "static", True),
    ],
)
def test_generation_gives_the_same_tokens(place, kind, cache, padded):
    require_same_generation(*models(kind, place), prompt(place, padded), cache)


@pytest.mark.filterwarnings("ignore:`past_key_values` is deprecated")
@pytest.mark.parametrize("static", [False, True])
@torch.no_grad()
def test_a_prompt_in_pieces(place, static):
    (model, exact), tokens = models("llama", place), prompt(place)["input_ids"]
    cache = transformers.StaticCache(model.config, 12) if static else transformers.DynamicCache(config=model.config)
    pieces = [model(piece, past_key_values=cache).logits for piece in tokens[:, :7].split(4, 1)]
    with recorded_ops() as names:
        pieces.append(model(tokens[:, 7:], past_key_values=cache).logits)
    require_close(torch.cat(pieces, 1), exact(tokens).logits, TOLERANCE)
    # A step can be captured in a graph only if it reads nothing back.
    assert not {"aten._local_scalar_dense", "aten.item", "aten.is_nonzero"} & set(names)
    assert ("stile.paged_attention" in names) == static


@torch.no_grad()
def test_packed_sequences_do_not_see_each_other(place):
    positions = torch.tensor([[0, 1, 2, 0, 1, 2, 3, 4]] * 2, device=place)
    inputs = {"input_ids": prompt(place)["input_ids"], "position_ids": positions, "use_cache": False}
    require_close(*(model(**inputs).logits for model in models("mistral", place)), TOLERANCE)


def test_training_matches_and_keeps_less_than_stock(place):
    (model, exact), tokens = models("llama", place), prompt(place)["input_ids"]
    for each in (model, exact):
        each.train()(tokens, labels=tokens).loss.backward()
    for ours, theirs in zip(model.parameters(), exact.parameters(), strict=True):
        require_close(ours.grad, theirs.grad, TOLERANCE)
    kept = saved_bytes(lambda: model(tokens, labels=tokens))
    ops.unpatch(model)
    model.set_attn_implementation("sdpa")
    assert kept < saved_bytes(lambda: model(tokens, labels=tokens))


@torch.no_grad()
def test_float32_keeps_its_precision_and_the_report_says_how(place):
    model, exact = models("llama", place, torch.float32)
    assert "PyTorch attends in float32" in ops.patch(model).notes["model.layers.0.self_attn"]
    require_close(model(**prompt(place)).logits, exact(**prompt(place)).logits, 1e-5)


@torch.no_grad()
def test_a_patched_model_compiles_to_one_graph(place):
    (model, exact), inputs = models("llama", place), prompt(place, padded=True)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    require_close(compiled(**inputs).logits[:, -1], exact(**inputs).logits[:, -1], TOLERANCE)


@slow
@pytest.mark.parametrize("kind", ["llama", "mistral"])
def test_compiled_generation(place, kind):
    torch.compiler.reset()
    model, exact = models(kind, place)
    model.forward = torch.compile(model.forward, backend="aot_eager", fullgraph=True)
    require_same_generation(model, exact, prompt(place, padded=True), "static")


@slow
def test_compiled_training_under_autocast(place):
    (model, exact), tokens = models("llama", place, torch.float32), prompt(place)["input_ids"]
    with torch.autocast(place, torch.float16):
        loss = torch.compile(model, backend="aot_eager", fullgraph=True)(tokens, labels=tokens).loss
    loss.backward()
    exact(tokens, labels=tokens).loss.backward()
    for ours, theirs in zip(model.parameters(), exact.parameters(), strict=True):
        require_close(ours.grad, theirs.grad, TOLERANCE)


def test_saving_copying_and_undoing(tmp_path):
    model, exact = models("llama", "cpu")
    assert set(ops.patch(model).left) <= {"model.embed_tokens"}
    model.save_pretrained(tmp_path)
    assert "stile" not in (tmp_path / "config.json").read_text()
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, attn_implementation="stile")
    assert loaded.state_dict().keys() == exact.state_dict().keys()
    with torch.no_grad(), recorded_ops() as names:
        loaded(**prompt("cpu"))
    assert {"stile.attention", "aten.mm"} <= set(names)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert other.config._attn_implementation == "stile"
        ops.unpatch(other)
        assert other.config._attn_implementation == "eager"


def test_attention_that_cannot_be_moved_is_reported():
    config = transformers.BloomConfig(vocab_size=32, hidden_size=32, n_layer=1, n_head=2)
    assert "BloomAttention" in ops.patch(transformers.BloomModel(config)).left["h.0.self_attention"]
    assert config._attn_implementation == "eager"


def test_an_option_that_would_be_ignored_is_refused():
    q, attend = torch.zeros(1, 1, 1, 8), transformers.AttentionInterface()["stile"]
    with pytest.raises(stile.InvalidArgument, match="passes indices"):
        attend(torch.nn.Identity(), q, q, q, None, indices=torch.zeros(1))


@pytest.mark.parametrize("first", ["stile.torch", pytest.param("transformers.modeling_utils", marks=slow)])
def test_the_order_of_imports_does_not_matter(start_python, first):
    code = f"""
import torch, {first}, stile.torch
from transformers import AttentionInterface, AttentionMaskInterface
print("stile" in AttentionInterface(), "stile" in AttentionMaskInterface())
"""
    assert start_python(code).communicate(timeout=200)[0].split() == ["True", "True"]


@slow
def test_the_model_benchmark_at_toy_sizes(tmp_path):
    pytest.importorskip("torchvision")
    command = [sys.executable, ROOT / "bench/models.py", "--toy", "--json", tmp_path / "models.json"]
    subprocess.run(command, check=True, timeout=600)
    parts = json.loads((tmp_path / "models.json").read_text())["parts"]
    for part in ("logits", "resnet"):
        assert 0 < parts[part]["rms error"]["stile"] <= 2 * parts[part]["rms error"]["stock"]


def test_the_language_model_example(tmp_path, monkeypatch, capsys):
    tokenizers = pytest.importorskip("tokenizers")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{number}": number for number in range(32)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(tmp_path)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("llama", **DECODER)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    monkeypatch.setattr(sys, "argv", ["language_model.py", "w3 w4 w5", "--model", str(tmp_path)])
    runpy.run_path(ROOT / "examples/language_model.py", run_name="__main__")  # it exits if the tokens differ
    assert "Stile, on the" in capsys.readouterr().out
