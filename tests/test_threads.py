"""How many BLAS threads a run takes."""

from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from nmfimg.jobs import threads


@pytest.mark.parametrize(
    ("pixels", "running", "setting", "expected"),
    [
        (400_000, 1, None, 1),
        (12e6, 1, None, 8),
        (12e6, 6, None, 3),
        (12e6, 30, None, 1),
        (400_000, 30, "8", 8),
    ],
)
def test_small_problems_and_busy_cores_get_fewer(pixels, running, setting, expected, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    monkeypatch.setattr("os.environ", {"OMP_NUM_THREADS": setting} if setting else {})
    Path("loadavg").write_text(f"0.5 0.5 0.5 {running}/200 999\n")
    assert threads.worth_using(pixels, 64, Path("loadavg")) == expected


def test_a_limit_only_lowers_and_is_undone():
    def counts():
        return {library.num_threads for library in threads._libraries()}

    with threadpool_limits(2):
        with threads.at_most(1), threads.at_most(4):
            assert counts() == {1}
        assert counts() == {2}
