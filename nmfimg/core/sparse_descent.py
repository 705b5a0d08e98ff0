"""A descent with sparsity, begun again where it has lost a source or hidden the background."""

from nmfimg.core import pairs, sparsity, tuning
from nmfimg.core.descent import Descent, Outcome
from nmfimg.core.history import Reporting
from nmfimg.core.losses import Beginning
from nmfimg.core.problem import Problem
from nmfimg.core.result import Pair, StopReason

_MAY_GO_ON = (StopReason.CONVERGED, StopReason.STALLED)


def descend(
    descent: Descent, problem: Problem, beginning: Beginning, reporting: Reporting
) -> Outcome:
    """The history is that of the descent which is kept."""
    method, loss = descent.method, problem.loss
    method.l1 = sparsity.weight(problem, method.sparsity)

    def begin_at(start: Pair | None) -> Outcome:
        with_l1 = reporting._replace(l1=method.l1)
        if start is None:
            return descent.from_start(problem, with_l1, may_be_exact=False)
        return descent.from_beginning(
            problem, beginning._replace(start=pairs.balanced(*start)), with_l1
        )

    def refitted(outcome: Outcome) -> Pair:
        return sparsity.refitted(loss, *outcome.history.best_pair())

    outcome = begin_at(beginning.start)
    if outcome.reason in _MAY_GO_ON and not method.is_textbook:
        for restart in range(tuning.MOST_RESTARTS):
            if not (start := sparsity.with_lost_parts(problem, *refitted(outcome))):
                break
            method.l1 /= 2 if restart else 1  # Putting it back did not last.
            outcome = begin_at(start)
        if start := sparsity.with_a_background(*refitted(outcome)):
            outcome = min(
                outcome, begin_at(start), key=lambda each: each.history.best_scores()[1] or 0
            )
    if outcome.reason not in (StopReason.DIVERGED, StopReason.TARGET):
        outcome.history.amend(sparsity.tidied(loss, *refitted(outcome)), loss)
    return outcome
