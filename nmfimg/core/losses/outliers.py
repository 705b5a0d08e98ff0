"""Which entries are outliers: a moving foreground, or single spikes such as hot pixels.

A low-rank fit grows from rank 1, and never sees the entries that are far from it. A spare component
so comes too late to learn a foreground. But a photograph's own detail is also far from a fit of low
rank, and would be lost in the same way. So the wide set of outliers stands only if they look like a
foreground, and otherwise only isolated spikes are left out.
"""

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.linalg import energy, orthonormal

SIGMAS_PER_MEDIAN = 1.4826
_NEIGHBOURS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]


class _LowRankFit:
    """One step of subspace iteration each time that it is shown a matrix."""

    def __init__(self, M: Array, known: Array | None, rng: np.random.Generator) -> None:
        self.M, self._known, self._rng = M, known, rng
        self._sample = rng.integers(M.size, size=min(4 * M.size, tuning.NOISE_SAMPLE))
        if known is not None:
            self._sample = rng.choice(np.flatnonzero(known), len(self._sample))
        self._least_sigma = tuning.LEAST_SIGMA * float(np.quantile(abs(self.sampled(M)), 0.9))
        self.product = np.repeat(_row_medians(M, known), M.shape[1], axis=1)
        self.factors = self.product[:, :1].copy(), np.ones((M.shape[1], 1), M.dtype)

    def sampled(self, values: Array) -> Array:
        return np.asarray(values.take(self._sample))

    def residual(self) -> tuple[Array, float]:
        """It is 0 where M is missing. With it comes σ, from its median size."""
        residual: Array = self.M - self.product
        if self._known is not None:
            residual *= self._known
        sigma = SIGMAS_PER_MEDIAN * float(np.median(abs(self.sampled(residual))))
        return residual, max(sigma, self._least_sigma)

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
) -> tuple[Array, Array]:
    """True for each outlier, and a low-rank matrix to stand in for them."""
    fit = _LowRankFit(np.ascontiguousarray(M), known, rng)
    for _ in range(tuning.HUBER_STEPS):
        residual, sigma = fit.residual()
        fit.step(residual.clip(-tuning.HUBER * sigma, tuning.HUBER * sigma), 1)
    if only_spikes:
        return _spikes_in_sight(fit, rank)[0], fit.product
    is_complete = _grow_blind(fit, rank)
    residual, sigma = fit.residual()
    far, background = abs(residual) > tuning.OUTLIER_SIGMAS * sigma, fit.product.copy()
    is_stack = only_spikes is not None or max(M.shape) > tuning.WIDEST_PICTURE * min(M.shape)
    has_background = is_stack or _is_background(fit, residual, sigma)

    spikes, left_over, seeing_sigma = _spikes_in_sight(fit, rank)
    clumps = far & ~spikes
    unexplained = energy(left_over[clumps]) - np.count_nonzero(clumps) * seeing_sigma**2
    # A fit that sees a foreground cannot follow it, or spoils the background in trying.
    share = tuning.UNEXPLAINED_BY_SPARES if is_complete else tuning.UNEXPLAINED_FOREGROUND
    is_spoilt = is_complete and seeing_sigma > tuning.LEVEL_SIGMA * sigma
    is_foreground = is_spoilt or unexplained > share * energy(residual[clumps])
    return (far, background) if has_background and is_foreground else (spikes, fit.product)


def _grow_blind(fit: _LowRankFit, rank: int) -> bool:
    """Double the rank with no sight of what is far. True if a lower one did as well: it is kept.

    A background is complete at a low rank, while a photograph gains from every component.
    """
    stages = []
    for each in *(1 << power for power in range((rank - 1).bit_length())), rank:
        for _ in range(tuning.STEPS_PER_RANK):
            residual, sigma = fit.residual()
            residual *= abs(residual) <= tuning.OUTLIER_SIGMAS * sigma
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
    spikes = _spikes(residual, max(sigma, float(fit.sampled(fit.product).std())))
    for _ in range(tuning.SPIKE_STEPS):
        fit.step(residual * ~spikes, rank)
        residual, sigma = fit.residual()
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
    return spikes


def _row_medians(M: Array, known: Array | None) -> Array:
    """Of some columns, as a column."""
    some = slice(None, None, M.shape[1] // tuning.MEDIAN_COLUMNS + 1)
    values = M[:, some] if known is None else np.where(known[:, some], M[:, some], np.nan)
    counts = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    medians: Array = np.take_along_axis(np.sort(values), (counts - 1) // 2, axis=1)
    return np.nan_to_num(medians, copy=False)
