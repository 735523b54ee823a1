"""All the tables of a study, from its key, its raters' answers and its judges' verdicts."""

from collections.abc import Mapping

from socialjax.report.rating import tables_pairs, tables_scores
from socialjax.report.rating.answers import CHOICE, Answer, Answers
from socialjax.report.rating.judging_files import Verdicts
from socialjax.report.rating.study import Shown, Study
from socialjax.report.rating.tables import Findings, Mark, count


def findings(study: Study, answers: Answers, judges: Mapping[str, Verdicts]) -> list[Findings]:
    """Those that have rows."""

    def marks(by: str, scores: Mapping[str, Mapping[str, float]]) -> list[Mark]:
        return [Mark(by, id_, item, *mark) for id_, item in study.items.items() for mark in scores.get(id_, {}).items()]

    rated = [mark for by, own in answers.items() for mark in marks(by, {id_: own[id_].scores for id_ in own})]
    judged = {by: marks(by, verdicts.scores) for by, verdicts in judges.items()}
    if study.kind == "dimensions":
        found = tables_scores.findings(study, rated, judged)
    else:
        found = tables_pairs.findings(study, rated, judged, judges)
    return [table for table in (*found, _progress(study, answers, judges), _comments(study, answers)) if table.rows]


def _progress(study: Study, answers: Answers, judges: Mapping[str, Verdicts]) -> Findings:
    done = {rater: sum(bool(answer.scores) for answer in own.values()) for rater, own in answers.items()}
    totals = [(rater, done[rater], len(page)) for rater, page in study.raters.items()]
    totals += [(judge, len(verdicts.scores), len(study.items)) for judge, verdicts in judges.items()]
    notes = ["What was skipped or failed is missing, and counts in no figure."]
    if not any(done.values()):
        notes.append("No rater has answered yet. Put their files into the study's folder, or name them after it.")
    elif sum(map(bool, done.values())) == 1:
        notes.append(
            "Only one rater has answered, so the intervals are over scenarios and say nothing of other raters."
        )
    return Findings(
        "answered",
        "Items answered",
        [{"by": by, "answered": count(answered), "missing": count(total - answered)} for by, answered, total in totals],
        notes,
    )


def _comments(study: Study, answers: Answers) -> Findings:
    rows = [
        {"by": rater, "item": str(position), **_commented(study, shown, answer)}
        for rater, page in study.raters.items()
        for position, shown in enumerate(page, 1)
        if (answer := answers[rater].get(shown.item)) and answer.comment
    ]
    order = "" if study.kind == "dimensions" else ", on which the source stood first"
    return Findings("comments", "Comments", rows, [f"An item has its number on that rater's page{order}."])


def _commented(study: Study, shown: Shown, answer: Answer) -> dict[str, str]:
    item = study.items[shown.item]
    sources = [side.source for side in (item.sides[::-1] if shown.swapped else item.sides)]
    row = {"scenario": item.sides[0].episode.scenario.id, **dict(zip(("source", "against"), sources, strict=False))}
    if study.kind != "dimensions":
        winners = {None: "", 0.5: "tie", 1: item.sides[0].source, 0: item.sides[1].source}
        row["answer"] = winners[answer.scores.get(CHOICE)]
    return row | {"comment": answer.comment}
