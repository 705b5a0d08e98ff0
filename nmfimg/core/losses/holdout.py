"""How strongly to regularise a completion, judged by entries that a pilot fit does not see.

Two penalties guard against two ways to overfit.

- With few samples, components fit the known entries and swing between them. A ridge on both factors
  calms them. It is lowered step by step, for as long as scattered held-out entries are predicted
  no worse.
- A component may live wholly inside a large hole, where no sample checks it. So if the holes are
  clumped, a copy of their pattern is held out too. The worse that is predicted, the more the holes
  are anchored to a guess of rank 1.
"""

import math
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import entries, pairs, tuning
from nmfimg.core.adm import Adm
from nmfimg.core.entries import Entries
from nmfimg.core.losses import Starter
from nmfimg.core.losses.scaling import scaled
from nmfimg.core.losses.weighted import Weighted
from nmfimg.core.result import Pair


class Choice(NamedTuple):
    ridge: float
    held_out_error: float
    pair: Pair
    """The pilot's, in the data's units."""
    anchor: float = 0.0
    doubt: float = 0.0
    """How far the guess is moved towards the mean."""


class _Sample:
    """Held-out entries, and the error of a prediction there."""

    def __init__(self, M: Array, weights: Array | None, where: Entries) -> None:
        self.where, self._values = where, M[where].astype(np.float64)
        self._weights = np.ones(len(self._values))
        if weights is not None:
            self._weights = np.broadcast_to(weights, M.shape)[where] / weights.max()
        self._energy = float(self._weights @ self._values**2) or 1.0

    def error(self, predicted: Array) -> float:
        return math.sqrt(self._weights @ (predicted - self._values) ** 2 / self._energy)

    def error_of(self, pair: Pair) -> float:
        return self.error(entries.of_product(*pair, self.where))


def choose(M: Array, weights: Array | None, known: Array, starter: Starter) -> Choice | None:
    """None if there are too few entries to spare any."""
    training, clumps = known.copy(), _like_the_holes(known, starter.rng)
    if clumps:
        training[clumps] = False
    where = scattered(training, starter.rng, tuning.MOST_HELD_OUT)
    if len(where[0]) < tuning.FEWEST_HELD_OUT:
        return None
    training[where] = False
    sample, pilot = _Sample(M, weights, where), scaled(M, weights, training)
    assert pilot.guess is not None
    loss = Weighted(pilot)
    start = pilot.warm_start(starter)

    def guesses(sample: _Sample, guess: Array = pilot.guess) -> Array:
        rows, columns = sample.where
        return np.asarray(guess[rows, columns] / (pilot.down[rows] * pilot.across[columns])[:, 0])

    unknowns = starter.rank * sum(M.shape) / np.count_nonzero(training)
    is_well_sampled = unknowns < tuning.WELL_SAMPLED
    window = tuning.PILOT_WINDOW + int(tuning.PILOT_WINDOW_PER_UNKNOWN * min(unknowns, 1) ** 2)
    ridges = [share * sample.error(guesses(sample)) for share in tuning.RIDGES]
    fit = _path(loss, start, [0.0], sample, starter, window) if is_well_sampled else None
    if fit is None or fit.held_out_error > tuning.OVERFIT * fit.training_error:
        fit = _path(loss, start, ridges, sample, starter, window)
    if not clumps:
        return Choice(fit.ridge, fit.held_out_error, fit.pair)
    sample = _Sample(M, weights, clumps)
    error, guess_error = sample.error_of(fit.pair), sample.error(guesses(sample))
    # On a picture, the guess is often no better than the mean, and is then only half believed.
    mean = np.mean(M, where=known, dtype=float)
    doubt = min(guess_error / (sample.error(np.full(len(clumps[0]), mean)) or 1.0), 1) ** 2
    # What noise explains is no fault of the prediction.
    excess, room = (max(each**2 - fit.training_error**2, 0) for each in (error, guess_error))
    anchor = tuning.STRONGEST_ANCHOR * min(excess / (room or excess or 1.0), 1) ** 2
    return Choice(fit.ridge, error, fit.pair, anchor, tuning.MOST_DOUBT * doubt)


class _Fit(NamedTuple):
    ridge: float
    held_out_error: float
    training_error: float
    pair: Pair


def _path(
    loss: Weighted, start: Pair, ridges: list[float], sample: _Sample, starter: Starter, window: int
) -> _Fit:
    """The fit with the lowest ridge that predicts about as well as the best."""
    solver, fits = Adm(*start), list[_Fit]()
    for ridge in ridges:
        loss.set_ridge(ridge)
        errors: list[float] = []
        while not _has_settled(errors, window):
            iterate = solver.step(loss)
            errors.append(sample.error_of(pair := loss.in_data_units(iterate.W, iterate.Ht)))
            if starter.is_out_of_time():
                break
        if fits and errors[-1] > tuning.AS_GOOD * min(fit.held_out_error for fit in fits):
            break
        fits.append(_Fit(ridge, errors[-1], loss.true_error(iterate), pairs.balanced(*pair)))
    return fits[-1]


def _has_settled(errors: list[float], window: int) -> bool:
    is_level = len(errors) >= window and errors[-1] >= tuning.PILOT_GAIN * errors[-window]
    return is_level or len(errors) == tuning.PILOT_STEPS


def scattered(known: Array, rng: np.random.Generator, most: int) -> Entries:
    """A share of the known entries, at random, and in the order of the rows."""
    count = np.count_nonzero(known)
    draws = int(known.size * min(tuning.HELD_OUT_SHARE, most / count))
    gaps = rng.geometric(max(draws, 1) / known.size, draws)
    places = gaps.cumsum() - 1
    rows, columns = np.divmod(places[places < known.size], known.shape[1])
    is_known = known[rows, columns]
    return rows[is_known], columns[is_known]


def _like_the_holes(known: Array, rng: np.random.Generator) -> Entries | None:
    """Known entries in the pattern of the holes, moved elsewhere; None if those are scattered."""
    holes = ~known & known.any(axis=1, keepdims=True) & known.any(axis=0)
    share = np.count_nonzero(holes) / holes.size
    pairs_of_holes = (holes[1:] & holes[:-1], holes[:, 1:] & holes[:, :-1])
    together = max(np.count_nonzero(both) / (both.size or 1) for both in pairs_of_holes)
    if together - share**2 <= tuning.CLUMPED * share * (1 - share):
        return None
    held, wanted = np.zeros_like(known), tuning.HELD_OUT_SHARE * np.count_nonzero(known)
    for _ in range(tuning.MOST_HOLE_COPIES):
        shifts = [int(side * rng.uniform(0.2, 0.8)) for side in known.shape]
        held |= np.roll(holes, shifts, (0, 1)) & known
        if np.count_nonzero(held) > wanted:
            break
    for axis in 0, 1:  # No line may lose nearly all that is known of it.
        held &= held.sum(axis, keepdims=True) < 0.75 * known.sum(axis, keepdims=True)
    rows, columns = np.nonzero(held)
    return (rows, columns) if len(rows) >= tuning.FEWEST_HELD_OUT else None
