"""Files that a crash, a disk or a download has spoilt are named, and never misread."""

import jax.numpy as jnp
import numpy as np
import pytest

from socialjax.model.policy import PolicySettings, load_policy
from socialjax.runtime.checkpoints import Checkpoints
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import append_lines, read_lines

DAMAGE = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "emptied": lambda path: path.write_bytes(b""),
    "lost": lambda path: path.unlink(),
    "flipped": lambda path: flip_a_bit(path),
}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_checkpoint_with_any_file_damaged_is_refused_or_read_right(damage, tmp_path):
    weights = {"w": jnp.asarray(np.random.default_rng(0).normal(size=5000), jnp.float32)}
    checkpoints, refused = Checkpoints(tmp_path), 0
    checkpoints.save(1, {"weights": weights})
    for path, sound in [(path, path.read_bytes()) for path in tmp_path.rglob("*") if path.is_file()]:
        DAMAGE[damage](path)
        try:
            np.testing.assert_array_equal(checkpoints.restore(1, "weights", weights)["w"], weights["w"])
        except UserError as error:
            assert f"{tmp_path / '1'} cannot be read" in str(error)
            refused += 1
        path.write_bytes(sound)
    assert refused


def test_weights_that_are_not_finite_do_not_replace_a_checkpoint(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(1, {"weights": {"w": jnp.ones(2)}})
    with pytest.raises(UserError, match="not finite"):
        checkpoints.save(2, {"weights": {"w": jnp.array([1, jnp.inf])}})
    assert checkpoints.steps() == [1]


@pytest.mark.parametrize("damage", ["cut", "emptied", "lost"])
@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_damaged_model_is_named(name, damage, model):
    DAMAGE[damage](model / name)
    with pytest.raises(UserError, match=str(model)):
        load_policy(model, PolicySettings(), None)


def test_a_half_written_last_line_does_not_spoil_the_next(tmp_path):
    path = tmp_path / "lines.jsonl"
    path.write_bytes('{"step": 1}\n{"text": "é'.encode()[:-1])
    assert read_lines(path) == [{"step": 1}]
    append_lines(path, [{"step": 2}])
    assert read_lines(path) == [{"step": 1}, {"step": 2}]


@pytest.mark.parametrize("line", [b'{"step"', b"\0\0\0", b"7"])
def test_a_damaged_line_elsewhere_is_named(line, tmp_path):
    (path := tmp_path / "lines.jsonl").write_bytes(b'{"step": 1}\n' + line + b'\n{"step": 3}\n')
    with pytest.raises(UserError, match=f"Line 2 of {path}"):
        read_lines(path)
