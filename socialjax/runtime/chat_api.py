"""One call to an OpenAI-compatible chat server, and what its response means."""

import contextlib
import dataclasses
import email.message
import email.utils
import enum
import http.client
import json
import re
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping
from typing import Any

from socialjax.runtime.dialect import settings_of
from socialjax.runtime.errors import UserError
from socialjax.runtime.keys import public_url
from socialjax.runtime.replies import Reply
from socialjax.runtime.server import Server, setting
from socialjax.runtime.text import encodable, printable


class Blame(enum.Enum):
    """What a failed call is put down to, which decides what happens next."""

    CONNECTION = enum.auto()  # nothing was sent
    LOAD = enum.auto()  # the server is busy or starting
    SERVER = enum.auto()  # an outage, unless it answers other requests
    REPLY = enum.auto()  # another draw may be sound
    TEXT = enum.auto()  # the same text would fare no better
    FIELDS = enum.auto()  # another dialect may pass


@dataclasses.dataclass(frozen=True)
class Fault:
    reason: str
    blame: Blame
    wait: float = 0.0  # seconds that the server asked for
    said: str = ""  # the server's own words


_TOO_LONG = re.compile(
    r"context.(length|size|window)|too long|(?<!tokens is )too large"
    r"|input token count|maximum model length|exceeds the maximum allowed length",
    re.I,
)
_FILTERED = re.compile(r"content.(filter|policy|management)|flagged", re.I)
_BAD_KEY = re.compile(r"api.key.(not valid|invalid|expired)|valid api key|missing.{0,20}authorization", re.I)
_DELAY = re.compile(r"(?:retry.?delay|retry.?after|(?:retry|try again) in)\W+((?:\d+(?:\.\d+)? ?[a-z]*)+)", re.I)
_SECONDS = {"ms": 0.001, "mil": 0.001, "m": 60, "min": 60, "h": 3600, "hou": 3600}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """The key and the prompt go to the address that the user gave, and to no other."""


class Endpoint:
    """On the standard library, which adds no credentials from the environment and logs no URL."""

    def __init__(self, server: Server) -> None:
        self._server, key, query = server, server.key(), urllib.parse.urlsplit(server.url).query
        self._url = f"{server.address}/chat/completions" + (f"?{query}" if query else "")
        self._headers = {"Content-Type": "application/json", "User-Agent": "socialjax"}
        self._headers |= {"Authorization": f"Bearer {key}"} if key else {}
        values = [part.split("=", 1)[-1] for part in query.split("&")]
        secrets = {key, query, *values, *map(urllib.parse.unquote, values), *map(urllib.parse.unquote_plus, values)}
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)
        self._opener = urllib.request.build_opener(_NoRedirects)

    def call(self, body: Mapping[str, Any]) -> Reply | Fault:
        """Raises on a mistake that every request would meet."""
        request = urllib.request.Request(self._url, json.dumps(body).encode(), self._headers)
        try:
            try:
                response = self._opener.open(request, timeout=self._server.timeout)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                status, headers, text = response.status, response.headers, response.read().decode(errors="replace")
        except urllib.error.URLError as error:
            if isinstance(error.reason, ssl.SSLCertVerificationError):
                raise UserError(
                    f"The certificate of {self._server.address} is not trusted ({error.reason.verify_message}). "
                    "Correct the URL, or name its authority's certificate in SSL_CERT_FILE."
                ) from None
            return Fault("no connection", Blame.CONNECTION)
        except TimeoutError:
            limit = f"{setting(self._server.role, 'timeout')}={self._server.timeout:g}"
            return Fault(f"no reply within {limit} seconds", Blame.SERVER)
        except (OSError, http.client.HTTPException):
            return Fault("connection lost", Blame.SERVER)
        # Outside the handlers, so that no traceback carries the URL or the server's words: they may hold the key.
        if status == 400 and "output limit was reached" in text:  # OpenAI's word for thinking that was cut off
            return Reply("", truncated=True, settings=settings_of(body))
        return self._read_reply(text, body) if 200 <= status < 300 else self._read_refusal(status, headers, text)

    def mistake(self, said: str, status: str) -> UserError:
        server = self._server
        return UserError(
            f"{server.address} refused a request for the model {server.model!r} ({status}): {self.shown(said)} "
            f"Check the model's name, the URL (most end in /v1), {setting(server.role, 'extra')} and what your key "
            "allows."
        )

    def _read_reply(self, text: str, body: Mapping[str, Any]) -> Reply | Fault:
        try:
            response = json.loads(text)
            choice = response["choices"][0]
            ending, message = choice.get("finish_reason") or "", choice.get("message") or {}
            content = message.get("content")
            if ending.startswith("content_filter"):
                return Fault("stopped by a content filter", Blame.TEXT)
            if ending == "refusal" or message.get("refusal") or _parts(content, "refusal"):
                return Fault("refused by the model", Blame.TEXT)
            if ending in ("abort", "error"):
                return Fault("aborted by the server", Blame.SERVER)
            said = self._kept(_text(content))
            beside = _text(message.get("reasoning")) or _text(message.get("reasoning_content"))
            reasoning = self._kept(beside or _parts(content, "thinking") or _parts(content, "reasoning"))
            usage = {name: count for name, count in (response.get("usage") or {}).items() if type(count) is int}
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return Fault("malformed response", Blame.SERVER)
        # Ollama drops what does not fit its context, and says nothing. No text has fewer tokens than words.
        words = sum(len(message["content"].split()) for message in body["messages"])
        if 1000 <= usage.get("prompt_tokens", 0) < words:
            return Fault("the server read only a part of the prompt, so give it a longer context", Blame.TEXT)
        # A reasoning model can spend all its tokens before its first word. The caller decides what that is worth.
        if said.strip() or ending == "length":
            tokens, model = usage.get("completion_tokens"), self.shown(str(response.get("model") or ""))
            return Reply(said, ending == "length", reasoning, tokens, settings_of(body), model)
        return Fault("reasoning without a reply" if reasoning.strip() else "empty reply", Blame.REPLY)

    def _read_refusal(self, status: int, headers: email.message.Message, text: str) -> Fault:
        server, name = self._server, f"HTTP {status}"
        if status in (502, 503, 529):
            return Fault(name, Blame.LOAD, _delay(headers, text))
        if status >= 500 or status in (408, 409):
            return Fault(name, Blame.SERVER, _delay(headers, text))
        if status == 413 or _TOO_LONG.search(text):
            return Fault("text too long for the server", Blame.TEXT)
        if status == 429 and "insufficient_quota" not in text:
            return Fault(name, Blame.LOAD, _delay(headers, text))
        if status < 400:
            target = self.shown(public_url(headers.get("Location", "")))
            raise UserError(f"{server.address} redirects to {target} ({name}). Give the URL of the server itself.")
        if status == 401 or _BAD_KEY.search(text):
            key_env = setting(server.role, "key_env")
            remedy = f"Set {server.key_variable} to one." if server.key_variable else f"Add {key_env}=VARIABLE."
            raise UserError(f"{server.address} wants a valid key from an environment variable ({name}). {remedy}")
        if _FILTERED.search(text):
            return Fault("stopped by a content filter", Blame.TEXT)
        if status in (400, 422):
            return Fault(name, Blame.FIELDS, said=_explanation(text))
        raise self.mistake(_explanation(text), name)

    def _kept(self, text: str) -> str:
        """A placeholder for a key, such as vLLM's EMPTY, is short and may be a word of the reply."""
        return encodable(self._hidden(text, shortest=12))

    def shown(self, text: str) -> str:
        """A server's words as one short line of plain text, without the key."""
        return printable(" ".join(self._hidden(text, shortest=4).split()))[:300]

    def _hidden(self, text: str, shortest: int) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]") if len(secret) >= shortest else text
        return text


def _text(content: Any) -> str:
    """Content is a text or a list of typed parts."""
    if isinstance(content, dict):
        return _text(content.get("text") or content.get("content"))
    if isinstance(content, list):
        return "".join(_text(part) for part in content if isinstance(part, str) or _kind(part) == "text")
    return "" + (content or "")


def _parts(content: Any, kind: str) -> str:
    parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    return "".join(_text(part.get(kind) or part) for part in parts if _kind(part) == kind)


def _kind(part: Mapping[str, Any]) -> str:
    return "thinking" if part.get("thought") else part.get("type", "text").removeprefix("output_")


def _explanation(text: str) -> str:
    """The message in an error's body, which Gemini puts in a list. Otherwise the whole body."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        body = json.loads(text)
        error = (body[0] if isinstance(body, list) else body)["error"]
        if isinstance(error, str):
            return error
        details = [error[name] for name in ("param", "code") if isinstance(error.get(name), str)]
        return error["message"] + (f" ({', '.join(details)})" if details else "")
    return text


def _delay(headers: email.message.Message, text: str) -> float:
    """The Retry-After header holds seconds or a date. Gemini and OpenAI also name the delay in the body."""
    delays, header = [0.0], headers.get("Retry-After", "")
    with contextlib.suppress(ValueError):
        delays.append(float(header))
    with contextlib.suppress(ValueError):
        delays.append(email.utils.parsedate_to_datetime(header).timestamp() - time.time())
    for duration in _DELAY.findall(text):  # such as 1m30s, 250ms or 6 seconds
        amounts = re.findall(r"(\d+(?:\.\d+)?) ?([a-z]{0,3})", duration.lower())
        delays.append(sum(float(amount) * _SECONDS.get(unit, 1) for amount, unit in amounts))
    return max(delays)
