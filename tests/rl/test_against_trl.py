import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import socialjax
from socialjax.model import scratch
from socialjax.rl.trees import make_trees
from socialjax.rl.update import Optimizer, TokenObjective, gradient
from socialjax.training.grpo import GrpoSettings
from tests.small import GROUP, ragged_groups

torch = pytest.importorskip("torch")
trl = pytest.importorskip("trl")
datasets = pytest.importorskip("datasets")

TRL_SETTINGS = {
    "grpo": {"loss_type": "grpo"},
    "dapo": {"loss_type": "dapo", "epsilon_high": 0.28},
    "dr_grpo": {"loss_type": "dr_grpo"},
    "gspo": {"loss_type": "grpo", "importance_sampling_level": "sequence", "epsilon": 3e-4, "epsilon_high": 4e-4},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    scratch.create(folder, scratch.ScratchSize(layers=2, width=32, heads=2, vocab=300), ["some text"], [], seed=0)
    return folder


@pytest.mark.parametrize(("variant", "cap"), [*((name, None) for name in TRL_SETTINGS), ("grpo", 1.3), ("gspo", 1.3)])
def test_loss_and_gradient_agree_with_trl(folder, tmp_path, variant, cap):
    prompts, groups, advantages = ragged_groups()
    trees = make_trees(prompts, groups, len(prompts))
    mask = trees.masks[-1]
    # Scattered around the random model's -5.6, so that some ratios are clipped and some are not.
    old, reference, sampled = np.random.default_rng(0).normal(-5.6, 0.3, (3, *mask.shape)).astype(np.float32)
    sampled[0, 0] = np.nan

    model, params = socialjax.model.load(folder)
    loss = GrpoSettings(1, 3, GROUP, 3, Optimizer(0.1), 0.04, variant, max_importance_weight=cap).loss(
        max_new_tokens=16
    )
    batch = (
        trees,
        {"advantages": advantages.ravel(), "old": old, "reference": reference, "sampled": sampled if cap else None},
    )
    grads, means, _ = gradient(model, TokenObjective(loss, temperature=0.7), {"params": params}, {}, [batch])
    grads = jax.tree.map(lambda grad: grad / means["loss"].weight, grads["params"])
    assert 0.05 < means["clipped"].value < 0.95
    if cap:
        assert 0.1 < means["capped_weights"].value == pytest.approx((old - sampled > np.log(cap))[mask].mean())

    config = trl.GRPOConfig(
        str(tmp_path),
        num_generations=GROUP,
        per_device_train_batch_size=len(mask),
        max_completion_length=16,
        beta=0.04,
        temperature=0.7,
        use_bias_correction_kl=False,
        vllm_importance_sampling_mode="token_truncate",
        vllm_importance_sampling_clip_max=1.3,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        report_to="none",
        **TRL_SETTINGS[variant],
    )
    data = datasets.Dataset.from_dict({"prompt": ["?"] * 3})
    trainer = trl.GRPOTrainer(str(folder), lambda completions, **_: [0.0] * len(completions), config, data)
    trainer.current_gradient_accumulation_steps = 1
    trainer.use_vllm = bool(cap)  # which its loss asks before it corrects
    prompt_ids = np.repeat([[0] * (16 - len(prompt)) + prompt for prompt in prompts], GROUP, axis=0)
    inputs = {
        "prompt_ids": prompt_ids,
        "prompt_mask": (prompt_ids > 0).astype(np.int64),
        "completion_ids": trees.targets.astype(np.int64),
        "completion_mask": mask.astype(np.int64),
        "advantages": advantages.ravel(),
        "old_per_token_logps": old,
        "sampling_per_token_logps": sampled,
        "ref_per_token_logps": reference,
        "num_items_in_batch": mask.sum(),
    }
    theirs = trainer.compute_loss(trainer.model.train(), {name: torch.tensor(x) for name, x in inputs.items()})
    theirs.backward()

    assert float(means["loss"].value) == pytest.approx(theirs.item(), abs=1e-5)
    their_grads = {name: weight.grad.numpy() for name, weight in trainer.model.model.named_parameters()}
    for path, grad in flatten_dict(grads).items():
        if path[0] == "layers":
            expected = np.stack([their_grads[f"layers.{layer}.{'.'.join(path[1:])}"] for layer in range(2)])
        else:
            expected = their_grads[f"{path[0]}.weight"]
        np.testing.assert_allclose(grad, expected, atol=1e-4 * np.abs(expected).max())
