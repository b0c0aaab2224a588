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
    "survival": ("regress --target time --event died --columns a* --components 2", False),
    "negative-binomial": ("regress --target count --columns a* --family negative_binomial --components 1", False),
    "ordinal": ("regress --target stage --levels low,mid,high --columns a*", False),
    "floor": ("regress --target floored --columns a* --floor 0", True),
    "subjects": ("regress --target level --columns a*,dose --groups subject --random dose --components 1", False),
    "latent-classes": ("cluster --columns a0,a5,stage,site,died --components 2", True),
    "counts": ("cluster --columns gene* --components 2", False),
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
    frame["time"], frame["died"] = np.exp(frame["y"] / 2), rng.choice(["yes", "no"], N_ROWS, p=(0.8, 0.2))
    frame["stage"] = pd.cut(frame["a5"] + rng.normal(size=N_ROWS), [-99, 6, 11, 99], labels=["low", "mid", "high"])
    frame["floored"] = np.maximum(frame["a2"] - 5 + rng.normal(0, 0.5, N_ROWS), 0)
    subject = np.arange(N_ROWS) // 5
    frame["subject"] = [f"s{code}" for code in subject]
    frame["level"] = frame["a3"] + rng.normal(0, 2, N_ROWS)[subject] * (1 + frame["dose"]) + rng.normal(0, 0.3, N_ROWS)
    rates = rng.lognormal(0.5, 1, 120) * np.where(group[:, None] & (np.arange(120) < 12), 5, 1)
    genes = pd.DataFrame(rng.poisson(rates * rng.lognormal(0, 0.4, (N_ROWS, 1)))).add_prefix("gene")
    frame = pd.concat([frame, genes], axis=1)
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
