"""The one loop for work that is paid for item by item: it does what is not done, and saves each batch as it comes."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

from socialjax.runtime import stopping
from socialjax.runtime.files import append_lines
from socialjax.runtime.metrics import Progress
from socialjax.runtime.paths import AnyPath

Item = TypeVar("Item")
Result = TypeVar("Result")


def work_through(
    items: Mapping[str, Item],
    done: Mapping[str, Result],
    work: Callable[[list[Item]], Iterable[Result]],
    batch_size: int,
    path: AnyPath | None,
    as_line: Callable[[str, Result], Mapping[str, Any] | None],
    *,
    label: str = "",
    kind: Callable[[Item], Hashable] = lambda _: None,
) -> dict[str, Result]:
    """`done`, and a result for each other item. Items are taken in their order, and a batch holds one `kind`.

    `as_line` gives what `path` gets of a result, or None for a failure, which the next start then tries again.
    """
    results, pending = dict(done), [key for key in items if key not in done]
    progress = Progress(label, len(items), len(items) - len(pending))
    for _, alike in itertools.groupby(pending, lambda key: kind(items[key])):
        while batch := list(itertools.islice(alike, batch_size)):
            new = dict(zip(batch, work([items[key] for key in batch]), strict=True))
            results |= new
            if path and (lines := list(filter(None, itertools.starmap(as_line, new.items())))):
                append_lines(path, lines)
            elif path:
                stopping.stop_if_asked()
            if label:
                progress.advance(len(batch))
    return results
