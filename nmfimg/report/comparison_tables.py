"""The table of `compare`, as text, Markdown and CSV."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nmfimg.report.comparison import EARLY_ITERATION, Spread, Study
from nmfimg.report.tables import aligned, csv_bytes, markdown_table, markdown_text
from nmfimg.report.verdict import verdicts

Values = dict[str, Spread]


class _Column(NamedTuple):
    heading: tuple[str, str]
    write: Callable[[float], str]


def _seconds(value: float) -> str:
    return f"{value:.4f}" if value < 1 else f"{value:.2f}"


_COLUMNS = {
    "psnr_start": _Column(("PSNR", "start"), "{:.2f}".format),
    "psnr_early": _Column(("PSNR", f"iter {EARLY_ITERATION}"), "{:.2f}".format),
    "psnr": _Column(("PSNR", "end"), "{:.2f}".format),
    "ssim": _Column(("", "SSIM"), "{:.3f}".format),
    "iterations": _Column(("", "iters"), "{:.0f}".format),
    "init_seconds": _Column(("start", "s"), _seconds),
    "solve_seconds": _Column(("solve", "s"), _seconds),
    "seconds_to_goal": _Column(("to goal", "s"), _seconds),
    "relative": _Column(("", "ratio"), "{:.2f}".format),
    "iterations_to_goal": _Column(("goal", "iters"), "{:.0f}".format),
}
_BY_RANK = {
    "psnr": _Column(("", "PSNR"), "{:.2f}".format),
    "limit": _Column(("", "SVD limit"), "{:.2f}".format),
    "ssim": _COLUMNS["ssim"],
    "storage_ratio": _Column(("storage", "ratio"), "{:.3f}".format),
    "iterations": _COLUMNS["iterations"],
    "seconds": _Column(("", "seconds"), _seconds),
}


def studies_text(studies: Sequence[Study]) -> list[str]:
    """For a terminal of 80 columns, so σ goes on a line under its mean."""
    if len(studies) > 1:
        rows = [[label, *_cells(_BY_RANK, values)] for label, values in _rows_by_rank(studies)]
        return aligned([*_headings("rank", _BY_RANK), *rows])
    (study,), solver = studies, None
    lines: list[Sequence[str] | str] = [*_headings("", _COLUMNS)]
    for init, own_solver, runs, values in _entries(study):
        if own_solver not in (solver, ""):
            solver = own_solver
            title = f"── rank {study.rank}, solver {solver}, goal {study.goal:g} dB "
            lines.append(title.ljust(78, "─"))
        lines.append([init, *_cells(_COLUMNS, values)])
        if runs > 1:
            sigmas = {key: Spread(spread.sigma or 0) for key, spread in values.items()}
            lines.append([f"  {runs} seeds", *(c and f"±{c}" for c in _cells(_COLUMNS, sigmas))])
    return aligned(lines)


def studies_markdown(name: str, studies: Sequence[Study]) -> str:
    title = markdown_text(name)
    if len(studies) > 1:
        labels, columns = ["rank"], _BY_RANK
        rows = [([label.strip()], values) for label, values in _rows_by_rank(studies)]
    else:
        title += f", rank {studies[0].rank}, goal {studies[0].goal:g} dB"
        labels, columns = ["start", "solver"], _COLUMNS
        rows = [([init, solver], values) for init, solver, _, values in _entries(studies[0])]
    table = markdown_table(
        [*labels, *(" ".join(column.heading).strip() for column in columns.values())],
        ([*label, *_cells(columns, values, with_sigma=True)] for label, values in rows),
        len(labels),
    )
    return f"### {title}\n\n{table}" + "".join(f"\n{line}\n" for line in verdicts(studies))


def studies_csv(studies: Sequence[Study]) -> bytes:
    measures = (key + end for key in _COLUMNS for end in ("", "_sigma"))
    header = ["rank", "init", "solver", "runs", "goal_psnr", *measures, "storage_ratio"]
    rows = (
        [study.rank, init, solver, runs, study.goal]
        + [
            "" if number is None else f"{number:.7g}"
            for key in _COLUMNS
            for number in values.get(key, (None, None))
        ]
        + [f"{study.storage_ratio:.7g}"]
        for study in studies
        for init, solver, runs, values in _entries(study)
    )
    return csv_bytes(header, rows)


def tidy_log_csv(studies: Sequence[Study]) -> bytes:
    rows = (
        [study.rank, trial.solver, trial.init, trial.seed, *row.cells()]
        for study in studies
        for trial in study.trials
        for row in trial.log
    )
    titles = studies[0].trials[0].log[0].titles()
    return csv_bytes(["rank", "solver", "init", "seed", *titles], rows)


def _entries(study: Study) -> Iterator[tuple[str, str, int, Values]]:
    for _, trials, values in study.contenders:
        yield trials[0].init, trials[0].solver, len(trials), values
    if study.limit:
        yield "SVD limit", "", 0, study.limit_values()


def _rows_by_rank(studies: Sequence[Study]) -> Iterator[tuple[str, Values]]:
    for study in studies:
        shared = {"storage_ratio": Spread(study.storage_ratio)}
        shared |= {"limit": Spread(study.limit.psnr)} if study.limit else {}
        for label, _, values in study.contenders:
            seconds = Spread(values["init_seconds"].mean + values["solve_seconds"].mean)
            name = f"{study.rank:>4}" + f" {label}" * (len(study.contenders) > 1)
            yield name, values | shared | {"seconds": seconds}


def _headings(label: str, columns: dict[str, _Column]) -> list[list[str]]:
    headings = [("", label), *(column.heading for column in columns.values())]
    return list(map(list, zip(*headings, strict=True)))


def _cells(columns: dict[str, _Column], values: Values, *, with_sigma: bool = False) -> list[str]:
    return [
        " ± ".join(column.write(x) for x in values.get(key, ())[: 1 + with_sigma] if x is not None)
        for key, column in columns.items()
    ]
