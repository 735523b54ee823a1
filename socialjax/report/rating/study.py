"""A study's key, which stays with the researcher: what each item really is, and who is shown what in which order."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from socialjax.data.episodes import Dimension, Episode, to_json
from socialjax.envs.files.native import read_record
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.paths import AnyPath

FORMAT_VERSION = 1
KEY_FILE = "key.json"

# Scores for one seat of one dialogue, the better of two agents on one task, or the fairer of two credit assignments.
Kind = Literal["dimensions", "agents", "credit"]
CHOICES = ("first", "second", "tie")  # by the order on the rater's page


@dataclasses.dataclass(frozen=True)
class Side:
    source: str  # the name of the run or file that it is from
    episode: Episode  # with its judge's `scores` and `scored_by`, if it has any
    seat: int  # the one that is rated
    credits: Sequence[float] = ()  # in a study of credit: for each of that seat's turns


@dataclasses.dataclass(frozen=True)
class Item:
    cluster: str  # its scenario, over which intervals are clustered
    sides: Sequence[Side]  # one, or the two that are compared


@dataclasses.dataclass(frozen=True)
class Shown:
    item: str
    swapped: bool = False  # the item's second side stands first


@dataclasses.dataclass(frozen=True)
class Study:
    id: str
    kind: Kind
    dimensions: Sequence[Dimension]
    items: Mapping[str, Item]  # by ids that tell nothing
    raters: Mapping[str, Sequence[Shown]]

    def save(self, folder: AnyPath) -> None:
        key = dataclasses.asdict(self)
        for id_, item in self.items.items():
            for stored, side in zip(key["items"][id_]["sides"], item.sides, strict=True):
                stored["episode"] = to_json(side.episode)
        write_json(folder / KEY_FILE, {"format_version": FORMAT_VERSION, **key})


def is_study(folder: AnyPath) -> bool:
    return (folder / KEY_FILE).is_file()


def read_study(folder: AnyPath) -> Study:
    key = read_json(folder / KEY_FILE)
    if key.get("format_version") != FORMAT_VERSION:
        raise UserError(f"{folder / KEY_FILE} is not the key of a study that this socialjax reads. Upgrade it.")

    def side(fields: dict[str, Any]) -> Side:
        return Side(fields["source"], read_record(fields["episode"], ""), fields["seat"], fields["credits"])

    return Study(
        key["id"],
        key["kind"],
        [Dimension(**fields) for fields in key["dimensions"]],
        {id_: Item(item["cluster"], list(map(side, item["sides"]))) for id_, item in key["items"].items()},
        {name: [Shown(**shown) for shown in own] for name, own in key["raters"].items()},
    )
