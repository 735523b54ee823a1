"""Running all stages of a method."""

import os

from ml_collections import ConfigDict, FieldReference

from socialjax.api.configs import resolve, stages_of
from socialjax.api.process import set_up_for_script
from socialjax.api.runs import Run
from socialjax.report.page import write_report
from socialjax.runtime import functions, stopping
from socialjax.runtime.errors import UserError
from socialjax.stages import Job
from socialjax.stages.running import run_stages


def train(config: ConfigDict, workdir: str | os.PathLike[str]) -> Run:
    """Runs the stages that `workdir` still lacks, as `socialjax train` does. `config` is left as it is."""
    if not isinstance(config, ConfigDict):
        raise UserError("train takes a config, such as socialjax.configs.social_r1.get_config('tiny').")
    set_up_for_script()
    config = resolve(_copy(config), workdir)
    with stopping.listening(), functions.in_use(str(config.to_dict())):
        run = run_method(config, os.fspath(workdir))
        stopping.stop_if_asked()  # or a script would go on to its next run
        return run


def run_method(config: ConfigDict, workdir: str) -> Run:
    """`config` is resolved."""
    job = Job(config, workdir)
    run_stages(job, stages_of(job))
    write_report(workdir)
    return Run(workdir)


def _copy(config: ConfigDict) -> ConfigDict:
    """Of its sections, and not of the records and functions in them."""
    copied = ConfigDict(type_safe=False)
    for name, value in config.items():
        copied[name] = _copy(value) if isinstance(value, ConfigDict) else FieldReference(value, object)
    return copied
