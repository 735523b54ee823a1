"""A study's judges: those that took it, whose verdicts lie in its folder, and those that had scored its episodes."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from socialjax.judges import ServerJudge
from socialjax.report.rating.answers import CHOICE, as_choice
from socialjax.report.rating.judging import ORDERS, Rows, take_study
from socialjax.report.rating.study import FORMAT_VERSION, Side, Study
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.paths import AnyPath, children

if TYPE_CHECKING:  # it brings in the model, which a report has no need of
    from socialjax.judges.roles import JudgeSettings

log = logging.getLogger(__name__)

FOLDER = "judges"
_BATCH = 32  # cases between two saves


@dataclasses.dataclass(frozen=True)
class Verdicts:
    scores: Mapping[str, Mapping[str, float]]  # by item, as in an `Answer`
    leans: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)  # to the first shown, in each order


def judge_study(study: Study, folder: AnyPath, settings: "JudgeSettings") -> None:
    """Asks for what has no saved answer yet, and stores the verdicts for the report."""
    from socialjax.evaluation.saved_judge import SavedJudge
    from socialjax.runtime.mesh import make_mesh
    from socialjax.runtime.run_folder import locked
    from socialjax.runtime.server_log import describe
    from socialjax.training.roles import judged_file

    own = folder / FOLDER
    path = judged_file(own, settings)
    open_judge = functools.cache(lambda: settings.open(own, None if settings.server else make_mesh()))
    with locked(own):
        batch_size = max(_BATCH, settings.batch_size, settings.concurrency or 0)
        rows = take_study(SavedJudge(open_judge, batch_size, path), study)
        if rows:
            stored = {"format_version": FORMAT_VERSION, "study": study.id, "judge": settings.model, "items": rows}
            write_json(own / f"{path.stem}.json", stored)
    if failed := len(study.items) - len(rows):
        judge = open_judge()
        cause = describe(judge.client.failures) if isinstance(judge, ServerJudge) else "cannot read so long a text"
        if not rows:
            raise UserError(f"Nothing was judged. The judge {cause}. Mend the cause, and run the command again.")
        log.warning(
            "No verdict on %d of %d items. The judge %s. The same command tries again.", failed, len(study.items), cause
        )


def read_judges(study: Study, folder: AnyPath) -> dict[str, Verdicts]:
    judges = _in_episodes(study)
    for path in (path for path in children(folder / FOLDER) if path.suffix == ".json"):
        stored = read_json(path)
        if (stored.get("format_version"), stored.get("study")) != (FORMAT_VERSION, study.id):
            raise UserError(f"{path} holds the verdicts on another study. Remove it, and run `socialjax judge` again.")
        # One name may stand for several servers or versions.
        name = stored["judge"] if stored["judge"] not in judges else f"{stored['judge']} ({path.stem[:6]})"
        judges[name] = _verdicts(study, stored["items"])
    return judges


def _verdicts(study: Study, rows: Rows) -> Verdicts:
    if study.kind == "dimensions":
        return Verdicts(rows)
    leans = {item: [row[order] for order in ORDERS] for item, row in rows.items()}
    shares = {item: (lean + 1 - swapped) / 2 for item, (lean, swapped) in leans.items()}
    return Verdicts({item: {CHOICE: 0.5 if as_choice(x) == 0.5 else x} for item, x in shares.items()}, leans)


def _in_episodes(study: Study) -> dict[str, Verdicts]:
    """Of two agents, such a judge prefers the one to which it gave more for the goal. It says nothing of credit."""
    found: dict[str, dict[str, dict[str, float]]] = {}
    for id_, item in study.items.items():
        judge, *others = {side.episode.scored_by for side in item.sides}
        if not judge or others:
            continue
        scores = list(map(_scores, item.sides))
        if study.kind == "dimensions":
            own = {scale.name: scores[0][scale.name] for scale in study.dimensions if scale.name in scores[0]}
            if own:
                found.setdefault(f"{judge} (stored scores)", {})[id_] = own
        elif study.kind == "agents" and all("goal" in side for side in scores):
            first, second = (side["goal"] for side in scores)
            choice = 0.5 if first == second else float(first > second)
            found.setdefault(f"{judge} (stored goal scores)", {})[id_] = {CHOICE: choice}
    return {name: Verdicts(scores) for name, scores in sorted(found.items())}


def _scores(side: Side) -> dict[str, float]:
    scores = side.episode.scores[side.seat] if side.episode.scores else {}
    return {name: score for name, score in scores.items() if score is not None}
