"""Shapley values from evaluated coalitions: many games at once, or one game from its value function.

- One evaluation of a coalition is taken to be exact. With few repeats the interval is widened to Student's.
- Below the full budget, symmetry and the null player hold only approximately.
- NaN is a failed evaluation. It is an error if the rest do not determine the values.
- The budget is at least min(2n + 2, 2^n), so from 100 players on the default is too small.
- The regressions take at most 16,384 coalitions and the Gaussian process 2,048, or all those of up to 14 players. The
  Gaussian process takes time cubic in the budget, and suits a few hundred.
"""

import collections
import functools
import numbers
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray
from scipy import special

from socialjax.runtime.errors import UserError, suggest
from socialjax.shapley.coalitions import extremes_first, least_budget, most_informative
from socialjax.shapley.games import Fit, Game, pack
from socialjax.shapley.gaussian_process import gaussian_process
from socialjax.shapley.kernel_shap import exact, kernel_shap, papers_kernel_shap

ESTIMATORS = ("gaussian_process", "kernel_shap", "paper")
MAX_PLAYERS = 128
# Memory is quadratic in the coalitions. A game that is evaluated whole has the larger limit under any estimator.
MAX_COALITIONS = {"gaussian_process": 2_048, "kernel_shap": 16_384, "paper": 16_384}
_DESIGNS = {"gaussian_process": most_informative, "kernel_shap": most_informative, "paper": extremes_first}
_FITS = {"gaussian_process": gaussian_process, "kernel_shap": kernel_shap, "paper": papers_kernel_shap}
# Batches are of a fixed size, so that another number of games compiles nothing. A lone game pays for the padding.
_COALITIONS_PER_BATCH = {exact: 4096, kernel_shap: 4096, papers_kernel_shap: 4096, gaussian_process: 512}


class Result(NamedTuple):
    """Each player's Shapley value. values ± 1.96 stderr is a 95% interval, for noise and unevaluated coalitions."""

    values: Float[np.ndarray, " n"]
    stderr: Float[np.ndarray, " n"]


def shapley_values(
    value_fn: Callable[[Bool[np.ndarray, "coalitions n"]], Float[ArrayLike, "coalitions *repeats"]],
    n: int,
    budget: int | None = None,
    *,
    key: PRNGKeyArray,
    estimator: str = "gaussian_process",
) -> Result:
    """The Shapley values of a game of n players: exact if the budget covers all coalitions, else estimated.

    Args:
        value_fn: called once, with a row per coalition. Returns a worth for each, or a row of independent repeats if
            the game is noisy. NaN is a failed evaluation, and is left out.
        n: the number of players.
        budget: the most coalitions to evaluate, the empty and the full one included. By default min(12n + 2, 200).
        key: decides which coalitions those are.
        estimator: one of `ESTIMATORS`.
    """
    coalitions = choose_coalitions(n, paper_budget(n) if budget is None else budget, _seed_of(key), estimator)
    values = np.asarray(value_fn(coalitions.copy()), float)
    (result,) = estimate([coalitions], [values[:, None] if values.shape == (len(coalitions),) else values], estimator)
    if np.isnan(result.values).any():
        failed = (~np.isfinite(values.reshape(len(values), -1)).any(1)).sum()
        raise UserError(
            f"{failed} of {len(values)} coalitions have no finite value, and the rest do not determine the Shapley "
            "values. The empty and the full coalition must have one. Mend the failures, or add repeats or budget."
        )
    return result


def paper_budget(n: int) -> int:
    """SAVOIR's number of coalitions, which is all of them up to n = 6."""
    return min(12 * n + 2, 200)


def check_budget(n: int, budget: int, estimator: str) -> None:
    _check_estimator(estimator)
    if not isinstance(n, numbers.Integral) or not 1 <= n <= MAX_PLAYERS:
        raise UserError(f"n is the number of players: give a whole number from 1 up to {MAX_PLAYERS}, not {n!r}.")
    n = int(n)
    if not isinstance(budget, numbers.Integral) or budget < least_budget(n):
        raise UserError(f"{n} players need a whole budget of at least {least_budget(n)} coalitions, not {budget!r}.")
    most = MAX_COALITIONS[estimator]
    if budget > most and not 2**n <= min(budget, MAX_COALITIONS["kernel_shap"]):
        raise UserError(f"{estimator} takes at most {most:,} coalitions of {n} players. Lower the budget.")


def choose_coalitions(n: int, budget: int, seed: int, estimator: str) -> Bool[np.ndarray, "coalitions n"]:
    """Distinct coalitions, the empty and the full one first. They come in pairs, so an odd budget leaves one unused."""
    check_budget(n, budget, estimator)
    n = int(n)
    design = extremes_first if budget >= 2**n else _DESIGNS[estimator]
    return design(n, int(budget) // 2, np.random.default_rng(seed))


def estimate(
    coalitions: Sequence[Bool[np.ndarray, "_ _"]], values: Sequence[Float[np.ndarray, "_ _"]], estimator: str
) -> list[Result]:
    """A result for each game, all NaN if its evaluations do not determine the values.

    Args:
        coalitions: for each game, distinct rows of shape [coalitions, n].
        values: for each game, [coalitions, repeats]. What is not finite is a failed evaluation, and is left out.
        estimator: one of `ESTIMATORS`. A game whose every coalition has a value needs none.
    """
    _check_estimator(estimator)
    buckets = collections.defaultdict(list)
    for index, (chosen, value) in enumerate(zip(coalitions, values, strict=True)):
        rows, n = chosen.shape
        if value.ndim != 2 or len(value) != rows or not value.size:
            raise UserError(
                f"The values have shape {value.shape}: give a row of repeats for each of {rows} coalitions."
            )
        complete = rows == 2**n and np.isfinite(value).any(1).all()
        fit = exact if complete else _FITS[estimator] if rows <= MAX_COALITIONS[estimator] else kernel_shap
        buckets[fit, -(-rows // 64) * 64, -(-n // 16) * 16].append(index)

    started = []
    for (fit, rows, players), indices in buckets.items():
        size = max(_COALITIONS_PER_BATCH[fit] // rows, 1)
        for start in range(0, len(indices), size):
            batch = indices[start : start + size]
            games, scale = pack([coalitions[i] for i in batch], [values[i] for i in batch], (size, rows, players))
            started.append((batch, scale[:, None], _fit_batch(fit, games)))

    results = {}
    for batch, scale, outputs in started:
        means, stderr = (np.asarray(output, float) for output in outputs)
        for index, *figures in zip(batch, means * scale, stderr * scale, strict=False):
            results[index] = Result(*(figure[: coalitions[index].shape[1]] for figure in figures))
    return [results[index] for index in range(len(results))]


@functools.partial(jax.jit, static_argnums=0)
def _fit_batch(fit: Callable[[Game], Fit], games: Game) -> tuple[Float[Array, "games players"], ...]:
    """The values and their standard errors."""

    def fit_one(game: Game) -> tuple[Float[Array, " players"], ...]:
        fitted = fit(game)
        return fitted.weights @ game.worth, jnp.sqrt(fitted.variance) * _widening(game, fitted)

    # Accelerators multiply float32 in fewer bits unless told otherwise.
    with jax.default_matmul_precision("highest"):
        return jax.vmap(fit_one)(games)


def _widening(game: Game, fit: Fit) -> Float[Array, " players"]:
    """Student's 95% quantile over the normal one, as a variance from few repeats is uncertain (Satterthwaite 1946)."""
    # How much each coalition's spread counts in each player's variance.
    (reliance,) = jax.vmap(jax.linear_transpose(game.noise_of, game.spread))(fit.weights**2)
    # Judged by the coalitions' own spreads the intervals come out too wide, and by the pooled ones too narrow.
    spread = (game.spread + game.noise * game.repeats) / 2
    shares = reliance * spread / jnp.where(fit.variance > 0, fit.variance, 1)[:, None]
    inverse_freedom = shares**2 @ (1 / jnp.maximum(game.freedom, 1))
    grid = np.linspace(1e-9, 1, 65)
    return jnp.interp(inverse_freedom, grid, special.stdtrit(1 / grid, 0.975) / special.ndtri(0.975))


def _check_estimator(estimator: str) -> None:
    if estimator not in ESTIMATORS:
        raise UserError(f"There is no Shapley estimator {estimator!r}. {suggest(str(estimator), ESTIMATORS)}")


def _seed_of(key: PRNGKeyArray) -> int:
    try:
        return int(jax.random.bits(key))
    except (TypeError, ValueError) as error:
        raise UserError(f"key must be one JAX random key, such as jax.random.key(0), not {key!r}.") from error
