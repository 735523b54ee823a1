"""A concurrent, cached client for any OpenAI-compatible chat server."""

import collections
import contextlib
import dataclasses
import email.utils
import hashlib
import json
import logging
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from typing import Any

from socialjax.runtime import hosts
from socialjax.runtime.errors import Unreachable, UserError
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.reply_cache import Reply, ReplyCache

KEY_VARIABLE = "OPENAI_API_KEY"
MAX_WAIT = 120.0  # seconds between two attempts, whatever the server asks for

_log = logging.getLogger(__name__)

_URL = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/\S*)?")
# A refusal of one request's text. Any other refusal would meet every request, so it ends the run.
_ABOUT_THE_TEXT = re.compile(r"context.(length|size|window)|too (long|large)|content.(filter|policy)|flagged", re.I)


@dataclasses.dataclass(frozen=True)
class Request:
    messages: Sequence[Mapping[str, str]]
    max_tokens: int
    temperature: float = 0.0
    schema: Mapping[str, Any] | None = None  # a JSON Schema for the reply
    sample: int = 0  # tells repeats of one request apart, which would otherwise share a reply


@dataclasses.dataclass(frozen=True)
class _Failure:
    reason: str
    retry: bool = True
    wait: float = 0.0  # seconds that the server asked for


_UNREACHABLE = _Failure("no connection")


def check_url(url: str) -> None:
    if not _URL.fullmatch(url or ""):  # not shown, since it may hold a password
        raise UserError(f"Give the server's URL as http://HOST:PORT/v1 or https://..., and a key in {KEY_VARIABLE}.")


class ChatClient:
    """Asks one model on one server. `calls` counts the requests sent, and `failures` each None returned, by reason.

    `max_calls` caps the requests that this object sends, retries included. It does not count across resumes.
    Several hosts divide the requests and what is left of the cap, and all get all replies.
    """

    def __init__(
        self,
        url: str,
        model: str,
        cache_dir: str | AnyPath,
        *,
        max_calls: int | None = None,
        concurrency: int = 8,
        timeout: float = 120.0,
        attempts: int = 5,
        backoff: float = 1.0,
    ) -> None:
        import openai  # takes over a second, and most runs use no server

        check_url(url)
        if not model:
            raise UserError(f"No model is named for {url}. Give the name under which the server offers it.")
        if min(concurrency, attempts, timeout) <= 0:
            raise UserError(f"A server needs positive values for {concurrency=}, {attempts=} and {timeout=}.")
        self.url, self.model = url, model
        self.calls = 0
        self.failures: collections.Counter[str] = collections.Counter()
        self._max_calls, self._concurrency, self._attempts, self._backoff = max_calls, concurrency, attempts, backoff
        self._cache = ReplyCache(cache_dir)
        self._lock = threading.Lock()
        self._sent = 0  # by this host, for the requests at hand
        # The library insists on a key, which local servers ignore. Its own retries would escape the cap.
        key = os.environ.get(KEY_VARIABLE, "").strip() or "no-key"
        self._api = openai.OpenAI(base_url=url, api_key=key, timeout=timeout, max_retries=0)

    def complete(
        self, requests: Sequence[Request], valid: Callable[[Reply], bool] = lambda _: True
    ) -> list[Reply | None]:
        """A reply per request, in order, or None. A reply that is not `valid` is retried and never cached."""
        keys = [self._identity(request) for request in requests]
        # Equal requests share one call, so that a cold cache and a warm one give the same results.
        distinct = dict(zip(keys, requests, strict=True))
        answers = self._ask_on_all_hosts(distinct, valid)
        outcomes = [answers[key] for key in keys]
        failures = collections.Counter(outcome.reason for outcome in outcomes if isinstance(outcome, _Failure))
        if failures:
            self.failures += failures
            _log.warning("%d of %d requests to %s failed: %s", failures.total(), len(keys), self.url, dict(failures))
        return [outcome if isinstance(outcome, Reply) else None for outcome in outcomes]

    def _ask_on_all_hosts(
        self, requests: Mapping[str, Request], valid: Callable[[Reply], bool]
    ) -> dict[str, Reply | _Failure]:
        keys, own, error, self._sent = hosts.share(list(requests)), {}, None, 0
        stop = threading.Event()  # after an error or Ctrl-C nothing more is sent, but replies on their way are saved
        allowed = None if self._max_calls is None else len(hosts.share(range(self._max_calls - self.calls)))

        def ask(key: str) -> dict[str, Any]:
            with _set_on_error(stop):
                return dataclasses.asdict(self._ask(key, requests[key], valid, stop, allowed))

        try:
            with futures.ThreadPoolExecutor(self._concurrency) as pool, _set_on_error(stop):
                own = dict(zip(keys, pool.map(ask, keys), strict=True))
        except UserError as mistake:
            error = isinstance(mistake, Unreachable), str(mistake)
        answers, errors, sent = zip(*hosts.gather([own, error, self._sent]), strict=True)
        self.calls += sum(sent)
        if any(errors):
            unreachable, message = min(filter(None, errors))
            raise (Unreachable if unreachable else UserError)(message)
        return {key: (Reply if "text" in one else _Failure)(**one) for part in answers for key, one in part.items()}

    def _identity(self, request: Request) -> str:
        """Leaves out the URL, since a server may come back on another port."""
        return hashlib.sha256(json.dumps([self._body(request), request.sample], sort_keys=True).encode()).hexdigest()

    def _body(self, request: Request) -> dict[str, Any]:
        body = {
            "model": self.model,
            "messages": [dict(message) for message in request.messages],
            "temperature": float(request.temperature),
            "max_completion_tokens": request.max_tokens,
        }
        if request.schema is not None:
            schema = {"name": "reply", "strict": True, "schema": dict(request.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def _ask(
        self, key: str, request: Request, valid: Callable[[Reply], bool], stop: threading.Event, allowed: int | None
    ) -> Reply | _Failure:
        if not stop.is_set() and (saved := self._cache.get(key)) and valid(saved):
            return saved
        wait = 0.0
        for attempt in range(self._attempts):
            if stop.wait(min(wait, MAX_WAIT)):
                return _Failure("stopped")
            self._count_call(allowed)
            outcome = self._send(request)
            if isinstance(outcome, Reply) and valid(outcome):
                self._cache.put(key, outcome)
                return outcome
            if isinstance(outcome, Reply):  # the server is well, so there is nothing to wait for
                failure, wait = _Failure("cut off" if outcome.truncated else "invalid reply"), 0.0
            else:  # the jitter keeps the threads from returning all at once
                failure, wait = outcome, max(outcome.wait, self._backoff * 2**attempt * random.uniform(0.5, 1))
            if not failure.retry:
                break
        if failure is _UNREACHABLE:
            raise Unreachable(f"Cannot connect to {self.url}. Start the server or correct the URL, then run again.")
        return failure

    def _count_call(self, allowed: int | None) -> None:
        with self._lock:
            if allowed is not None and self._sent >= allowed:
                raise UserError(
                    f"Reached the cap of {self._max_calls} calls to {self.url}. The replies so far are saved: "
                    "run again to allow as many more, or raise max_calls."
                )
            self._sent += 1

    def _send(self, request: Request) -> Reply | _Failure:
        import openai

        try:
            return _read_reply(self._api.chat.completions.with_raw_response.create(**self._body(request)).text)
        except openai.APIConnectionError as error:
            # By name, because the HTTP package under `openai` differs between its versions.
            if type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout"):
                return _UNREACHABLE
            return _Failure("timeout" if isinstance(error, openai.APITimeoutError) else "connection lost")
        except openai.APIStatusError as error:
            response = error.response
        # Outside the handler, so that no traceback carries the server's words: they may repeat the key.
        return self._read_refusal(response.status_code, response.text, response.headers.get("retry-after", ""))

    def _read_refusal(self, status: int, text: str, retry_after: str) -> _Failure:
        if status >= 500 or (status in (408, 409, 429) and "insufficient_quota" not in text):
            return _Failure(f"HTTP {status}", wait=_seconds(retry_after))
        if status == 401:
            raise UserError(f"{self.url} wants a valid key (HTTP 401). Set {KEY_VARIABLE} to one.")
        if status == 413 or _ABOUT_THE_TEXT.search(text):
            return _Failure("text too long or filtered", retry=False)
        said = " ".join(text.replace(self._api.api_key, "[key]").split())[:300]
        raise UserError(
            f"{self.url} refused a request for the model {self.model!r} (HTTP {status}): {said} "
            "Check the model's name, the URL (most end in /v1) and what your key allows."
        )


@contextlib.contextmanager
def _set_on_error(event: threading.Event) -> Iterator[None]:
    try:
        yield
    except BaseException:
        event.set()
        raise


def _read_reply(body: str) -> Reply | _Failure:
    try:
        choice = json.loads(body)["choices"][0]
        text, ending = choice["message"].get("content") or "", choice.get("finish_reason")
        # A reasoning model can spend all its tokens before its first word: that is a result, not a fault.
        if text.strip() or ending == "length":
            return Reply(text, truncated=ending == "length")
    except (ValueError, LookupError, TypeError, AttributeError):
        return _Failure("malformed response")
    return _Failure("empty reply")


def _seconds(retry_after: str) -> float:
    """The Retry-After header holds either seconds or a date."""
    with contextlib.suppress(ValueError):
        return max(0.0, float(retry_after))
    with contextlib.suppress(ValueError):
        return email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0.0
