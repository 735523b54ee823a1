"""Judges that score text by a rubric: a model in JAX, or an OpenAI-compatible server."""

from socialjax.judges.rubric import Case, Dimension, Judge, Rubric
from socialjax.judges.server import ServerJudge

__all__ = ["Case", "Dimension", "Judge", "Rubric", "ServerJudge"]
