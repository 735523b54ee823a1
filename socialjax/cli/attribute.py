"""Credit each utterance of your own episodes with its share of the outcome. The same command resumes."""

import argparse
import math

from socialjax.runtime.errors import UserError
from socialjax.runtime.text import printable

_SHOWN = 20  # sides of dialogues in the terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help="savoir:PRESET or FILE.py:PRESET")
    parser.add_argument("--episodes", required=True, help="a file of episodes, or a source such as casino:validation")
    parser.add_argument("--workdir", required=True, help="where the rollouts and credits.jsonl go")
    parser.add_argument("--limit", type=int, help="a fixed sample of this many episodes")
    parser.epilog = "Any field can be set with --config.FIELD=VALUE. The agent's futures are played by model.name."


def run(args: argparse.Namespace) -> None:
    from socialjax.cli.config import load_config
    from socialjax.evaluation.tables import print_table
    from socialjax.methods.savoir.attribute import attribute
    from socialjax.report.examples import save_credited
    from socialjax.report.page import write_report
    from socialjax.runtime.files import write_json
    from socialjax.runtime.paths import as_path
    from socialjax.runtime.server_log import require_scores, servers_used

    config = load_config(args.config, args.overrides)
    if config.method != "savoir":
        raise UserError(f"Credit is SAVOIR's, and {args.config} is a config of {config.method}. Try savoir:cpu.")
    attributions = attribute(config, args.episodes, args.workdir, args.limit)
    folder = as_path(args.workdir)
    save_credited([side.episode for side in attributions], folder)
    # These may change within a folder, so its config lacks them, and a report must name where they differ.
    settings = {"judge": {"model": config.judge.model}, "utility": config.reward.weights.to_dict()}
    settings["credit"] = {
        name: config.credit[name] for name in ("method", "estimator", "budget", "rollouts", "rescale")
    }
    served = {"servers": servers} if (servers := servers_used(folder)) else {}
    write_json(folder / "results.json", {"data": args.episodes, "settings": settings, **served})
    require_scores(sum(len(side.credited()) for side in attributions), folder)
    for side in attributions[:_SHOWN]:
        rows = [
            [str(row["turn"]), _shown("{:+.2f}", row["value"]), _shown("± {:.2f}", 1.96 * row["stderr"])]
            + [_shown("{:.1f}", row["credit"]), _shown("± {:.1f}", 1.96 * error), printable(row["text"])]
            for row, error in zip(side.to_json()["utterances"], side.credit_stderr, strict=True)
        ]
        title = printable(f"{side.episode.id}: {side.episode.scenario.characters[side.seat].name}")
        print_table(title, ["turn", "value", "95% margin", "credit", "95% margin", "utterance"], rows)
    print(f"The credits of {len(attributions)} sides are in {args.workdir.rstrip('/')}/credits.jsonl")
    write_report(folder)


def _shown(form: str, number: float) -> str:
    return "none" if math.isnan(number) else form.format(number)
