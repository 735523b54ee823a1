"""Which page of a shard's cache holds which tokens. A full page is stored once, whoever asks for it.

A page lives while a row or a dialogue's seat holds it. Nothing is evicted for lack of room, so no result's rounding
depends on the pool's size. A turn renders its whole prompt and reads what no page holds yet, so private text and
dropped turns leave the cache by one rule.
"""

import collections
from collections.abc import Iterator, Sequence

from socialjax.model.paged import PAGE_TOKENS, SPARE_PAGE

Content = tuple[int, tuple[int, ...]]  # the page before it, and its tokens


class PageBook:
    """A page lives while someone holds it, so what is cached never depends on how much room there is."""

    def __init__(self) -> None:
        self.size = SPARE_PAGE + 1  # the pages that the cache must have
        self._free: list[int] = []
        self._holders: collections.Counter[int] = collections.Counter()
        self._by_content: dict[Content, int] = {}
        self._contents: dict[int, Content] = {}

    def find(self, tokens: Sequence[int]) -> list[int]:
        """The full pages that these tokens begin with."""
        pages = [SPARE_PAGE]
        for own in _by_page(tokens):
            if (page := self._by_content.get((pages[-1], own))) is None:
                break
            pages.append(page)
        return pages[1:]

    def hold(self, pages: Sequence[int]) -> list[int]:
        self._holders.update(pages)
        return list(pages)

    def extend(self, pages: list[int], tokens: int) -> None:
        """Adds new pages until there is room for so many tokens."""
        while len(pages) * PAGE_TOKENS < tokens:
            if not self._free:
                self._free.append(self.size)
                self.size += 1
            pages += self.hold([self._free.pop()])

    def publish(self, pages: Sequence[int], tokens: Sequence[int]) -> list[int]:
        """Lets others find the full ones among `pages`, and holds them. Of two equal pages the older one serves."""
        found = [SPARE_PAGE]
        for page, own in zip(pages, _by_page(tokens), strict=False):
            content = found[-1], own
            found.append(self._by_content.setdefault(content, page))
            self._contents[found[-1]] = content
        return self.hold(found[1:])

    def release(self, pages: Sequence[int]) -> None:
        for page in pages:
            self._holders[page] -= 1
            if not self._holders[page]:
                self._free.append(page)
                if page in self._contents:
                    del self._by_content[self._contents.pop(page)]

    @property
    def held(self) -> int:
        return self.size - 1 - len(self._free)


def _by_page(tokens: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return zip(*[iter(tokens)] * PAGE_TOKENS, strict=False)
