"""`nmfimg.NMF`: the solver in scikit-learn's conventions, where a sample is a row."""

import warnings
from typing import Any, Self

import numpy as np

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.core import validate
from nmfimg.core.api import factorize, project

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils.validation import (
        check_array,
        check_is_fitted,
        check_random_state,
        validate_data,
    )
except ImportError as error:
    raise ImportError("nmfimg.NMF needs the extra 'sklearn': pip install scikit-learn") from error

_AS_GOOD_AS_EXACT = 1e-5
_LOSSES = {
    "frobenius": "squared",
    2: "squared",
    "kullback-leibler": "poisson",
    1: "poisson",
    "robust": "robust",
}


class NMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Nonnegative matrix factorization, X ≈ transform(X) @ components_. NaN in X is missing.

    Args:
        n_components: The rank. None keeps as many as X has room for. "auto" chooses by held-out
            entries, unless the start is your own.
        init: None or "nndsvd", another of `factorize`'s starts, or "custom" for the W and H that
            are given to `fit`.
        beta_loss: "frobenius" or 2, "kullback-leibler" or 1, or "robust".
        max_iter: The most iterations to run.
        tol_db: `factorize`'s `tol`, which is in dB.
        random_state: None, a number or a `RandomState`.

    Attributes:
        components_: The parts, as rows of unit length, the largest first.
        n_components_, n_iter_: The rank, and the iterations that were run.
        reconstruction_err_: The root of twice the loss: for "frobenius", ‖X − WH‖.

    Example:
        >>> import numpy as np
        >>> import nmfimg
        >>> nmfimg.NMF(3).fit_transform(np.random.default_rng(0).random((20, 8))).shape
        (20, 3)
    """

    def __init__(
        self,
        n_components: int | str | None = None,
        *,
        init: str | None = None,
        beta_loss: str | float = "frobenius",
        max_iter: int = defaults.MAX_ITER,
        tol_db: float = defaults.TOL,
        random_state: Any = None,
    ) -> None:
        self.n_components, self.init, self.beta_loss = n_components, init, beta_loss
        self.max_iter, self.tol_db, self.random_state = max_iter, tol_db, random_state

    def fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None, weights: Any = None) -> Self:
        """Learn the components. `weights` are inverse variances, of X's shape."""
        X, loss = self._checked(X, reset=True), self._loss()
        rank: Any = self.n_components
        init: Any = self.init or defaults.INIT
        if init == "custom":
            init = check_array(H, input_name="H").T, check_array(W, input_name="W").T
            rank = len(init[1]) if rank in (None, "auto") else rank
        elif W is not None or H is not None:
            raise ValueError("W and H are used only with init='custom'")
        if rank != "auto":
            rank = X.shape[1] if rank is None else validate.count("n_components", rank, lowest=1)
        result = factorize(
            X.T,
            rank if rank == "auto" else min(rank, *X.shape),
            init,
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            max_iter=self.max_iter,
            tol=self.tol_db,
            loss=loss,
            weights=None if weights is None else np.transpose(weights),
        )
        is_done = result.stop_reason == "converged" or result.relative_error < _AS_GOOD_AS_EXACT
        if result.failed or (self.tol_db and not is_done):
            warnings.warn(f"the fit has not converged: {result!r}", ConvergenceWarning, 2)

        self.n_components_ = result.rank if rank == "auto" else rank
        # Components beyond the shorter side of X have nothing left to explain.
        spare = (0, self.n_components_ - result.rank), (0, 0)
        self.components_ = np.pad(result.W.T, spare).astype(X.dtype)
        self.n_iter_ = max(result.iterations, 1)
        if result.objective is None:
            values = X.data if validate.is_sparse(X) else X
            energy = np.nansum(np.square(values), dtype=float)
            self.reconstruction_err_ = result.relative_error * float(energy) ** 0.5
        else:
            self.reconstruction_err_ = (result.objective * (2 if loss == "poisson" else 1)) ** 0.5
        return self

    def transform(self, X: Any, weights: Any = None) -> Array:
        """Each sample's nonnegative weights on the components."""
        check_is_fitted(self)
        X, weights = (
            self._checked(X, reset=False),
            None if weights is None else np.transpose(weights),
        )
        return project(X.T, self.components_.T, None, weights, self._loss()).T.astype(X.dtype)

    def fit_transform(
        self, X: Any, y: Any = None, W: Any = None, H: Any = None, weights: Any = None
    ) -> Array:
        return self.fit(X, y, W, H, weights).transform(X, weights)

    def inverse_transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.asarray(check_array(X, accept_sparse=True) @ self.components_)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _loss(self) -> str:
        if self.beta_loss not in _LOSSES:
            raise ValueError(f"beta_loss must be one of {list(_LOSSES)}, not {self.beta_loss!r}")
        return _LOSSES[self.beta_loss]

    def _checked(self, X: Any, *, reset: bool) -> Any:
        X = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse=("csr", "csc"),
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
        )
        if ((X.data if validate.is_sparse(X) else X) < 0).any():
            raise ValueError("Negative values in data passed to NMF; nmfimg.factorize takes them")
        return X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
