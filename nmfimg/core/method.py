"""A solver's name and constants, and how they set it up."""

from dataclasses import dataclass

from nmfimg import defaults
from nmfimg.core import pairs, tuning, validate
from nmfimg.core.adm import Adm
from nmfimg.core.adm_classic import ClassicAdm
from nmfimg.core.problem import Problem
from nmfimg.core.result import Pair
from nmfimg.core.search import Search
from nmfimg.core.solver import Solver


@dataclass
class Method:
    name: str = defaults.SOLVER
    sparsity: float = 0.0
    alpha: float | None = None
    beta: float | None = None
    gamma: float | None = None
    l1: float = 0.0
    """The λ that `sparsity` comes to for this matrix."""

    def __post_init__(self) -> None:
        validate.check_choice("solver", self.name, defaults.SOLVERS)
        self.sparsity = validate.number("sparsity", self.sparsity, highest=1)
        self.alpha = validate.number_or_none("alpha", self.alpha, positive=True)
        self.beta = validate.number_or_none("beta", self.beta, positive=True)
        self.gamma = validate.number_or_none(
            "gamma", self.gamma, positive=True, highest=defaults.GAMMA
        )
        if self.is_accelerated and (self.is_textbook or self.gamma):
            raise ValueError("alpha, beta and gamma belong to solver='adm-classic'")

    @property
    def is_accelerated(self) -> bool:
        return self.name == "adm"

    @property
    def is_textbook(self) -> bool:
        """Fixed penalties ask for the published iteration, with nothing added."""
        return bool(self.alpha or self.beta)

    def prepared(self, start: Pair, problem: Problem) -> Pair:
        """The start as the solver gets it. Fixed penalties are relative to its own scale."""
        start = pairs.revived(*start, problem.matrix, problem.rng)
        if self.is_textbook:
            return start
        M = problem.sketch if problem.iterates_on_sketch else problem.matrix
        start = pairs.rescaled(*start, M)
        return pairs.on_pedestal(*start, M) if problem.has_fine_detail else start

    def solver(self, start: Pair, problem: Problem) -> Solver:
        if self.is_accelerated:
            return Adm(*start, self.l1)
        alpha, beta = (penalty and penalty * problem.peak for penalty in (self.alpha, self.beta))
        return ClassicAdm(*start, self.l1, alpha, beta, self.gamma)

    def search(self, problem: Problem) -> Search | None:
        # A search goes by the squared error alone, so it would undo a penalty.
        if self.is_textbook or self.sparsity or not problem.loss.logs_objective:
            return None
        if not problem.matrix.is_in_memory:  # Each move would cost passes.
            return None
        return Search(problem, tuning.RANDOM_TRIALS if self.is_accelerated else 0)
