"""A concurrent, cached client for any OpenAI-compatible chat server."""

import collections
import contextlib
import contextvars
import dataclasses
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from typing import Any, NamedTuple

from socialjax.runtime import hosts
from socialjax.runtime.chat_api import Blame, Endpoint, Fault
from socialjax.runtime.dialect import Dialect
from socialjax.runtime.errors import Unreachable, UserError
from socialjax.runtime.outages import Outage
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.replies import Failure, Reply, Request
from socialjax.runtime.reply_cache import ReplyCache
from socialjax.runtime.server import Server, setting
from socialjax.runtime.server_log import ServerLog, describe

DRAWS = 3  # of a reply that is empty or not valid
MAX_WAIT = 120.0  # seconds between two attempts, whatever the server asks for

_FIRST_CONTACT = 13  # attempts, which take over a minute, at an address that has never answered and may be mistyped
_PROBE_AFTER = 3  # failures, after which a server's error may be about the request and not an outage
_PROBE = Request([{"role": "user", "content": "Say OK."}], max_tokens=16)

_log = logging.getLogger(__name__)

Valid = Callable[[Reply], bool]


class _Ahead(NamedTuple):
    batches: contextlib.ExitStack
    stops: list[threading.Event]  # of every client that has started, also in an enclosing block


_ahead = contextvars.ContextVar[_Ahead | None]("ahead", default=None)


@contextlib.contextmanager
def asking_ahead() -> Iterator[None]:
    """Within it, `ChatClient.start` sends requests while the caller goes on. After an error nothing more is sent."""
    stops = list(outer.stops) if (outer := _ahead.get()) else []
    with contextlib.ExitStack() as batches:
        token = _ahead.set(_Ahead(batches, stops))
        try:
            yield
        except BaseException:
            for stop in stops:  # all of them, before any client waits for its calls in flight
                stop.set()
            raise
        finally:
            _ahead.reset(token)


class _Cancelled(Exception):
    """Another request of the batch has met an error."""


class ChatClient:
    """Asks one role's server. `calls` counts the requests that this object sent, and `failures` those that failed.

    Several hosts divide the requests and what is left of the role's budget, and all get all replies.
    """

    def __init__(self, server: Server, run_folder: AnyPath) -> None:
        self.server, self.model = server, server.model
        self.calls = 0
        self.failures: collections.Counter[str] = collections.Counter()
        self.cache = ReplyCache(run_folder, server)
        self._endpoint, self._record = Endpoint(server), ServerLog(run_folder, server)
        self._dialect = Dialect(server.extra_fields)
        self._earlier_calls: int | None = None  # of the folder's earlier starts
        self._answered = 0.0  # when the server last did
        self._lock, self._negotiating = threading.Lock(), threading.Lock()
        # For the batch at hand, on this host. After an error or Ctrl-C nothing more is sent.
        self._sent, self._allowed, self._stop = 0, float("inf"), threading.Event()
        self._pool: futures.ThreadPoolExecutor | None = None
        self._started: dict[str, futures.Future] = {}
        self._mistakes: list[UserError] = []

    def start(self, request: Request, valid: Valid = lambda _: True) -> futures.Future | None:
        """Sends what `ask` will be asked. Several hosts must keep in step, so there it does nothing."""
        if (ahead := _ahead.get()) is None or hosts.count() > 1:
            return None
        if self._pool is None:
            ahead.batches.enter_context(self._batch())
            ahead.stops.append(self._stop)
        return self._submit(self.cache.key(request), request, valid)

    def ask(self, requests: Sequence[Request], valid: Valid = lambda _: True) -> list[Reply | Failure]:
        """An outcome per request, in order. A reply that is not `valid` is a failure, and no failure is cached."""
        keys = [self.cache.key(request) for request in requests]
        # Equal requests share one call, so that a cold cache and a warm one give the same results.
        answers = self._ask_on_all_hosts(dict(zip(keys, requests, strict=True)), valid)
        outcomes = [answers[key] for key in keys]
        if failures := collections.Counter(outcome.reason for outcome in outcomes if isinstance(outcome, Failure)):
            self.failures += failures
            _log.warning("The %s at %s %s.", self.server.role, self.server.address, describe(failures))
        self._record.summarise([outcome for outcome in outcomes if isinstance(outcome, Reply)], self.failures)
        return outcomes

    def _ask_on_all_hosts(self, requests: Mapping[str, Request], valid: Valid) -> dict[str, Reply | Failure]:
        keys, before = hosts.share(list(requests)), self.calls
        with contextlib.nullcontext() if self._pool else self._batch():
            for key in keys:
                self._submit(key, requests[key], valid)
            own = {key: self._started.pop(key).result() for key in keys}
            if self._stop.is_set():  # what stopped it may be a request that was started and is not among these
                futures.wait(self._started.values())
                for future in self._started.values():
                    future.result()
        error = next(((isinstance(mistake, Unreachable), str(mistake)) for mistake in self._mistakes), None)
        answers, errors, counts = zip(*hosts.gather([own, error, self.calls - before]), strict=True)
        self.calls = before + sum(counts)
        if any(errors):
            unreachable, message = min(filter(None, errors))
            raise (Unreachable if unreachable else UserError)(message)
        return {key: (Reply if "text" in item else Failure)(**item) for part in answers for key, item in part.items()}

    @contextlib.contextmanager
    def _batch(self) -> Iterator[None]:
        self._sent, self._stop, self._started, self._mistakes = 0, threading.Event(), {}, []
        if self.server.max_calls is not None:
            if self._earlier_calls is None:
                self._earlier_calls = self._record.count_calls()
            self._allowed = len(hosts.share(range(self.server.max_calls - self._earlier_calls - self.calls)))
        try:
            with futures.ThreadPoolExecutor(self.server.concurrency) as self._pool, _set_on_error(self._stop):
                yield
        finally:
            self._pool = None
            self.calls += self._sent

    def _submit(self, key: str, request: Request, valid: Valid) -> futures.Future:
        def ask() -> dict[str, Any]:
            with _set_on_error(self._stop), contextlib.suppress(_Cancelled):
                try:
                    return dataclasses.asdict(self._ask(key, request, valid))
                except UserError as mistake:
                    self._mistakes.append(mistake)
                    self._stop.set()
            return {}

        assert self._pool
        if key not in self._started:
            self._started[key] = self._pool.submit(ask)
        return self._started[key]

    def _ask(self, key: str, request: Request, valid: Valid) -> Reply | Failure:
        if not self._stop.is_set() and (saved := self.cache.get(key)) and valid(saved):
            return saved
        for draw in range(DRAWS):
            outcome = self._call_until_answered(request, seed=(int(key[:8], 16) + draw) % 2**31)
            if isinstance(outcome, Fault):
                failure = Failure(outcome.reason)
                if outcome.blame is not Blame.REPLY:
                    break
            elif valid(outcome):
                self._record.check_model(outcome.model)
                self.cache.put(key, outcome)
                return outcome
            elif outcome.truncated:  # more draws would cost the most, and favour short thoughts
                limit = "judge.max_tokens" if self.server.role == "judge" else "max_new_tokens"
                return Failure(f"cut off at the limit of {request.max_tokens} tokens, so raise {limit}")
            else:
                failure = Failure("invalid reply")
        return failure

    def _call_until_answered(self, request: Request, seed: int) -> Reply | Fault:
        """Waits out an outage. An error from a server that answers a plain request is this request's own."""
        address, service = self.server.address, f"The {self.server.role} at {self.server.address}"
        outage, failures, others_pass = Outage(service), 0, False
        while True:
            outcome, failed_at = self._call_in_dialect(request, seed), time.monotonic()
            if isinstance(outcome, Reply) or _is_answer(outcome) or (others_pass and outcome.blame is Blame.SERVER):
                return outcome
            failures += 1
            if outcome.blame is Blame.CONNECTION and failures >= _FIRST_CONTACT and not self._answered:
                raise Unreachable(f"Cannot connect to {address}. Start the server or correct the URL, then run again.")
            try:
                pause = outage.pause(outcome.reason)
            except Unreachable:
                if outcome.blame is Blame.SERVER and _is_answer(self._call_in_dialect(_PROBE, seed)):
                    return outcome
                raise
            self._stop.wait(min(max(pause, outcome.wait), MAX_WAIT))
            if outcome.blame is Blame.LOAD and self._answered > failed_at:  # a limit that lets others through
                outage = Outage(service)
            if outcome.blame is Blame.SERVER and failures >= _PROBE_AFTER:
                others_pass = _is_answer(self._call_in_dialect(_PROBE, seed))

    def _call_in_dialect(self, request: Request, seed: int) -> Reply | Fault:
        """After a refusal one thread finds out what the server takes, while the others wait for that."""
        outcome = self._call((dialect := self._dialect).body(self.model, request, seed))
        if not _is_about_fields(outcome):
            return outcome
        with self._negotiating:
            if dialect is self._dialect:
                return self._negotiate(request, seed, outcome)
        return self._call_in_dialect(request, seed)

    def _negotiate(self, request: Request, seed: int, outcome: Reply | Fault) -> Reply | Fault:
        dialect = self._dialect
        while isinstance(outcome, Fault) and outcome.blame is Blame.FIELDS:
            simpler = dialect.after(dialect.body(self.model, request, seed), outcome.said)
            if not simpler and not self._answered and dialect.plainest() != dialect:
                simpler = dialect.plainest()
            if not simpler:
                other_text = dataclasses.replace(request, messages=_PROBE.messages)
                return self._blame_the_text(outcome, dialect.body(self.model, other_text, seed))
            dialect = simpler
            outcome = self._call(dialect.body(self.model, request, seed))
        refused, self._dialect = dialect.refused - self._dialect.refused, dialect
        level = logging.WARNING if "temperature" in refused else logging.INFO
        _log.log(
            level, "Requests to %s leave out what it refused: %s.", self.server.address, ", ".join(sorted(refused))
        )
        return outcome

    def _blame_the_text(self, refusal: Fault, other_text: Mapping[str, Any]) -> Fault:
        """One text must not block a folder. A refusal that another text meets too is the user's to mend."""
        if self.cache.is_empty() or _is_about_fields(self._call(other_text)):
            self._stop.set()  # before the next thread takes its turn
            raise self._endpoint.mistake(refusal.said, refusal.reason)
        return Fault(f"refused: {self._endpoint.shown(refusal.said)}", Blame.TEXT)

    def _call(self, body: Mapping[str, Any]) -> Reply | Fault:
        with self._lock:
            if self._stop.is_set():
                raise _Cancelled
            if self._sent >= self._allowed:
                raise UserError(
                    f"Reached the cap of {self.server.max_calls} calls to {self.server.address}, which counts all "
                    f"starts of this folder. The replies are saved: raise {setting(self.server.role, 'max_calls')} "
                    "to go on."
                )
            self._sent += 1
        entry = self._record.add_call()
        outcome = self._endpoint.call(body)
        if isinstance(outcome, Fault) and outcome.blame is Blame.CONNECTION:  # which costs nothing
            entry.unlink()
            with self._lock:
                self._sent -= 1
        elif _is_answer(outcome) and not _is_about_fields(outcome):
            self._answered = time.monotonic()
        return outcome


def _is_answer(outcome: Reply | Fault) -> bool:
    return isinstance(outcome, Reply) or outcome.blame not in (Blame.CONNECTION, Blame.LOAD, Blame.SERVER)


def _is_about_fields(outcome: Reply | Fault) -> bool:
    return isinstance(outcome, Fault) and outcome.blame is Blame.FIELDS


@contextlib.contextmanager
def _set_on_error(event: threading.Event) -> Iterator[None]:
    try:
        yield
    except BaseException:
        event.set()
        raise
