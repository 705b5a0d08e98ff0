"""Which entries are outliers: a moving foreground, or single spikes such as hot pixels.

A low-rank fit grows from rank 1, and never sees the entries that are far from it. A spare component
so comes too late to learn a foreground. But a photograph's own detail is also far from a fit of low
rank, and would be lost in the same way. So the wide set of outliers stands only if they look like a
foreground, and otherwise only isolated spikes are left out.
"""

from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.linalg import energy, orthonormal

SIGMAS_PER_MEDIAN = 1.4826
_NEIGHBOURS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]


class Outliers(NamedTuple):
    where: Array
    stand_in: Array
    """A matrix of low rank that does not depend on them."""
    is_foreground: bool = False


class _LowRankFit:
    """One step of subspace iteration each time that it is shown a matrix."""

    def __init__(self, M: Array, known: Array | None, rng: np.random.Generator) -> None:
        self.M, self._known, self._rng = M, known, rng
        self._sample = rng.integers(M.size, size=min(4 * M.size, tuning.NOISE_SAMPLE))
        if known is not None:
            self._sample = rng.choice(np.flatnonzero(known), len(self._sample))
        self._brightness = float(np.quantile(abs(self.sampled(M)), 0.9))
        self.product = np.empty_like(M)
        self.become(_by_medians(M, known))

    def sampled(self, values: Array) -> Array:
        return np.asarray(values.take(self._sample))

    def residual(self, least_sigma: float = tuning.LEAST_BLIND_SIGMA) -> tuple[Array, float]:
        """It is 0 where M is missing. With it comes σ, from its median size."""
        residual: Array = self.M - self.product
        if self._known is not None:
            residual *= self._known
        sigma = SIGMAS_PER_MEDIAN * float(np.median(abs(self.sampled(residual))))
        return residual, max(sigma, least_sigma * self._brightness)

    def step(self, residual: Array, rank: int) -> None:
        """Fit the product plus this much of the residual."""
        basis = self.factors[1]
        if (more := rank - basis.shape[1]) > 0:
            probes = self._rng.standard_normal((len(residual), more), residual.dtype)
            basis = np.hstack([basis, residual.T @ probes])
        residual += self.product
        left = orthonormal(residual @ orthonormal(basis))
        self.become((left, residual.T @ left))

    def become(self, factors: tuple[Array, Array]) -> None:
        self.factors = factors
        np.matmul(factors[0], factors[1].T, out=self.product)


def find(
    M: Array, known: Array | None, rank: int, rng: np.random.Generator, *, only_spikes: bool | None
) -> Outliers:
    fit = _LowRankFit(np.ascontiguousarray(M), known, rng)
    sigma = np.inf
    for _ in range(tuning.HUBER_STEPS):
        before, (residual, sigma) = sigma, fit.residual()
        if sigma > tuning.HUBER_GAIN * before:
            break
        fit.step(residual.clip(-tuning.HUBER * sigma, tuning.HUBER * sigma), 1)
    if only_spikes:
        return Outliers(_spikes_in_sight(fit, rank)[0], fit.product)
    is_complete = _grow_blind(fit, rank)
    residual, sigma = fit.residual()
    far, background = _far(residual, sigma), fit.product.copy()
    is_stack = only_spikes is not None or max(M.shape) > tuning.WIDEST_PICTURE * min(M.shape)
    has_background = is_stack or _is_background(fit, residual, sigma)

    spikes, left_over, seeing_sigma = _spikes_in_sight(fit, rank)
    clumps = far & ~spikes
    unexplained = energy(left_over[clumps]) - np.count_nonzero(clumps) * seeing_sigma**2
    # A fit that sees a foreground cannot follow it, or spoils the background in trying.
    share = tuning.UNEXPLAINED_BY_SPARES if is_complete else tuning.UNEXPLAINED_FOREGROUND
    is_spoilt = is_complete and seeing_sigma > tuning.LEVEL_SIGMA * sigma
    is_foreground = is_spoilt or unexplained > share * energy(residual[clumps])
    if has_background and is_foreground:
        return Outliers(far, background, is_foreground=True)
    return Outliers(spikes, fit.product)


def _grow_blind(fit: _LowRankFit, rank: int) -> bool:
    """Double the rank with no sight of what is far. True if a lower one did as well: it is kept.

    A background is complete at a low rank, while a photograph gains from every component.
    """
    stages = []
    for each in *(1 << power for power in range((rank - 1).bit_length())), rank:
        for _ in range(tuning.STEPS_PER_RANK):
            residual, sigma = fit.residual()
            residual *= ~_far(residual, sigma)
            fit.step(residual, each)
        stages.append((sigma, fit.factors))
    for early_sigma, factors in stages[:-1][: tuning.BACKGROUND_DOUBLINGS]:
        if early_sigma <= tuning.LEVEL_SIGMA * sigma:
            fit.become(factors)
            return True
    return False


def _spikes_in_sight(fit: _LowRankFit, rank: int) -> tuple[Array, Array, float]:
    """Those of a fit that sees all else; its residual, and its σ."""
    residual, sigma = fit.residual()
    # At first the fit is poor, so a spike must stand out from the signal itself.
    start, floor = fit.factors, max(sigma, float(fit.sampled(fit.product).std()))
    outcome = _refined(fit, rank, residual, spikes := _spikes(residual, floor))
    if np.count_nonzero(spikes) > tuning.MANY_SPIKES * spikes.size:
        # So many may be a source that flashes. It is then explained by a fit that does see them.
        wary = fit.factors
        fit.become(start)
        usual = float(np.quantile(abs(fit.sampled(residual)), 1 - tuning.MANY_SPIKES))
        other = _refined(fit, rank, residual, _spikes(residual, max(floor, usual)))
        if other[2] <= tuning.LEVEL_SIGMA * outcome[2] and other[0].sum() < outcome[0].sum():
            return other
        fit.become(wary)
    return outcome


def _refined(
    fit: _LowRankFit, rank: int, residual: Array, spikes: Array
) -> tuple[Array, Array, float]:
    for _ in range(tuning.SPIKE_STEPS):
        fit.step(residual * ~spikes, rank)
        residual, sigma = fit.residual(tuning.LEAST_SIGMA)
        spikes = _spikes(residual, sigma)
    return spikes, residual, sigma


def _is_background(fit: _LowRankFit, residual: Array, sigma: float) -> bool:
    """Whether the fit leaves noise: much the same in each frame, and Gaussian or slight."""
    sizes = abs(fit.sampled(residual)) / (sigma or 1.0)
    shoulder = (sizes > tuning.SHOULDER_SIGMAS) & (sizes <= tuning.OUTLIER_SIGMAS)
    medians = (_row_medians(abs(lines), None) for lines in (residual, residual.T))
    spreads = (np.quantile(each, [0.1, 0.9]) for each in medians)
    is_even = any(high <= tuning.EVEN_NOISE * max(low, sigma / 2) for low, high in spreads)
    is_slight = sigma < tuning.SHARP_BACKGROUND * fit.sampled(fit.product).std()
    return bool(is_even and (is_slight or shoulder.mean() < tuning.CLEAN_SHOULDER))


def _spikes(residual: Array, sigma: float) -> Array:
    """Entries that stand far above the noise, and above the median of their eight neighbours."""
    sizes = np.pad(abs(residual), 1, "reflect")
    spikes: Array = sizes[1:-1, 1:-1] > tuning.SPIKE_SIGMAS * sigma
    rows, columns = np.nonzero(spikes)
    around = np.stack([sizes[rows + 1 + i, columns + 1 + j] for i, j in _NEIGHBOURS], axis=1)
    around.sort(axis=1)
    stands_out = sizes[rows + 1, columns + 1, None] > tuning.SPIKE_CONTRAST * around
    # Where spikes are common, many of a spike's neighbours may be spikes too.
    are_common = np.count_nonzero(stands_out[:, 4]) > tuning.COMMON_SPIKES * spikes.size
    spikes[rows, columns] = stands_out[:, 0 if are_common else 4]
    # What flashes again and again at one pixel is a source.
    counts = np.count_nonzero(spikes, axis=1)
    spikes[
        counts > tuning.RECURRING * (counts.mean() + 1) + tuning.RECURRING_SHARE * len(spikes.T)
    ] = False
    return spikes


def _by_medians(M: Array, known: Array | None) -> tuple[Array, Array]:
    """A fit of rank 1, in which each factor in turn is the median of M over the other."""

    def ratios(M: Array, known: Array | None, other: Array) -> Array:
        lit = np.flatnonzero(other > max(other.mean() / 2, 0))
        some = lit[:: len(lit) // tuning.MEDIAN_COLUMNS + 1]
        if not len(some):
            return np.ones((len(M), 1), M.dtype)
        return _row_medians(M[:, some] / other[some].T, None if known is None else known[:, some])

    w = _row_medians(M, known)
    for _ in range(2):
        h = ratios(M.T, None if known is None else known.T, w)
        w = ratios(M, known, h) if h.any() else w
    return w, h if h.any() else h + 1


def _far(residual: Array, sigma: float) -> Array:
    """A line that is mostly far has been misfitted, so it is judged by a σ of its own."""
    sizes = abs(residual)
    far: Array = sizes > tuning.OUTLIER_SIGMAS * sigma
    for lines, own in (far, sizes), (far.T, sizes.T):
        if len(lost := np.flatnonzero(lines.mean(axis=1) > tuning.LOST_LINE)):
            limits = tuning.OUTLIER_SIGMAS * SIGMAS_PER_MEDIAN * _row_medians(own[lost], None)
            lines[lost] = own[lost] > limits
    return far


def _row_medians(M: Array, known: Array | None) -> Array:
    """Of some columns, as a column."""
    some = slice(None, None, M.shape[1] // tuning.MEDIAN_COLUMNS + 1)
    values = M[:, some] if known is None else np.where(known[:, some], M[:, some], np.nan)
    counts = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    medians: Array = np.take_along_axis(np.sort(values), (counts - 1) // 2, axis=1)
    return np.nan_to_num(medians, copy=False)
