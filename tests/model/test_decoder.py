import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from socialjax.engine.choice import SamplerSettings
from socialjax.engine.generate import generate
from socialjax.model import load, lora
from socialjax.model.chat import Chat
from socialjax.runtime.errors import UserError
from tests.checkpoints import SIZES, SMOLLM2, from_hub, load_reference, reference_logits, save_random

TOKENS = np.random.default_rng(0).integers(SIZES["vocab_size"], size=(2, 24))
ROPE = {"rope_type": "default", "rope_theta": 500.0}
# With heads of 8, one frequency is kept, one is blended and two are slowed.
LLAMA3_ROPE = ROPE | {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CHECKPOINTS = {
    "qwen2-tied": {"family": "qwen2", "tie_word_embeddings": True, "rope_parameters": ROPE},
    "qwen2-sharded-bfloat16": {"family": "qwen2", "max_shard_size": "10KB", "dtype": "bfloat16"},
    "qwen3-tied-wide-heads": {"family": "qwen3", "tie_word_embeddings": True, "head_dim": 16, "rope_parameters": ROPE},
    "qwen3-biased": {"family": "qwen3", "head_dim": 8, "attention_bias": True, "rms_norm_eps": 1e-2},
    "llama-biased": {"family": "llama", "attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4},
    "llama3-rope": {"family": "llama", "rope_parameters": LLAMA3_ROPE},
}


@jax.jit(static_argnums=0)
def logits(model, variables, tokens=TOKENS, mask=None):
    return model.apply(variables, tokens, mask)


def our_logits(folder, tokens=TOKENS, **options):
    model, params = load(folder, **options)
    return np.asarray(logits(model, {"params": params}, tokens))


def difference(ours, theirs):
    assert ours.shape == theirs.shape
    largest = float(np.abs(ours - theirs).max())
    print(f"largest logit difference: {largest:.1e}")
    return largest


def trained_adapter(params):
    adapter = lora.init_adapter(params, jax.random.key(0), rank=2, alpha=6.0, targets="_proj")
    random = np.random.default_rng(0)
    return jax.tree.map_with_path(
        lambda path, x: jnp.float32(random.normal(0, 0.1, x.shape)) if path[-1].key == "b" else x, adapter
    )


@pytest.fixture(scope="module")
def qwen3(tmp_path_factory):
    return save_random(tmp_path_factory.mktemp("qwen3"), **CHECKPOINTS["qwen3-tied-wide-heads"])


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_logits_match_transformers(tmp_path, name):
    save_random(tmp_path, **CHECKPOINTS[name])
    assert (len(list(tmp_path.glob("*.safetensors"))) > 1) == ("sharded" in name)
    assert difference(our_logits(tmp_path), reference_logits(load_reference(tmp_path), TOKENS)) < 1e-4


@pytest.mark.parametrize("name", ["qwen2-tied", "llama3-rope"])
def test_old_config_spellings_give_the_same_logits(tmp_path, name):
    save_random(tmp_path, **CHECKPOINTS[name])
    expected = reference_logits(load_reference(tmp_path), TOKENS)
    config = json.loads((tmp_path / "config.json").read_text())
    rope = config.pop("rope_parameters")
    config |= {"rope_theta": rope.pop("rope_theta"), "torch_dtype": config.pop("dtype")}
    config["rope_scaling"] = None if rope["rope_type"] == "default" else rope
    old = {key: value for key, value in config.items() if key not in ("layer_types", "head_dim")}
    (tmp_path / "config.json").write_text(json.dumps(old))
    assert difference(our_logits(tmp_path), expected) < 1e-4


@pytest.mark.parametrize("name", [SMOLLM2, "Qwen/Qwen3-0.6B", "Qwen/Qwen2.5-0.5B-Instruct"])
@pytest.mark.usefixtures("optimised")
def test_real_weights_give_the_logits_and_greedy_text_of_transformers(name):
    import torch

    folder = from_hub(name)
    chat, reference, (model, params) = Chat.load(folder), load_reference(folder), load(folder)
    prompt = chat.prompt([{"role": "user", "content": "Ann hid Bo's keys. How does Bo feel?"}])
    expected = reference.generate(
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt)),
        max_new_tokens=16,
        do_sample=False,
        repetition_penalty=1.0,
    ).numpy()
    assert difference(logits(model, {"params": params}, expected), reference_logits(reference, expected)) < 1e-3

    ((completion,),) = generate(model, {"params": params}, [prompt], [(0,)], SamplerSettings(16, 0.0), chat.end_ids)
    assert completion.tokens == expected[0, len(prompt) :].tolist()
    assert chat.decode(completion.tokens) == chat.tokenizer.decode(expected[0, len(prompt) :], skip_special_tokens=True)


def test_bfloat16_stays_near_float32_with_or_without_master_weights(qwen3):
    exact = our_logits(qwen3)
    for param_dtype in (jnp.bfloat16, jnp.float32):
        model, params = load(qwen3, jnp.bfloat16, param_dtype=param_dtype)
        assert {x.dtype for x in jax.tree.leaves(params)} == {jnp.dtype(param_dtype)}
        rounded = logits(model, {"params": params})
        assert rounded.dtype == jnp.float32
        assert 0 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.03


def test_padding_anywhere_changes_nothing_and_a_row_of_it_gives_no_nan(qwen3):
    model, params = load(qwen3)
    mask = np.zeros(TOKENS.shape, bool)
    mask[0, 3:9] = mask[0, 12:20] = True
    padded = np.asarray(logits(model, {"params": params}, TOKENS, mask))
    assert np.isfinite(padded).all()
    assert difference(padded[mask], reference_logits(load_reference(qwen3), [TOKENS[mask]])[0]) < 1e-4


def test_remat_changes_neither_loss_nor_gradient(qwen3):
    model, params = load(qwen3)
    variables = {"params": params, "lora": trained_adapter(params)}

    def loss_and_gradient(model):
        return jax.jit(jax.value_and_grad(lambda v: (model.apply(v, TOKENS) ** 2).mean()))(variables)

    plain, recomputed = loss_and_gradient(model), loss_and_gradient(model.clone(remat=True))
    assert np.abs(plain[1]["lora"]["layers"]["mlp"]["up_proj"]["a"]).max() > 1e-4
    assert not plain[1]["lora"]["layers"]["mlp"]["up_proj"]["scale"].any()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), plain, recomputed)


def test_a_new_adapter_changes_nothing(qwen3):
    model, params = load(qwen3)
    adapter = lora.init_adapter(params, jax.random.key(0), rank=2, alpha=6.0, targets="_proj")
    np.testing.assert_allclose(logits(model, {"params": params, "lora": adapter}, TOKENS), our_logits(qwen3), atol=1e-6)


def test_an_adapter_lies_on_its_targets_only(qwen3):
    adapter = lora.init_adapter(load(qwen3)[1], jax.random.key(0), rank=2, alpha=6.0, targets="[qv]_proj")
    assert list(adapter["layers"]) == ["self_attn"]
    assert list(adapter["layers"]["self_attn"]) == ["q_proj", "v_proj"]
    assert adapter["layers"]["self_attn"]["q_proj"]["scale"].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("targets", "message"), [("query", "match no weight.*q_proj"), ("norm", "match no weight"), ("(", "expression")]
)
def test_lora_targets_that_match_nothing_are_an_error(qwen3, targets, message):
    with pytest.raises(UserError, match=message):
        lora.init_adapter(load(qwen3)[1], jax.random.key(0), rank=2, alpha=6.0, targets=targets)


def test_a_damaged_checkpoint_is_refused(tmp_path):
    save_random(tmp_path, **CHECKPOINTS["qwen2-tied"])
    config, weights = tmp_path / "config.json", tmp_path / "model.safetensors"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": False}))
    with pytest.raises(UserError, match="no tensor lm_head.weight"):
        load(tmp_path)
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(UserError, match="damaged"):
        load(tmp_path)
    weights.unlink()
    with pytest.raises(UserError, match="no model.safetensors"):
        load(tmp_path)
