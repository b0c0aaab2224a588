import subprocess
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from benchmarks import pages
from benchmarks.scoreboard import commits, draws, report
from benchmarks.scoreboard.__main__ import BOARDS, main
from benchmarks.scoreboard.boards import choice, real_clusters, real_regression
from benchmarks.scoreboard.cases import Case, Outcome, Request, run
from benchmarks.scoreboard.tables import TABLES

ALWAYS_ONE = """
class SparseRegressionMixture:
    n_components_ = 1
    def __init__(self, *arguments, **options): pass
    def fit(self, X, y): return self
"""


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def cells(text, kind):
    line = next(line for line in text.splitlines() if line.startswith(f"| {kind} "))
    return [cell.strip() for cell in line.split("|")[2:-1]]


def outcomes(name, values):
    return [Outcome(str(seed), "plain", seed, "", 1.0, {name: value}, "") for seed, value in enumerate(values)]


@pytest.mark.parametrize("name", BOARDS)
def test_each_board_has_distinct_cases_and_scores_its_first(name):
    cases = list(import_module(f"benchmarks.scoreboard.boards.{name}").cases(Request(range(2))))
    assert len({case.key for case in cases}) == len(cases)
    outcome = run(cases[0])
    assert outcome.error == ""
    assert outcome.seconds > 0
    assert np.isfinite(list(outcome.scores.values())).all()


def test_a_drawn_table_has_the_truth_that_it_states():
    design = draws.Regression(rows=5000, columns=6, slopes=2, signal=4.0, correlation=0.7, smallest=0.1)
    data = draws.regression(np.random.default_rng(0), design)
    assert data.labels.mean() == pytest.approx(0.1, abs=0.01)
    assert np.cov(data.X.T)[0] == pytest.approx(0.7 ** np.arange(6), abs=0.04)
    for k, coef in enumerate(data.coef):
        X, y = data.X[data.labels == k], data.y[data.labels == k]
        assert np.linalg.lstsq(X, y - y.mean())[0] == pytest.approx(coef, abs=0.25)


def test_a_case_that_raises_is_counted_and_shown_and_left_out_of_the_mean():
    results = [run(Case("plain", seed, lambda trial: {"score": 1 / trial.seed})) for seed in range(3)]
    assert cells(report.summary(results), "plain")[:3] == ["3", "1", "0.750"]
    assert "seed 0 () raised in here: ZeroDivisionError" in report.errors(results, "here")
    assert cells(report.comparison(results[:1], results[:1]), "plain")[:2] == ["1", "1 → 1"]
    assert report.most_changed(results[:1], results[:1]) == "No score changed."


def test_differences_are_paired_and_ratios_are_compared_on_the_log_scale():
    old, new = outcomes("R²", [0.1, 0.5, 0.6]), outcomes("R²", [0.2, 0.8, 0.8])
    assert cells(report.comparison(old, new), "plain") == ["3", "", "0.600 (+0.200 ± 0.058 *)", "1.00×"]
    assert cells(report.most_changed(old, new), "plain") == ["1", "", "0.5 → 0.8"]
    ratios = report.comparison(outcomes("a / b", [1, 4]), outcomes("a / b", [2, 8]))
    assert cells(ratios, "plain")[2] == "4.00 (+100% ± 0% *)"


def test_another_commit_runs_its_own_source_and_only_once(tmp_path, monkeypatch):
    (tmp_path / "src/regem").mkdir(parents=True)
    (tmp_path / "src/regem/__init__.py").write_text(ALWAYS_ONE)
    for words in ("init -q", "add src", "-c user.name=a -c user.email=a@example.org commit -qm One"):
        subprocess.run(["git", *words.split()], cwd=tmp_path, check=True)
    monkeypatch.setattr(commits, "REPOSITORY", tmp_path)
    request = Request(range(1))
    cases = [case for case in choice.cases(request) if case.kind in ("two", "one")]
    first = commits.outcomes_at("HEAD", choice, request, cases)
    assert [outcome.scores["right"] for outcome in first] == [0, 1]
    assert first[0].note == run(cases[0]).note
    assert commits.outcomes_at("HEAD", choice, request, cases) == first  # A second run would differ in its seconds.
    with pytest.raises(SystemExit, match="no commit 'absent'"):
        commits.outcomes_at("absent", choice, request, cases)


def test_a_folders_sets_join_their_boards_and_the_held_out_ones_are_reported_apart(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("benchmarks.scoreboard.sets.HELD_OUT_CLUSTERINGS", ("blobs-b",))
    label = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, 3)) + 8 * label[:, None]
    for name in ("blobs-a", "blobs-b", "blobs-c", "blobs-d"):
        np.savez(tmp_path / name, X=X, y=label)
    pd.DataFrame({"x": X[:, 0], "y": X[:, 1]}).to_csv(tmp_path / "line.csv", index=False)
    request = Request(range(1), (tmp_path,), held_out=True)
    assert "line" in {case.kind for case in real_regression.cases(request)}
    hidden = {case.kind: case.held_out for case in real_clusters.cases(request) if case.kind.startswith("blobs")}
    assert set(hidden.values()) == {True, False}

    words = ["real_clusters", "--kind", "blobs*", "--data", str(tmp_path)]
    main(words)
    shown = capsys.readouterr().out
    assert {name: name not in shown for name in hidden} == hidden
    main([*words, "--held-out"])
    sections = capsys.readouterr().out.split("held-out sets")
    for name, held_out in hidden.items():
        assert cells(sections[held_out], name)[:3] == ["1", "", "1.000"]


def test_writing_a_table_replaces_only_what_stands_between_its_markers(tmp_path):
    page = "a\n<!-- table: one -->\n{}\n<!-- end of table -->\nb\n<!-- table: two -->\nkept\n<!-- end of table -->\n"
    (tmp_path / "page.md").write_text(page.format("old"))
    assert pages.write_table("one", r"x \| \1", tmp_path) == "Written to page.md."
    assert (tmp_path / "page.md").read_text() == page.format("\nx \\| \\1\n")
    assert pages.write_table("three", "new", tmp_path).startswith("Not written")


def test_each_marker_in_the_manual_names_a_table():
    lines = [line for page in pages.DOCS.glob("*.md") for line in page.read_text("utf-8").splitlines()]
    names = [line.split()[2] for line in lines if line.startswith("<!-- table: ")]
    assert len(set(names)) == len(names) == lines.count("<!-- end of table -->")
    assert {name for name in names if not name.startswith("benchmarks.")} <= set(TABLES)
