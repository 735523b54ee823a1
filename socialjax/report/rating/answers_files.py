"""Finds a study's ratings, and reads the files that the raters' pages saved."""

import dataclasses
import datetime
import json
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from socialjax.data.cells import listed
from socialjax.data.rows import faults_at
from socialjax.data.tables.text import decode
from socialjax.report.rating.answers import CHOICE, Answer, Answers, merged, on_scale, preference
from socialjax.report.rating.answers_sheets import read_sheet
from socialjax.report.rating.study import FORMAT_VERSION, KEY_FILE, Shown, Study
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath, children

log = logging.getLogger(__name__)

_SHEETS = (".csv", ".tsv", ".xlsx")
_AGAIN = "Ask the rater to save it again from their page."


@dataclasses.dataclass(frozen=True)
class _Saved:
    path: AnyPath
    rater: str
    time: datetime.datetime
    answers: dict[str, Answer]


def read_answers(study: Study, folder: AnyPath, given: Sequence[AnyPath]) -> Answers:
    """From the study's folder and from the `given` files and folders."""
    files = list(dict.fromkeys(_files(folder, given)))
    pages = [_read_page(study, path) for path in files if path.suffix.lower() == ".json"]
    answers = {rater: _latest([page for page in pages if page.rater == rater]) for rater in study.raters}
    for path in (path for path in files if path.suffix.lower() != ".json"):
        for row, rater, item, answer in read_sheet(study, path):
            with faults_at(row):
                answers[rater][item] = merged(answers[rater].get(item, answer), answer)
    return answers


def _files(folder: AnyPath, given: Sequence[AnyPath]) -> Iterator[AnyPath]:
    for path in _data_files(folder):
        # A file may come back under any name, but the folder may also hold the researcher's other tables.
        is_page = path.suffix.lower() == ".json" and b'"answers"' in path.read_bytes()
        if is_page or path.name.lower().startswith("rating"):
            yield path
        elif path not in given and path.name != "table.csv":
            log.warning("%s is left out. If it holds ratings, name it after the folder in the command.", path)
    for path in children(folder):
        if path.name.lower().startswith("rating") and not _is_data(path) and path not in given:
            log.warning("%s is left out. Name a folder after the study, and save a file as .json, .csv or .xlsx.", path)
    for path in given:
        if path == folder / KEY_FILE:  # as in `socialjax report study study/*.json`
            continue
        if not path.exists():
            raise UserError(f"{path} does not exist. After a study's folder, name files of ratings.")
        files = _data_files(path) if path.is_dir() else [path]
        if not files:
            raise UserError(f"{path} holds no ratings. Name the raters' .json files, or a CSV or xlsx file.")
        yield from files


def _data_files(folder: AnyPath) -> list[AnyPath]:
    files = filter(_is_data, children(folder))
    return [path for path in files if path.name != KEY_FILE and not path.name.startswith((".", "~$"))]


def _is_data(path: AnyPath) -> bool:
    return path.suffix.lower() in (".json", *_SHEETS) and path.is_file()


def _latest(versions: Sequence[_Saved]) -> dict[str, Answer]:
    if not versions:
        return {}
    last = max(versions, key=lambda version: version.time)
    kept = _scores(last)
    for version in versions:
        if version.time == last.time and version.answers != last.answers:
            raise UserError(f"{version.path} and {last.path} were saved at the same time, and differ. Remove one.")
        scores, replaces = _scores(version), f"{last.path} replaces the earlier {version.path}"
        if lost := (version.answers.keys() - last.answers.keys()) | {item for item, _ in scores.keys() - kept.keys()}:
            log.warning("%s, and lacks %d of its answers.", replaces, len(lost))
        if changed := {key[0] for key, score in scores.items() if kept.get(key, score) != score}:
            log.warning("%s, and changes %d of its answers. Check that one person saved both.", replaces, len(changed))
    return last.answers


def _scores(saved: _Saved) -> dict[tuple[str, str], float]:
    return {(item, name): score for item, answer in saved.answers.items() for name, score in answer.scores.items()}


def _read_page(study: Study, path: AnyPath) -> _Saved:
    try:
        saved = json.loads(decode(path.read_bytes(), str(path)))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). {_AGAIN}") from None
    if not (isinstance(saved, dict) and isinstance(saved.get("answers"), dict)):
        raise UserError(f"{path} is not a file that a rater's page saved. Leave it out.")
    if saved.get("study") != study.id:
        raise UserError(
            f"{path} is of the study {str(saved.get('study'))[:40]}, and this is {study.id}. "
            "Leave it out, or name the folder of that study."
        )
    if saved.get("format_version") != FORMAT_VERSION:
        raise UserError(f"{path} has a format that this socialjax does not read. Upgrade it.")
    if (rater := str(saved.get("rater"))) not in study.raters:
        raise UserError(f"{path} is by {rater[:40]!r}, and the raters are {listed(list(study.raters))}. {_AGAIN}")
    try:
        time = datetime.datetime.fromisoformat(str(saved.get("saved")))
    except ValueError:
        raise UserError(f"{path} does not say when it was saved. {_AGAIN}") from None
    page, answers = {shown.item: shown for shown in study.raters[rater]}, {}
    for item, fields in saved["answers"].items():
        if item not in page:
            raise UserError(f"{path} answers {item[:40]!r}, which is not on the page of {rater}. {_AGAIN}")
        try:
            answers[item] = _answer(study, fields, page[item])
        except UserError as error:
            raise UserError(f"{path}, item {item}: {error}") from None
    return _Saved(path, rater, time.replace(tzinfo=time.tzinfo or datetime.UTC), answers)


def _answer(study: Study, fields: Any, shown: Shown) -> Answer:
    own = "scores" if study.kind == "dimensions" else CHOICE
    if not isinstance(fields, dict) or fields.keys() - {own, "comment"}:
        raise UserError(f"an answer in this study has only {own} and comment. {_AGAIN}")
    given, comment = fields.get(own), str(fields.get("comment") or "").strip()
    if given is None:
        return Answer({}, comment)
    if own == CHOICE:
        return Answer({CHOICE: preference(given, shown)}, comment)
    scales = {dimension.name: dimension for dimension in study.dimensions}
    if not isinstance(given, dict) or given.keys() - scales.keys():
        raise UserError(f"the scores are not for {listed(list(scales))}. {_AGAIN}")
    return Answer({name: on_scale(score, scales[name]) for name, score in given.items() if score is not None}, comment)
