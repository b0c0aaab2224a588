"""Write the model files that every later release must open: ``python tests/io/saved/write.py``.

Run it once for each new format version. It writes a folder named after the version, and the folders of earlier
versions are never touched again. Beside each model it keeps new rows and what the model predicted for them.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from regem.cli import main
from regem.io.model_file import FORMAT_VERSION

N_ROWS, N_NEW = 200, 4

# The command that fits each model, and whether its table has holes.
COMMANDS = {
    "clusters": ("cluster --columns a*,dose --adjust site --transform log1p", True),
    "regression": ("regress --target y --drop count --components 2 --gating a5 --shared site", False),
    "regression-with-holes": ("regress --target y --columns a*", True),
    "poisson": ("regress --target count --columns a*,site --family poisson --offset dose --components 2", False),
    "missing-covariates": ("regress --target y --columns a*,dose --components 1", True),
    "low-rank": ("regress --target y --columns a* --shape 2x3 --components 2", False),
}


def table(holes):
    rng = np.random.default_rng(0)
    group = rng.random(N_ROWS) < 0.6
    frame = pd.DataFrame(rng.normal(5, 1, (N_ROWS, 6)), columns=[f"a{j}" for j in range(6)])
    frame["a5"] += 6 * group
    frame["a1"] += frame["a0"]
    frame["dose"], frame["site"] = rng.random(N_ROWS), rng.choice(["north", "south", "west"], N_ROWS)
    frame["y"] = np.where(group, 3, -1) * (frame["a0"] - 5) + rng.normal(0, 0.3, N_ROWS)
    frame["count"] = rng.poisson(np.exp(frame["dose"] + np.where(group, 0.6 * frame["a2"], 1)))
    if holes:
        frame.loc[::7, "a0"] = np.nan
    return frame.round(3)


def write(folder):
    folder.mkdir(exist_ok=True)
    for name, (command, holes) in COMMANDS.items():
        model, rows, predicted = (folder / f"{name}{end}" for end in (".npz", ".new.csv", ".predicted.csv"))
        with tempfile.TemporaryDirectory() as scratch:
            table(holes).to_csv(f"{scratch}/table.csv", index=False)
            main([*command.split(), f"{scratch}/table.csv", "--out", scratch], standalone_mode=False)
            model.write_bytes(Path(scratch, "model.npz").read_bytes())
        table(holes).head(N_NEW).to_csv(rows, index=False)
        main(["predict", str(model), str(rows), "--out", str(predicted), "--overwrite"], standalone_mode=False)


if __name__ == "__main__":
    write(Path(__file__).parent / f"format-{FORMAT_VERSION}")
