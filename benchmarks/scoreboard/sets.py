"""Real data sets: those that scikit-learn and statsmodels ship, and those in the user's folders."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import sklearn.datasets
import statsmodels.datasets

# The columns of a table that are not features.
ROLES = ("y", "label", "group", "event", "trials")
# statsmodels' regressions that have at least 50 rows, several features and a numeric response.
STATSMODELS = ("anes96", "ccard", "fair", "modechoice", "randhie", "statecrime")
# The sets with classes that were set aside before the cluster search was designed.
HELD_OUT_CLUSTERINGS = (
    *("banknote", "bladder", "christensen", "glass", "hmp_16s", "housevotes", "hsmm", "ionosphere", "mayonnaise_nir"),
    *("mite", "mouse_diet", "nci60", "penguins", "satellite", "soybean", "tcga_rppa", "vehicle"),
)


@dataclass(frozen=True, eq=False)
class RealSet:
    """Features, as a frame or an array of two or three dimensions, and those columns of `ROLES` that the set has."""

    name: str
    X: pd.DataFrame | np.ndarray
    roles: pd.DataFrame

    @property
    def held_out(self) -> bool:
        if "y" not in self.roles:
            return self.name in HELD_OUT_CLUSTERINGS
        return int(hashlib.sha256(self.name.encode()).hexdigest(), 16) % 3 == 0

    @property
    def shape(self) -> str:
        return " × ".join(f"{side:,}" for side in self.X.shape)

    @cached_property
    def digest(self) -> str:
        return joblib.hash((self.numbers(), self.roles.astype(str).to_csv()))

    def numbers(self) -> np.ndarray:
        """The features, with a text column as 0/1 columns for all its levels but the first."""
        coded = pd.get_dummies(self.X, drop_first=True) if isinstance(self.X, pd.DataFrame) else self.X
        return np.array(coded, dtype=float)

    def where(self, rows: pd.Series) -> "RealSet":
        return RealSet(self.name, self.X[rows.to_numpy()], self.roles[rows])


@cache
def real_sets(folders: tuple[Path, ...]) -> list[RealSet]:
    files = [path for folder in folders for path in sorted(folder.iterdir())]
    return [*bundled(), *(read(path) for path in files if path.suffix in (".parquet", ".csv", ".npz"))]


def bundled() -> Iterator[RealSet]:
    for name in ("breast_cancer", "digits", "iris", "wine", "diabetes"):
        X, target = getattr(sklearn.datasets, f"load_{name}")(return_X_y=True)
        yield with_target(f"scikit-learn {name}", X, target)
    for name in STATSMODELS:
        data = getattr(statsmodels.datasets, name).load_pandas()
        yield with_target(f"statsmodels {name}", data.exog.to_numpy(), data.endog.to_numpy(float))
    schools = statsmodels.datasets.star98.load_pandas()
    passed = pd.DataFrame({"y": schools.endog["NABOVE"], "trials": schools.endog.sum(axis=1)})
    yield RealSet("statsmodels star98", schools.exog, passed)


def read(path: Path) -> RealSet:
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return with_target(path.stem, arrays["X"], arrays["y"])
    table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    roles = table.filter(ROLES)
    if "y" not in roles and "label" not in roles:
        raise SystemExit(f"{path} has neither a column y nor a column label.")
    return RealSet(path.stem, table.drop(columns=roles.columns), roles)


def with_target(name: str, X: np.ndarray, target: np.ndarray) -> RealSet:
    """The target is a response if it is of a floating type or X holds matrices, and otherwise the known classes."""
    role = "y" if target.dtype.kind == "f" or X.ndim == 3 else "label"
    return RealSet(name, X, pd.DataFrame({role: target}))


def regressions(sets: list[RealSet]) -> Iterator[RealSet]:
    """The sets with a response, on the rows where it is known and not censored."""
    for data in sets:
        if "y" in data.roles:
            yield data.where(data.roles["y"].notna() & (data.roles.get("event", 1) == 1))


def clusterings(sets: list[RealSet]) -> Iterator[RealSet]:
    """The sets with classes. Beside a response and under ten features, a label marks regressions and not clusters."""
    for data in sets:
        if "label" in data.roles and ("y" not in data.roles or data.X.shape[1] >= 10):
            yield data.where(data.roles["label"].notna())
