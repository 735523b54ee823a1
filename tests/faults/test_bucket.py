"""An emulated bucket on loopback that fails for a while, and two runs that want one of its folders."""

import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import fsspec.config
import jax.numpy as jnp
import orbax.checkpoint as ocp
import pytest

from socialjax.cli.main import main
from socialjax.runtime import bucket, bucket_lock, outages
from socialjax.runtime.checkpoints import Checkpoints
from socialjax.runtime.dashboards import TensorBoard
from socialjax.runtime.errors import Unreachable, UserError
from socialjax.runtime.files import append_lines, read_lines
from socialjax.runtime.paths import as_path, children, remove_folder
from socialjax.runtime.run_folder import open_run
from tests.hosts.bucket import StandIn

WEIGHTS = {"w": jnp.arange(4.0)}


@pytest.fixture(scope="module")
def emulator():
    anonymous = mock.patch.dict(fsspec.config.conf, gs={"token": "anon"})
    with StandIn() as store, mock.patch.dict(os.environ, store.env), anonymous:
        yield store


@pytest.fixture
def store(emulator, monkeypatch):
    monkeypatch.setattr(outages, "LONGEST_PAUSE", 0.002)
    monkeypatch.setattr(bucket_lock, "RENEWAL", 0.1)
    yield emulator
    emulator.fault = lambda method, path: None


@pytest.fixture
def folder(store, tmp_path):
    return as_path(f"gs://runs/{tmp_path.name}")


def fail(store, fault, times, part=""):
    """Returns the count of the requests whose path holds `part`."""
    count = itertools.count()
    store.fault = lambda method, path: fault if part in path and next(count) < times else None
    return count


@pytest.mark.parametrize("fault", ["drop", 503, 502, 429])
def test_an_outage_is_waited_out(fault, store, folder):
    """Thirty failures in a row, where gcsfs gives up after six."""
    path = folder / "metrics.jsonl"
    steps = [
        (lambda: append_lines(path, [{"step": 1}]), None),
        (lambda: read_lines(path), [{"step": 1}]),
        (path.is_file, True),
        (lambda: children(folder), [path]),
        (lambda: remove_folder(folder), None),
        (path.exists, False),
    ]
    for step, expected in steps:
        requests = fail(store, fault, 30)
        assert step() == expected and next(requests) > 30


@pytest.mark.parametrize("fault", ["drop", 503])
def test_an_outage_that_lasts_is_neither_a_mistake_nor_a_missing_file(fault, store, folder, monkeypatch, capsys):
    monkeypatch.setattr(outages, "PATIENCE", 0.05)
    fail(store, fault, float("inf"))
    for ask in (folder.is_dir, (folder / "config.json").is_file, folder.exists, Checkpoints(folder).latest):
        with pytest.raises(Unreachable):
            ask()
    with pytest.raises(SystemExit, match="75"):
        main(["report", str(folder)])
    assert "The bucket has failed" in capsys.readouterr().err


@pytest.mark.parametrize(("status", "error"), [(401, UserError), (403, OSError)])
def test_a_refusal_is_not_waited_for(status, error, store, folder):
    requests = fail(store, status, float("inf"))
    with pytest.raises(error) as raised:
        (folder / "a").write_bytes(b"a")
    assert not outages.is_passing(raised.value) and next(requests) < 4


def test_a_checkpoint_outlasts_503s_and_is_never_called_damaged(store, folder, monkeypatch):
    checkpoints = Checkpoints(folder)
    fail(store, 503, 10)
    checkpoints.save(1, {"weights": WEIGHTS})
    for part, times in [("_METADATA", 10), ("manifest.ocdbt", 1)]:  # which gcsfs and TensorStore read
        requests = fail(store, 503, times, part)
        assert checkpoints.restore(1, "weights", WEIGHTS)["w"].tolist() == [0, 1, 2, 3] and next(requests) > times
    monkeypatch.setattr(outages, "PATIENCE", 0.05)
    fail(store, 503, float("inf"), "weights%2F_METADATA")
    with pytest.raises(Unreachable) as raised:
        checkpoints.restore(1, "weights", WEIGHTS)
    assert "delete" not in str(raised.value)


@pytest.mark.parametrize(
    ("error", "passes"),
    [
        (ValueError("ABORTED: All 32 retry attempts failed: UNAVAILABLE: [http_response_code='503']"), True),
        (Exception("Error reading: CURL error Could not connect to server"), True),
        (OSError(116, "Stale file handle"), True),
        (ConnectionResetError(), True),
        (ValueError("PERMISSION_DENIED: [http_response_code='403']"), False),
        (OSError(24, "Too many open files"), False),
    ],
    ids=str,
)
def test_a_fault_of_the_storage_is_not_damage(error, passes, tmp_path, monkeypatch):
    monkeypatch.setattr(outages, "LONGEST_PAUSE", 0)
    checkpoints, errors, restore = Checkpoints(tmp_path), [error] * 2, ocp.Checkpointer.restore
    checkpoints.save(1, {}, {"step": 1})

    def failing(*args):
        if errors:
            raise errors.pop()
        return restore(*args)

    monkeypatch.setattr(ocp.Checkpointer, "restore", failing)
    if passes:
        assert checkpoints.info(1) == {"step": 1}
    else:
        with pytest.raises(UserError, match="Mend that"):
            checkpoints.info(1)


def test_a_second_run_is_refused_until_the_first_ends(folder):
    with bucket_lock.held(folder):
        with pytest.raises(UserError, match=f"Another run .*process {os.getpid()}"), bucket_lock.held(folder):
            pass
        (folder / "a").write_bytes(b"a")
    assert children(folder) == [folder / "a"]


@pytest.mark.parametrize("left", ["nothing", "the lock of a killed run", "the lock file of a disk"])
def test_of_runs_that_start_at_once_one_gets_the_folder(left, folder):
    if "killed" in left:
        bucket_lock._Lease(folder).take()
    elif "disk" in left:
        (folder / ".lock").write_bytes(b"\n")
    tried = threading.Barrier(3, timeout=20)

    def run(_):
        try:
            with bucket_lock.held(folder):
                tried.wait()
                return "ran"
        except UserError:
            tried.wait()
            return "refused"

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(run, range(3))) == ["ran", "refused", "refused"]


@pytest.mark.parametrize("other", ["none", "running", "finished"])
def test_a_run_that_was_cut_off_writes_again_only_if_nobody_took_over(other, store, folder, monkeypatch):
    cut_off, read = threading.Event(), bucket_lock._Lease._read

    def read_unless_cut_off(lease):
        if cut_off.is_set() and lease.allows_writing in bucket.write_guards:
            raise Unreachable
        return read(lease)

    monkeypatch.setattr(bucket_lock._Lease, "_read", read_unless_cut_off)
    with bucket_lock.held(folder), ThreadPoolExecutor(1) as pool:
        cut_off.set()
        time.sleep(5 * bucket_lock.RENEWAL)
        write = pool.submit((folder / "late").write_bytes, b"a")
        time.sleep(bucket_lock.RENEWAL)
        assert not write.done()
        if other != "none":
            bucket_lock._Lease(folder).take()
        if other == "finished":
            bucket.Client(guarded=False).rm_file(str(folder / ".lock"))
        cut_off.clear()
        assert isinstance(write.exception(20), UserError) == (other != "none")
    assert (folder / "late").exists() == (other == "none")
    assert (folder / ".lock").exists() == (other == "running")


def test_a_run_folder_in_a_bucket_is_locked(folder):
    with open_run(folder, {}, "cpu"), pytest.raises(UserError, match="Another run"), open_run(folder, {}, "cpu"):
        pass
    with open_run(folder, {}, "cpu") as opened:
        assert opened == folder


def test_tensorboard_waits_too(store, folder):
    board = TensorBoard(folder, 1)
    requests = fail(store, "drop", 30)
    board.write(1, {"some/reward": 1.0})
    board.close()
    assert next(requests) > 30 and b"some/reward" in children(folder)[0].read_bytes()
