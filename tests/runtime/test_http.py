import dataclasses
import email.utils
import socket
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

import pytest

from socialjax.runtime import http
from socialjax.runtime.errors import UserError
from socialjax.runtime.http import ChatClient, Reply, Request
from tests.mock_server import MockServer, Response, prompt_of

KEY = "sk-made-up-for-this-test"
FINE = Reply("Fine.", truncated=False)


@pytest.fixture(autouse=True)
def no_key(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


def ask(text: object = "Hello") -> Request:
    return Request([{"role": "user", "content": str(text)}], max_tokens=16)


def connect(url: str, folder: Path, **settings: Any) -> ChatClient:
    return ChatClient(url, "small", folder, **{"attempts": 2, "backoff": 0, **settings})


def test_calls_overlap_and_replies_keep_their_order(tmp_path: Path) -> None:
    together = threading.Barrier(4, timeout=5)

    def echo(body: dict) -> Response:
        together.wait()
        return Response(prompt_of(body), delay=0.01 * (4 - int(prompt_of(body))))

    with MockServer(echo) as server:
        replies = connect(server.url, tmp_path, concurrency=4).complete([ask(i) for i in (0, 1, 2, 3, 0)])
    assert replies == [Reply(text, False) for text in "01230"]
    assert len(server.bodies) == 4


@pytest.mark.parametrize("text", ["Once upon", None])
def test_a_reply_cut_off_by_length_says_so(tmp_path: Path, text: str | None) -> None:
    with MockServer(Response(text, finish_reason="length")) as server:
        client = connect(server.url, tmp_path)
        assert client.complete([ask()]) == client.complete([ask()]) == [Reply(text or "", truncated=True)]
    assert client.calls == 1


@pytest.mark.parametrize(
    ("response", "reason", "calls"),
    [
        (Response(status=429), "HTTP 429", 2),
        (Response(status=500, headers={"Retry-After": "soon"}), "HTTP 500", 2),
        (Response(hang_up=True), "connection lost", 2),
        (Response(None), "empty reply", 2),
        (Response(" \n"), "empty reply", 2),
        (Response(raw=""), "malformed response", 2),
        (Response(raw="<html>"), "malformed response", 2),
        (Response(raw='{"choices": []}'), "malformed response", 2),
        (Response("Blue."), "invalid reply", 2),
        (Response("The maximum context length is 8 tokens.", status=400), "text too long or filtered", 1),
    ],
)
def test_a_failure_is_none_counted_and_asked_again_later(
    tmp_path: Path, caplog: pytest.LogCaptureFixture, response: Response, reason: str, calls: int
) -> None:
    with MockServer(*[response] * calls, "Fine.") as server:
        client = connect(server.url, tmp_path)
        assert client.complete([ask()], valid=lambda reply: reply == FINE) == [None]
        assert (client.failures, client.calls) == ({reason: 1}, calls)
        assert reason in caplog.text
        assert client.complete([ask()]) == [FINE]


def test_a_slow_server_times_out(tmp_path: Path) -> None:
    with MockServer(Response("Late.", delay=5)) as server:
        client = connect(server.url, tmp_path, timeout=0.1)
        assert client.complete([ask()]) == [None]
    assert client.failures == {"timeout": 1}


@pytest.mark.parametrize(
    ("retry_after", "backoff", "least"),
    [("0.1", 0, 0.2), (email.utils.formatdate(time.time() + 86400, usegmt=True), 0, 0.2), ("", 0.05, 0.075)],
    ids=["seconds", "date", "backoff"],
)
def test_retries_wait(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, retry_after: str, backoff: float, least: float
) -> None:
    monkeypatch.setattr(http, "MAX_WAIT", 0.1)
    times = []

    def busy(body: dict) -> Response:
        times.append(time.monotonic())
        return Response(status=429, headers={"Retry-After": retry_after})

    with MockServer(busy) as server:
        connect(server.url, tmp_path, attempts=3, backoff=backoff).complete([ask()])
    assert least <= times[2] - times[0] < 5


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (Response(f"Wrong key {KEY}", status=401), "Set OPENAI_API_KEY"),
        (Response(f"{KEY} may not", status=403), r"\[key\] may not"),
        (Response("No such model", status=404), "'small'.*No such model"),
        (Response("response_format is not supported", status=400), "response_format"),
        (Response("insufficient_quota", status=429), "insufficient_quota"),
    ],
)
def test_a_mistake_ends_the_batch_with_one_error_that_hides_the_key(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, response: Response, message: str
) -> None:
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with MockServer(response) as server, pytest.raises(UserError, match=message) as error:
        connect(server.url, tmp_path, concurrency=2).complete([ask(i) for i in range(200)])
    assert len(server.bodies) <= 2
    assert KEY not in "".join(traceback.format_exception(error.value))


def test_nothing_listening_is_an_error(tmp_path: Path) -> None:
    with socket.socket() as reserved, pytest.raises(UserError, match="Cannot connect"):
        reserved.bind(("127.0.0.1", 0))
        connect(f"http://127.0.0.1:{reserved.getsockname()[1]}/v1", tmp_path).complete([ask()])


def test_bad_settings_are_refused(tmp_path: Path) -> None:
    with MockServer("Fine.") as server:
        for url in ("", server.url.removeprefix("http://"), server.url.replace("//", f"//me:{KEY}@")):
            with pytest.raises(UserError, match="URL") as error:
                connect(url, tmp_path)
            assert KEY not in str(error.value)
        with pytest.raises(UserError, match="No model"):
            ChatClient(server.url, "", tmp_path)
        with pytest.raises(UserError, match="attempts=0"):
            connect(server.url, tmp_path, attempts=0)
        with pytest.raises(UserError, match="/v1"):
            connect(server.url.removesuffix("/v1"), tmp_path).complete([ask()])


def test_the_cap_counts_retries_and_loses_nothing(tmp_path: Path) -> None:
    requests = [ask(i) for i in range(6)]
    with MockServer(Response(status=500), Response("Fine.", delay=0.05)) as server:
        with pytest.raises(UserError, match="cap of 4 calls"):
            connect(server.url, tmp_path, max_calls=4).complete(requests)
        assert len(server.bodies) == 4
        resumed = connect(server.url, tmp_path, max_calls=3)
        assert resumed.complete(requests) == [FINE] * 6
        assert resumed.calls == 3


def test_the_cache_follows_the_request_and_not_the_url(tmp_path: Path) -> None:
    changes: list[dict] = [{"temperature": 0.5}, {"max_tokens": 17}, {"schema": {"type": "object"}}, {"sample": 1}]
    with MockServer("Fine.") as first, MockServer("Other.") as second:
        connect(first.url, tmp_path).complete([ask()])
        client = connect(second.url, tmp_path)
        assert client.complete([ask(), dataclasses.replace(ask(), temperature=0)]) == [FINE, FINE]
        assert FINE not in client.complete([dataclasses.replace(ask(), **change) for change in changes])
        assert client.calls == len(changes)


@pytest.mark.parametrize("content", [b"", b'{"text": "Fi', b"\xff\x00\x01", b'{"text": "Blue.", "truncated": false}'])
def test_a_damaged_or_invalid_entry_is_replaced(tmp_path: Path, content: bytes) -> None:
    with MockServer("Fine.") as server:
        client = connect(server.url, tmp_path)
        client.complete([ask()])
        (entry,) = tmp_path.glob("v1/*.json")
        entry.write_bytes(content)
        for _ in range(2):
            assert client.complete([ask()], valid=lambda reply: reply == FINE) == [FINE]
    assert client.calls == 2


def test_the_key_is_sent_and_in_no_file_or_log(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, caplog: pytest.LogCaptureFixture
) -> None:
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    caplog.set_level("DEBUG")
    with MockServer("Fine.", Response(KEY, status=500)) as server:
        connect(server.url, tmp_path).complete([ask(0), ask(1)])
    assert set(server.keys) == {KEY}
    (entry,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert KEY not in f"{entry} {entry.read_text()} {caplog.text}"


def test_openai_is_imported_only_when_needed() -> None:
    code = "import sys, socialjax.runtime.http; assert 'openai' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
