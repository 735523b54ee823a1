"""A run's results: the scores of its stages, and whether the trained model is any better than the untrained one."""

from collections.abc import Mapping
from typing import Any

from socialjax.evaluation import intervals, scoring, tables
from socialjax.evaluation.scoring import Record

LIKELIHOOD = "base_likelihood"  # the untrained model's other score, which needs no format

_STARTS = {"base": "the untrained model", LIKELIHOOD: "the untrained model's likelihoods"}


def summarise(data: str, records: Mapping[str, list[Record]]) -> dict[str, Any]:
    """`records` are by stage, in the order of the run."""
    scores = {name: scoring.summarise(stage) for name, stage in records.items()}
    results: dict[str, Any] = {"data": data, "protocol": scores["base"]["protocol"]}
    results["scores"] = {name: score for name, score in scores.items() if name != LIKELIHOOD}
    if LIKELIHOOD in scores:
        results[LIKELIHOOD] = scores[LIKELIHOOD]["accuracy"]
    if "grpo" in records:
        results["grpo_gain"] = scoring.paired_gain(records[_before_grpo(records)], records["grpo"])
    if (last := list(records)[-1]) not in _STARTS:
        start = max((name for name in _STARTS if name in scores), key=lambda name: scores[name]["accuracy"]["mean"])
        gain = scoring.paired_gain(records[start], records[last])
        verdicts = {"below_start": gain["mean"] < 0, "below_chance": scores[last]["below_chance"]}
        results["end"] = {"against": start, "gain": gain, **verdicts}
    return results


def print_summary(results: Mapping[str, Any]) -> None:
    if held_out := results.get("heads"):
        rows = [[kind, str(rate["count"]), intervals.percent(rate)] for kind, rate in held_out.items()]
        tables.print_table("Reward heads on held-out pairs", ["", "pairs", "better one preferred, in percent"], rows)
    tables.print_scores(f"Held-out {results['data']}", results["scores"])
    if LIKELIHOOD in results:
        print(f"The untrained model, by the likelihood of the options: {intervals.percent(results[LIKELIHOOD])}")
    if gain := results.get("grpo_gain"):
        print(f"GRPO against {_before_grpo(results['scores'])}, paired: {intervals.percent(gain, '+')} points")
    if end := results.get("end"):
        start = _STARTS[end["against"]]
        print(f"The trained model against {start}, paired: {intervals.percent(end['gain'], '+')} points")
        if end["below_start"]:
            print("This run ends below the model that it began with.")
        if end["below_chance"]:
            print("This run ends below chance.")


def _before_grpo(stages: Mapping[str, object]) -> str:
    return "warm_start" if "warm_start" in stages else "base"
