import subprocess
import sys

SCRIPT = """
import jax
from socialjax.runtime import mappings

program = jax.jit(lambda x: jax.numpy.sin(x).cumsum() * x.sum())
program(jax.numpy.ones(1))
start, mappings._SECONDS = mappings.in_use(), 0
for size in range(2, 22):
    program(jax.numpy.ones(size))
mappings.make_room()
full, mappings._SHARE = mappings.in_use(), 0
mappings.make_room()
assert mappings.in_use() - start < (full - start) / 3 and full - start > 100, (start, full, mappings.in_use())
assert program(jax.numpy.zeros(2)).tolist() == [0, 0]
"""


def test_programs_are_dropped_only_near_the_limit_and_their_mappings_go_with_them():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
