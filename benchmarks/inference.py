"""What `infer` costs, in fits. The scoreboard's `intervals` measures its coverage and false discoveries."""

from benchmarks.harness import Case, Measure
from benchmarks.scoreboard.boards.intervals import KINDS, judged, tests

CASES = [
    Case(
        name,
        KINDS[kind],
        tests,
        Measure("coverage", lambda *answer: judged(*answer)["covers zeros"], at_least=0.93, at_most=0.98),
        seeds=5,
        baseline=("a fit", lambda problem: problem.fitted.fit(problem.X, problem.y, **problem.rows)),
    )
    for name, kind in {"infer, two regressions": "two components", "infer, holes": "holes, chain"}.items()
]
