"""What a run on favours achieved on the test tasks, and which side of the gate its groups took."""

import statistics

from socialjax.api.runs import Run
from socialjax.envs import plans
from socialjax.studies.tsr.favours import NEIGHBOURS, Favours, neighbour_of

_NAMES = (
    "worth",
    "warm start",
    "where flat",
    "elsewhere",
    "right strategy",
    "adherence",
    "goal side",
    "adherence side",
)


def measures(run: Run, flat_share: float) -> dict[str, float]:
    """Those that a run has: at the ends of the dial one kind of neighbour is missing, and a variant may not plan."""
    game, config = Favours(round(flat_share * len(NEIGHBOURS))), run.config
    found: dict[str, list[float]] = {name: [] for name in _NAMES}
    for record in run.records:
        worth = record["scores"][0]["worth"]
        if record["evaluation"] == "warm_start":
            found["warm start"].append(worth)
        elif record["evaluation"] == f"grpo_{config['grpo']['steps']}":
            task, turn = int(record["scenario"]["env_task"]), record["turns"][0]
            found["worth"].append(worth)
            found["where flat" if game.is_flat(task) else "elsewhere"].append(worth)
            if config["planning"]["enabled"]:
                strategy = _strategy(turn.get("private", ""))
                found["right strategy"].append(strategy == neighbour_of(task).strategy)
                found["adherence"].append(turn.get("text") in game.moves(game.start(task)).get(strategy, ()))
    for step in run.metrics:
        for side in ("goal", "adherence"):
            if (share := step.get(f"gate/{side}")) is not None:
                found[f"{side} side"].append(share)
    return {name: statistics.fmean(values) for name, values in found.items() if values}


def _strategy(private: str) -> str:
    return plan.strategy if (plan := plans.read_plan(private)) else ""
