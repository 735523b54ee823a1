"""Turns that servers are still writing."""

import time
from collections.abc import Sequence
from concurrent import futures


class ServedTurns:
    """The replies that are on their way. A dialogue that waits for one holds up no other."""

    def __init__(self) -> None:
        self._replies: dict[int, futures.Future] = {}
        self._new: list[futures.Future] = []
        self._since = time.monotonic()

    def add(self, row: int, reply: futures.Future | None) -> None:
        if reply:
            self._replies[row] = reply
            self._new.append(reply)

    def is_ready(self, row: int) -> bool:
        return row not in self._replies

    def wait(self, rows: Sequence[int]) -> None:
        """Until one of `rows` can go on.

        A model in JAX takes as long for one row as for all. So each reply is awaited once, for as long as the last
        round of turns took, and those that come by then stay in one batch.
        """
        futures.wait(self._new, timeout=time.monotonic() - self._since)
        if not any(map(self.is_ready, rows)):
            futures.wait(self._replies.values(), return_when=futures.FIRST_COMPLETED)
        self._replies = {row: reply for row, reply in self._replies.items() if not reply.done()}
        self._new, self._since = [], time.monotonic()
