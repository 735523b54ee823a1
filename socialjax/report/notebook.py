"""The report in Jupyter and Colab.

A new process makes it. Installing socialjax from a cell may upgrade a package that the kernel has loaded already, as it
does Colab's NumPy, and such a kernel can import neither that package's other parts nor what is built on it.
"""

import dataclasses
import json
import os
import subprocess
import sys

from socialjax.runtime.errors import MAY_PASS, MISTAKE, Unreachable, UserError


@dataclasses.dataclass(frozen=True, repr=False)
class _Shown:
    html: str
    text: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.text


def show(*folders: str | os.PathLike[str]) -> _Shown:
    """The report on a run, a sweep or several folders, of which the first is the reference. It writes nothing.

    As the last line of a cell it displays tables, curves and examples. Printed, it gives the tables.
    """
    paths = [os.fspath(folder) for folder in folders]
    command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()", *paths]
    # The child finds the same packages. A kernel's plotting backend needs that kernel.
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "MPLBACKEND": "agg"}
    done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True)
    said = done.stderr.decode(errors="replace")
    if done.returncode not in (0, MISTAKE, MAY_PASS):
        raise ChildProcessError(f"The report failed with status {done.returncode}:\n{said}")
    sys.stderr.write(said)
    answer = json.loads(done.stdout.splitlines()[-1])
    if done.returncode:
        raise (Unreachable if done.returncode == MAY_PASS else UserError)(answer)
    return _Shown(**answer)


def in_this_process(*folders: str | os.PathLike[str]) -> _Shown:
    from socialjax.report import benchmark_tables, formats
    from socialjax.report.benchmarks import main_table
    from socialjax.report.comparison import compare
    from socialjax.report.page import render
    from socialjax.runtime.paths import as_path
    from socialjax.runtime.table_folder import is_table

    paths = [as_path(os.fspath(folder)) for folder in folders]
    if any(map(is_table, paths)):
        table = main_table(paths)
        return _Shown(benchmark_tables.render(table, standalone=False), benchmark_tables.written(table, "terminal"))
    comparison = compare(paths)
    return _Shown(render(comparison, "report.html"), formats.written(comparison, "terminal"))


def _serve() -> None:
    try:
        print(json.dumps(dataclasses.asdict(in_this_process(*sys.argv[1:]))))
    except UserError as error:
        print(json.dumps(str(error)))
        sys.exit(MAY_PASS if isinstance(error, Unreachable) else MISTAKE)
