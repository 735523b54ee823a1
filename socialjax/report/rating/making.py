"""`socialjax rate`: from sources to a folder with the raters' pages and the key."""

import collections
import dataclasses
import logging
import random
import re
from collections.abc import Sequence

from socialjax.report.rating import design, page
from socialjax.report.rating.items import dimensions_asked, draw_items, is_bare, spoken, stratum, tasks_of
from socialjax.report.rating.sources import credited_sides, named, played_sides
from socialjax.report.rating.study import KEY_FILE, Item, Kind, Side, Study
from socialjax.runtime.errors import UserError, require_at_least
from socialjax.runtime.paths import as_path, children, replacing
from socialjax.runtime.text import printable

log = logging.getLogger(__name__)

_MOST_RATERS = 1000
_LETTERS = "bcdfghjkmnpqrstvwxz"  # of ids, which then spell no word, and no number or date to a spreadsheet
_UNNAMED = re.compile(r"script:|(policy|user|assistant)$")  # players whose name is no model's


@dataclasses.dataclass(frozen=True)
class Settings:
    kind: Kind | None = None  # by default it follows from the sources
    raters: int = 3
    items: int = 30
    raters_per_item: int | None = None
    dimensions: tuple[str, ...] = ()
    seed: int = 0

    def __post_init__(self) -> None:
        require_at_least(1, "--", raters=self.raters, items=self.items, raters_per_item=self.per_item)
        if self.raters > _MOST_RATERS:
            raise UserError(f"--raters is {self.raters}, and the limit is {_MOST_RATERS}. Lower it.")
        if self.per_item > self.raters:
            raise UserError(f"--raters_per_item is {self.per_item}, and there are {self.raters} raters. Lower it.")

    @property
    def per_item(self) -> int:
        return min(self.raters, 3) if self.raters_per_item is None else self.raters_per_item


def rate(sources: Sequence[str], to: str, settings: Settings) -> None:
    folder = as_path(to)
    if folder.is_file() or children(folder):
        raise UserError(f"{to} is not an empty folder, and ratings cannot be read without their key. Name a new one.")
    study = make_study(sources, settings)
    pages = {rater: page.render(study, rater) for rater in study.raters}
    study.save(folder)
    for rater, markup in pages.items():
        with replacing(folder / f"{rater}.html") as file:
            file.write(markup.encode())
    print(_summary(study, settings, to.rstrip("/")))


def make_study(sources: Sequence[str], settings: Settings) -> Study:
    kind, items = _items(sources, settings)
    if len(items) * settings.per_item < settings.raters:
        raise UserError(
            f"{len(items)} items with {settings.per_item} raters each leave some of {settings.raters} raters without "
            "any. Lower --raters, or raise --items or --raters_per_item."
        )
    if kind == "credit" and settings.dimensions:
        raise UserError("A study of credit asks for no dimensions. Leave out --dimensions.")
    dimensions = [] if kind == "credit" else dimensions_asked(items, settings.dimensions)
    _warn(kind, items, settings)
    # Seeded with what no page shows, so that the sides cannot be worked out from a page and the default seed.
    rng = random.Random(ascii((kind, items, dimensions, settings)))
    study_id, *ids = _ids(len(items) + 1, rng)
    by_id = dict(zip(ids, items, strict=True))
    raters = [f"rater-{number}" for number in range(1, settings.raters + 1)]
    return Study(study_id, kind, dimensions, by_id, design.assign(by_id, raters, settings.per_item, rng))


def _items(names: Sequence[str], settings: Settings) -> tuple[Kind, list[Item]]:
    sources, kind = named(names), settings.kind
    if not kind and all(source.is_attribution for source in sources):
        kind = "credit"
    if kind in ("agents", "credit") and len(sources) < 2:
        raise UserError(f"A study of {kind} compares two sources or more. Name another, or use --kind=dimensions.")
    read = credited_sides if kind == "credit" else played_sides
    tasks = tasks_of(side for source in sources for side in read(source))
    paired = {side.source for task in tasks if len(task) > 1 for side in task}
    alone = [source.given for source in sources if source.name not in paired]
    kind = kind or ("dimensions" if alone else "agents")
    if alone and kind == "agents":
        raise UserError(
            f"{alone[0]} shares no task with another source. Evaluate all on the same --data, or use --kind=dimensions."
        )
    if alone and kind == "credit":
        raise UserError(
            f"{alone[0]} shares no credited dialogue with another source. Give `socialjax attribute` the same "
            "--episodes for each."
        )
    items = draw_items(tasks, kind, settings.items, random.Random(settings.seed))
    order = [source.name for source in sources]  # which the tables take from the key
    return kind, sorted(items, key=lambda item: list(map(order.index, stratum(item))))


def _ids(count: int, rng: random.Random) -> list[str]:
    ids: dict[str, None] = {}
    while len(ids) < count:
        ids["".join(rng.choices(_LETTERS, k=8))] = None
    return list(ids)


def _warn(kind: Kind, items: Sequence[Item], settings: Settings) -> None:
    pairs = [item.sides for item in items if len(item.sides) == 2]
    counts = {
        "show the same on both sides": sum(
            (spoken(first), first.credits) == (spoken(second), second.credits) for first, second in pairs
        ),
        "compare agents that had different partners, as in self-play": sum(
            kind == "agents" and _partners(first) != _partners(second) for first, second in pairs
        ),
        "have an utterance that seems to name its model, or a speaker or system message that does": sum(
            any(map(_names_a_player, item.sides)) for item in items
        ),
    }
    for what, count in counts.items():
        if count:
            log.warning("%d of %d items %s.", count, len(items), what)
    briefings = collections.defaultdict(set)
    for side in (side for item in items for side in item.sides if is_bare(side.episode.scenario)):
        briefings[side.source].add(side.episode.scenario.content)
    if kind == "dimensions" and len(set(map(frozenset, briefings.values()))) > 1:
        log.warning("The sources differ in their speakers or system messages, by which raters can tell them apart.")
    if settings.per_item == 1:
        log.warning("Each item has one rater, so their agreement cannot be measured.")


def _partners(side: Side) -> list[str]:
    return [player for seat, player in enumerate(side.episode.players) if seat != side.seat]


def _names_a_player(side: Side) -> bool:
    """As in "I am Qwen", where Qwen/Qwen2.5-7B played and the scenario has no such word."""
    episode = side.episode
    models = [player.rpartition("/")[2] for player in episode.players if not _UNNAMED.match(player)]
    families = {found[0].casefold() for model in models if (found := re.match(r"[A-Za-z]{3,}", model))}
    said, given = (
        set(re.findall(r"[a-z]+", text.casefold()))
        for text in (" ".join(turn.text for turn in episode.turns), episode.scenario.content)
    )
    # A chat log's speakers and system message are its own, and on the page too.
    return bool(families & (said | given if is_bare(episode.scenario) else said - given))


def _summary(study: Study, settings: Settings, folder: str) -> str:
    strata = collections.Counter(stratum(item) for item in study.items.values())
    clusters = {item.cluster for item in study.items.values()}
    loads = " or ".join(map(str, sorted({len(own) for own in study.raters.values()})))
    lines = [
        f"A study of {study.kind}. Items: {len(study.items)}. Scenarios: {len(clusters)}.",
        *(f"  {' against '.join(sources)}: {count}" for sources, count in strata.items()),
        f"Raters: {settings.raters}. Items for each rater: {loads}. Raters for each item: {settings.per_item}.",
        f"Send each rater one of {folder}/rater-*.html, and keep {folder}/{KEY_FILE} to yourself.",
        f"Put the files that they send back into that folder, and run: socialjax report {folder}",
    ]
    return "\n".join(map(printable, lines))
