"""A fit as the user gets it: a summary to read, JSON, and a folder of files."""

import json
import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from regem.cli import tables
from regem.cli.console import logger
from regem.cli.inputs import MODEL_FILE
from regem.cli.wording import as_option, reword
from regem.clustering.fitted import FittedClusters
from regem.errors import FitWarning
from regem.estimators.inference import Inference, infer
from regem.estimators.missing import MissingCovariateRegression
from regem.estimators.regression import SparseRegressionMixture
from regem.families import Gaussian
from regem.io.dataset import Dataset
from regem.io.model_file import save
from regem.io.output import atomic_folder, save_csv
from regem.summary import Description, describe
from regem.summary.low_rank import LowRankDescription
from regem.summary.mixture import MixtureDescription
from regem.summary.text import as_text

# Every file that --out can hold, and how its content starts. Files of earlier releases must go on matching.
FILES = {
    "report.html": b".*<title>.* \xc2\xb7 regem</title>",
    "memberships.csv": rb"row,[^\n]*probability_1",
    "coefficients.csv": b"component,feature,coefficient",
    "differences.csv": b"component,minus_component,feature,",
    "gating.csv": b"component,feature,coefficient",
    "markers.csv": b"feature,selected,importance,",
    "cluster-markers.csv": b"cluster,feature,",
    "result.json": rb'{\s*"model": "\w+",\s*"n_rows"',
    MODEL_FILE: b'PK.*{"format": "regem',
}
# Those that every regression writes, and every clustering.
REGRESSION_FILES = ("report.html", "memberships.csv", "coefficients.csv", "result.json", MODEL_FILE)
CLUSTERING_FILES = ("report.html", "memberships.csv", "markers.csv", "cluster-markers.csv", "result.json", MODEL_FILE)


def _plain(values: Any) -> Any:
    """Numbers as JSON has them: one that is not finite is null."""
    return np.ma.masked_invalid(np.atleast_1d(values)).reshape(np.shape(values)).tolist()


@dataclass(frozen=True)
class Result:
    """A fitted estimator, what it was fitted to, the warnings that it gave, and whether `intervals` are wanted."""

    fitted: Any
    data: Dataset
    warnings: list[str]
    intervals: bool

    @cached_property
    def names(self) -> list[str]:
        """The features' names."""
        return self.data.recipe.features.feature_names()

    @property
    def target(self) -> str | None:
        """The response's name."""
        return self.data.recipe.roles.get("target")

    @cached_property
    def description(self) -> Description[Any]:
        """The fit in the words of the command line."""
        return describe(self.fitted.fitted_, self.names, self.target or "y", as_option)

    def _components(self, selected: np.ndarray) -> list[dict[str, Any]]:
        if not isinstance(fit := self.description, MixtureDescription):
            return [self._cluster(fit.fitted, k, selected) for k in range(fit.fitted.n_components)]
        numbers = {"intercept": fit.fitted.intercepts, "noise_std": fit.fitted.noise_std}
        numbers |= {"rank": fit.fitted.ranks} if isinstance(fit, LowRankDescription) else {}
        return [
            {name: _plain(values[k]) for name, values in numbers.items()}
            | {"coefficients": {self.names[j]: _plain(row[j]) for j in np.flatnonzero(row)}}
            for k, row in enumerate(fit.slopes)
        ]

    def _cluster(self, fitted: FittedClusters, k: int, selected: np.ndarray) -> dict[str, Any]:
        """The means of the selected numbers, and the probabilities of the selected categories' levels."""
        categories, means = fitted.reading.categories, fitted.means[k]
        levels = {
            self.names[j]: dict(zip(categories[j].levels, _plain(fitted.level_probabilities(j)[k]), strict=True))
            for j in selected
            if j in categories
        }
        numbers = {self.names[j]: _plain(means[j]) for j in selected if j not in categories}
        return {"means": numbers} | ({"levels": levels} if categories else {})

    def _response(self) -> dict[str, Any]:
        if not isinstance(fit := self.description, MixtureDescription):
            return {}
        family, counts = fit.fitted.family, fit.fitted.tally.censoring
        floor, cap = _plain([family.floor, family.cap]) if isinstance(family, Gaussian) else (None, None)
        return {
            "family": family.name,
            "floor": floor if self.data.recipe.floor is None else self.data.recipe.floor,
            "cap": cap if self.data.recipe.cap is None else self.data.recipe.cap,
            "n_censored": 0 if counts is None else int(counts[:, ::2].sum()),
            "levels": list(fit.response.levels.values()),
            "cutpoints": _plain(family.shape),
        }

    def _subjects(self) -> dict[str, Any]:
        fit = self.description
        found: dict[str, Any] = {} if fit.subject_sizes is None else {"subjects": fit.subject_sizes.tolist()}
        if isinstance(fit, MixtureDescription) and (random := fit.fitted.random) is not None:
            names = ["(intercept)", *(self.names[j] for j in random.columns)]
            found |= {"random_effects": names, "random_covariance": _plain(random.covariance)}
        return found

    def to_json(self) -> str:
        """The finding, for programs. `selected` names the file's columns, and `components` its features."""
        fitted, encoding = self.fitted.fitted_, self.data.recipe.features
        selected, n_rows = np.flatnonzero(fitted.support), self.data.X.shape[0]
        content = {
            "model": type(self.fitted).__name__,
            "n_rows": n_rows,
            "n_features": len(self.names),
            "n_missing": self.data.n_missing,
            **self._response(),
            "n_components": fitted.n_components,
            "weights": _plain(fitted.weights),
            "sizes": np.bincount(fitted.labels, minlength=fitted.n_components).tolist(),
            **self._subjects(),
            "selected": [encoding.columns[owner] for owner in np.unique(encoding.owners()[selected])],
            "components": self._components(selected),
            "n_outliers": int(fitted.outliers.sum()),
            "log_likelihood": _plain(fitted.log_likelihood),
            "converged": self.description.converged,
            "selection": {name: _plain(values) for name, values in (fitted.selection or {}).items()},
            "notes": self.data.notes,
            "warnings": self.warnings,
        }
        return json.dumps(content, indent=2)

    def to_text(self) -> str:
        """The finding, for people. The columns of --keep come with their intervals."""
        inference, notes = self._inference if "keep" in self.data.singled_out else (None, [])
        return as_text(replace(self.description, inference=inference).outline(self.data.notes + notes))

    @cached_property
    def _inference(self) -> tuple[Inference | None, list[str]]:
        """The coefficients' intervals, or else a sentence on why a model that could have them has none."""
        if not (self.intervals and isinstance(self.fitted, SparseRegressionMixture | MissingCovariateRegression)):
            return None, []
        logger.info("Working out the intervals")
        try:
            return infer(self.fitted, self.data.X, self.data.y, **self.data.row_arguments), []
        except ValueError as refusal:
            note = FitWarning("The coefficients have no intervals. ", refusal)
            warnings.warn(note, stacklevel=1)
            return None, [reword(note, self.data)]

    def _tables(self, inference: Inference | None) -> dict[str, tables.Columns]:
        fitted, names = self.fitted, self.names
        found = {"memberships.csv": tables.memberships(fitted, self.data)}
        if not isinstance(fit := self.description, MixtureDescription):
            return found | {
                "markers.csv": tables.markers(fitted, names),
                "cluster-markers.csv": tables.cluster_markers(fitted, names),
            }
        found["coefficients.csv"] = tables.coefficients(fit, names, inference)
        if inference is not None and fit.fitted.n_components > 1:
            found["differences.csv"] = tables.differences(fitted, names, inference)
        if fit.fitted.gated:
            found["gating.csv"] = tables.gates(fitted, names, inference)
        return found

    def _page(self, title: str, inference: Inference | None, notes: list[str]) -> str:
        # Matplotlib is slow to import, and only --out needs it.
        from regem.report.page import render
        from regem.report.profile import profile_of

        data, rows = self.data, np.flatnonzero(self.data.used)
        carried = {name: [cells[row] for row in rows] for name, cells in data.carried.items() if name != self.target}
        return render(
            self.fitted,
            data.X,
            data.y,
            row_arguments=data.row_arguments,
            fit=self.description,
            title=title,
            notes=data.notes + notes,
            warnings=self.warnings,
            annotations={"row": [str(row + 1) for row in rows]} | carried,
            inference=inference,
            profile=profile_of(self.fitted, data.described, data.X, data.y, data.row_arguments),
        )

    def write(self, folder: Path, title: str, overwrite: bool, inputs: Collection[Path]) -> list[str]:
        """Write all files, or none, and give their names."""
        inference, notes = self._inference
        logger.info("Writing the tables and the report")
        # The slow work comes first, so that rows lie in a temporary folder for as short a time as may be.
        found, page = self._tables(inference), self._page(title, inference, notes)
        with atomic_folder(folder, FILES, overwrite, partial(click.echo, err=True), inputs) as staging:
            save(self.fitted, staging / MODEL_FILE, recipe=self.data.recipe)
            for name, columns in found.items():
                save_csv(staging / name, columns)
            (staging / "result.json").write_text(self.to_json() + "\n", encoding="utf-8")
            (staging / "report.html").write_text(page, encoding="utf-8")
            return [name for name in FILES if (staging / name).exists()]
