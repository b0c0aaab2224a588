"""Run a peer that is written in R."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import Timed, UnavailableError

# The script's status when a package is absent.
NO_PACKAGE = 3


def rscript(code: str, packages: Sequence[str], setup: str = "", **arrays: np.ndarray) -> Timed:
    """Run `code` on the named vectors and matrices, and time it inside R, so that starting R does not count.

    Nor does `setup`, which runs first. The answer is the value of the code's last line, a numeric vector or
    matrix, as an array of the same shape.
    """
    if shutil.which("Rscript") is None:
        raise UnavailableError("needs Rscript")
    lines = [f'if (!suppressMessages(require("{name}"))) quit(status = {NO_PACKAGE})' for name in packages]
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            array = np.asarray(values, dtype=np.float64)
            array.T.tofile(Path(folder, name))
            lines.append(f'{name} <- readBin("{name}", "double", {array.size})')
            if array.ndim > 1:
                lines.append(f"dim({name}) <- c{array.shape}")
        lines += [
            setup,
            "set.seed(1)",
            f'seconds <- system.time(answer <- {{\n{code}\n}})[["elapsed"]]',
            "shape <- if (is.null(dim(answer))) length(answer) else dim(answer)",
            'writeBin(c(seconds, length(shape), shape, as.numeric(answer)), "answer.bin")',
        ]
        Path(folder, "peer.R").write_text("\n".join(lines))
        done = subprocess.run(["Rscript", "peer.R"], cwd=folder, capture_output=True, text=True)
        if done.returncode == NO_PACKAGE:
            raise UnavailableError(f"needs R's {' and '.join(packages)}")
        if done.returncode:
            raise RuntimeError(f"Rscript failed:\n{done.stderr}")
        values = np.fromfile(Path(folder, "answer.bin"))
    end = 2 + int(values[1])
    return Timed(values[end:].reshape(values[2:end].astype(int), order="F"), values[0])
