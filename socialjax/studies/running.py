"""Training and measuring a study's runs. They share one process, since starting one takes as long as a run."""

import functools
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict

from socialjax.api.configs import resolve
from socialjax.api.runs import Run
from socialjax.api.training import train
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.paths import AnyPath, children, modified
from socialjax.runtime.run_folder import locked
from socialjax.runtime.sweep_folder import Sweep
from socialjax.stages.opening import stored
from socialjax.stages.sharing import departures
from socialjax.studies.study import Study

log = logging.getLogger(__name__)

Measured = dict[tuple[float, str, int], Mapping[str, float | None]]  # by point, variant and seed

_POINT = "point-"
_MEASURES = "measures.json"


def run_study(name: str, study: Study, folder: AnyPath, override: Callable[[ConfigDict], None]) -> Measured:
    """Each point is a sweep's folder. Seed follows seed, so an unfinished study has whole seeds."""
    sweeps = {
        point: Sweep(folder / f"{_POINT}{point:g}", name, study.variants, list(study.seeds)) for point in study.points
    }
    if any(children(folder)) and not any(path.name.startswith((_POINT, ".lock")) for path in children(folder)):
        raise UserError(f"{folder} holds something other than a study. Choose an empty --workdir.")
    configs = {
        (point, variant, seed): resolve(
            study.config(point),
            override=functools.partial(_set, override, {**fields, "seed": seed, "reuse": str(sweep.folder)}),
        )
        for seed in study.seeds
        for point, sweep in sweeps.items()
        for variant, fields in study.variants.items()
    }
    measured: Measured = {}
    with locked(folder):
        for sweep in sweeps.values():
            sweep.joined().save()
        for (point, variant, seed), config in configs.items():
            run, started = sweeps[point].run(variant, seed), time.monotonic()
            if not _is_measured(run, config):
                train(config, str(run))
                values = study.measures(Run(str(run)), point)
                write_json(run / _MEASURES, {measure: float(value) for measure, value in values.items()})
                log.info("[%s at %g, seed %d] finished in %.0f s", variant, point, seed, time.monotonic() - started)
            measured[point, variant, seed] = read_json(run / _MEASURES)
    return measured


def _set(override: Callable[[ConfigDict], None], fields: Mapping[str, Any], config: ConfigDict) -> None:
    override(config)
    config.update_from_flattened_dict(dict(fields))


def _is_measured(run: AnyPath, config: ConfigDict) -> bool:
    """Every start writes the config anew, so older measures are those of a run that has since been given more steps."""
    is_current = (run / _MEASURES).exists() and modified(run / _MEASURES) >= modified(run / "config.json")
    return is_current and not departures(run, stored(config.to_dict()), ["reuse"])
