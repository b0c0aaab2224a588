"""The outcomes of cases under another commit, which is exported to the cache and run in a process of its own.

That process is ``python -m benchmarks.scoreboard.commits``. It reads its order from standard input, and adds each
outcome to a file as one line of JSON, so an interrupted run loses nothing.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

import joblib

import regem
from benchmarks.scoreboard.cases import Case, Outcome, Request, cache_folder, run, warm_up

HERE = Path(__file__).parent
REPOSITORY = HERE.parents[1]
# With a board's own file, these files and libraries decide what its cases are and how they are scored.
SHARED = ("cases.py", "draws.py", "scores.py", "sets.py", "../measures.py")
LIBRARIES = ("numpy", "scipy", "scikit-learn")


def exported(commit: str) -> Path:
    """The folder that holds the commit's source. Commits with the same source share one, and its results."""
    found = subprocess.run(["git", "rev-parse", "--verify", "-q", f"{commit}:src"], cwd=REPOSITORY, capture_output=True)
    if found.returncode:
        raise SystemExit(f"This repository has no commit {commit!r}.")
    folder = cache_folder() / found.stdout.decode().strip()
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            archive, unpacked = Path(scratch, "source.zip"), Path(scratch, "source")
            subprocess.run(["git", "archive", "-o", archive, commit, "src"], cwd=REPOSITORY, check=True)
            shutil.unpack_archive(archive, unpacked)
            unpacked.rename(folder)
    return folder


def outcomes_at(commit: str, board: ModuleType, request: Request, cases: list[Case]) -> list[Outcome]:
    """Only the cases that the cache lacks are run."""
    folder = exported(commit)
    sources = [path.read_bytes() for path in (Path(board.__file__), *(HERE / name for name in SHARED))]
    record = folder / f"{Path(board.__file__).stem}-{joblib.hash((sources, list(map(version, LIBRARIES))))}.jsonl"
    if lacking := {case.key for case in cases} - recorded(record).keys():
        order = (board.__name__, Request(request.seeds, request.folders, request.held_out), lacking, record)
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(folder / "src"), str(HERE.parents[1])])}
        subprocess.run([sys.executable, "-m", __name__], input=pickle.dumps(order), env=environment, check=True)
    known = recorded(record)
    return [known[case.key] for case in cases]


def recorded(record: Path) -> dict[str, Outcome]:
    lines = record.read_text().splitlines() if record.exists() else []
    return {outcome.key: outcome for outcome in (Outcome(*json.loads(line)) for line in lines)}


def serve(board: str, request: Request, keys: set[str], record: Path) -> None:
    if not Path(regem.__file__).is_relative_to(record.parent):
        raise SystemExit(f"Python imports regem from {regem.__file__}, and not from the exported commit.")
    warm_up()
    with record.open("a") as file:
        for case in import_module(board).cases(request):
            if case.key in keys:
                print(json.dumps(run(case)), file=file, flush=True)


if __name__ == "__main__":
    serve(*pickle.load(sys.stdin.buffer))
