"""`regem regress` and `regem cluster`: choose the estimator and its parameters, fit it, and hand over the results."""

import csv
import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import click
import numpy as np

import regem
from regem.cli import results
from regem.cli.console import logger, progress
from regem.cli.inputs import input_from, load_model, model_path, workers
from regem.cli.wording import as_option, in_users_terms
from regem.data.block import Block
from regem.errors import Argument, InputError
from regem.families.choice import permitted_families
from regem.io.dataset import ARGUMENTS, Dataset, read_for_fitting
from regem.io.output import check_folder
from regem.io.recipe import Choices
from regem.io.source import read_names
from regem.io.transforms import wants_logarithm
from regem.summary.words import counted

# The options that pass to an estimator's parameter of the same name, as they are.
_PASSED = (
    *("alpha", "counts", "covariance_type", "equal_noise", "max_iter", "n_factors", "n_init", "n_jobs", "penalty"),
    *("random_state", "robust", "shape", "standardize", "symmetric"),
)
# The options that name one column.
_ROLES = ("target", "event", "init", "weights", "frequencies", "groups", "trials", "offset")
# The options that single out some of the features.
_SINGLING = ("gating", "gating-only", "shared", "keep")
# What --random takes besides columns.
_RANDOM_WORDS = {("auto",): "auto", ("intercept",): "intercept", ("none",): None}


def _choices(given: SimpleNamespace, **particular: Any) -> Choices:
    if given.weights is not None and given.frequencies is not None:
        raise InputError("Give either --weights or --frequencies.")
    roles = {role: name for role in _ROLES if (name := getattr(given, role, None)) is not None}
    return Choices(
        roles,
        columns=given.columns,
        drop=given.drop,
        identifiers=given.identifiers,
        categorical=given.categorical,
        transforms=given.transforms,
        feature_names=() if given.names is None else read_names(given.names, given.encoding),
        **particular,
    )


def _start(given: SimpleNamespace, data: Dataset) -> dict[str, Any]:
    """The user's own start. It also settles the number of components, unless that is given."""
    if given.init is not None and given.init_model is not None:
        raise InputError("Give either --init or --init-model.")
    if given.init is not None:
        return {"init": data.vectors["init"], "n_components": int(data.vectors["init"].max()) + 1}
    if given.init_model is None:
        return {}
    model, recipe = load_model(given.init_model)
    if recipe.features != data.recipe.features:
        raise InputError("--init-model was fitted to other columns, categories or transforms than these.")
    return {"init": model, "n_components": getattr(model, "n_components_", 1)}


def _parameters(given: SimpleNamespace, data: Dataset) -> dict[str, Any]:
    """The parameters that the user has set. The others keep the estimator's defaults."""
    parameters = {name: value for name in _PASSED if (value := getattr(given, name, None)) is not None}
    if parameters.get("penalty") == "none":
        parameters["penalty"] = None
    if given.frequencies is not None:
        parameters["frequency_weights"] = True
    parameters |= {"n_components": 2 if parameters.get("symmetric") else "auto"} | _start(given, data)
    if given.components != "auto":
        parameters["n_components"] = given.components
    return parameters


def _unsupported(kind: Any, parameters: dict[str, Any], data: Dataset) -> list[str]:
    """The options that an estimator does not take."""
    takes, fit_takes = inspect.signature(kind).parameters, inspect.signature(kind.fit).parameters
    return [as_option(Argument(name)) for name in parameters if name not in takes] + [
        "a censored response" if role == "censored" else f"--{role}"
        for role, argument in ARGUMENTS.items()
        if role in data.vectors and argument not in fit_takes
    ]


def _build(kind: Any, parameters: dict[str, Any], data: Dataset, purpose: str) -> Any:
    if unsupported := _unsupported(kind, parameters, data):
        named = " and ".join(unsupported)
        raise InputError(f"{named[0].upper()}{named[1:]} cannot be used {purpose}.")
    return kind(**parameters)


def _column_parameters(data: Dataset) -> dict[str, Any]:
    """The parameters that single out features."""
    owners, parameters = data.recipe.features.owners(), dict[str, Any]()
    gating, only, shared, keep = (data.singled_out.get(option, np.zeros(owners.size, bool)) for option in _SINGLING)
    if (both := only & (keep | shared)).any():
        name = data.recipe.features.columns[owners[both.argmax()]]
        raise InputError(f"--gating-only leaves {name!r} out of the regressions, so --keep or --shared cannot name it.")
    for name, mask in (("gating_features", gating | only), ("shared_features", shared)):
        if mask.any():
            parameters[name] = np.flatnonzero(mask).tolist()
    if (keep | only).any():
        parameters["penalty_factors"] = np.select([keep, only], [0.0, np.inf], 1.0)
    if (np.diff(owners) == 0).any():
        parameters["feature_groups"] = owners
    return parameters


def _random_effects(given: SimpleNamespace, data: Dataset) -> dict[str, Any]:
    if "random" in data.singled_out:
        return {"random_effects": np.flatnonzero(data.singled_out["random"]).tolist()}
    return {"random_effects": _RANDOM_WORDS[given.random]} if given.random else {}


def _family(given: SimpleNamespace, data: Dataset) -> str:
    """The family that the user named, or else the one that the options say, or else "auto"."""
    implied = "weibull" if given.event is not None else "gaussian" if "censored" in data.vectors else "auto"
    return given.family or implied


def _is_gaussian(family: str, data: Dataset) -> bool:
    """Whether the family is Gaussian, or is left open for a response that permits no other."""
    if family != "auto":
        return family == "gaussian"
    rows = Block(y=data.vectors["target"], censored=data.vectors.get("censored"))
    return all(permitted.name == "gaussian" for permitted in permitted_families(None, rows, self_tuned=True))


def _regression(given: SimpleNamespace, data: Dataset) -> Any:
    parameters = _parameters(given, data) | _column_parameters(data) | _random_effects(given, data)
    family = _family(given, data)
    if given.shape is not None or data.X.ndim == 3:
        if data.recipe.features.levels or (given.shape and math.prod(given.shape) != math.prod(data.X.shape[1:])):
            raise InputError(_shape_mismatch(given.shape, data))
        parameters |= {} if given.family in (None, "auto", "gaussian") else {"family": family}
        return _build(regem.LowRankRegressionMixture, parameters, data, "with matrix covariates")
    if parameters["n_components"] == 1 and data.n_missing and _is_gaussian(family, data):
        single = {name: value for name, value in parameters.items() if name != "n_components"}
        # With options that only the mixture has, its one component is the same model.
        if not _unsupported(regem.MissingCovariateRegression, single, data):
            return regem.MissingCovariateRegression(**single)
    parameters |= {"gating_features": None} if given.no_gating else {}
    return _build(regem.SparseRegressionMixture, parameters | {"family": family}, data, "in a regression")


def _shape_mismatch(shape: Sequence[int], data: Dataset) -> str:
    found = "x".join(map(str, data.X.shape[1:]))
    categories = ", some of them categories" if data.recipe.features.levels else ""
    return (
        f"--shape {shape[0]}x{shape[1]} needs {math.prod(shape):,} number columns, but a row has {found} features"
        f"{categories}. Choose the matrix's columns with --columns or --drop."
    )


def _clustering(given: SimpleNamespace, data: Dataset) -> Any:
    if data.X.ndim != 2:
        raise InputError(f"Clustering needs rows by features, but X has shape {data.X.shape}.")
    if not given.transforms and wants_logarithm(data.X):
        data.notes.append("The values look like raw intensities, whose skew can hide clusters. Try --transform log1p.")
    return _build(regem.SparseGaussianMixture, _parameters(given, data), data, "in clustering")


def _run(
    given: SimpleNamespace, choices: Choices, choose: Callable[[SimpleNamespace, Dataset], Any], files: Sequence[str]
) -> None:
    start = given.init_model and model_path(given.init_model)
    inputs = [path for path in (given.file, given.samples, given.names, start) if path and path.exists()]
    if given.out is not None:
        check_folder(given.out, results.FILES, files, given.overwrite, inputs)
    with workers(given.scheduler):
        with progress(given.quiet):
            logger.info("Reading %s", given.file.name)
            data = read_for_fitting(input_from(given), choices)
            estimator = choose(given, data)
        with in_users_terms(data) as warnings, progress(given.quiet):
            logger.info(
                "Fitting %s by %s", counted(data.X.shape[0], "row"), counted(math.prod(data.X.shape[1:]), "feature")
            )
            estimator.fit(data.X, data.y, **data.row_arguments)
            result = results.Result(estimator, data, warnings, getattr(given, "intervals", False))
            text = result.to_json() if given.as_json else result.to_text()
        # The finding comes first, so that it is not lost with a failure to write.
        with suppress(BrokenPipeError):
            click.echo(text)
        if given.out is not None:
            with in_users_terms(data), progress(given.quiet):
                written = result.write(given.out, given.file.name, given.overwrite, inputs)
            if not given.as_json:
                click.echo(f"\nWritten to {given.out}: {', '.join(written)}")


def _entries(text: str | None) -> list[str]:
    """The entries of a list with commas. One that has a comma itself stands in double quotes."""
    return [entry.strip() for entry in next(csv.reader([text], skipinitialspace=True))] if text else []


def run_regress(given: SimpleNamespace) -> None:
    """Do what `regem regress` was asked."""
    if given.target is None:
        if given.file.suffix.lower() != ".npz":
            raise click.UsageError("Missing option '--target': name the column to explain.")
        given.target = "y"
    required = {option: names for option in _SINGLING if (names := getattr(given, option.replace("-", "_")))}
    if given.random and given.random not in _RANDOM_WORDS:
        required["random"] = given.random
    if given.no_gating and (given.gating or given.gating_only):
        raise InputError("--no-gating cannot be used with --gating or --gating-only.")
    if None not in (given.floor, given.cap) and given.floor >= given.cap:
        raise InputError("--floor must be below --cap.")
    events = None
    if given.event is not None and "=" in given.event:
        given.event, _, events = given.event.rpartition("=")
    choices = _choices(
        given,
        required=required,
        levels=_entries(given.levels),
        events=_entries(events),
        floor=given.floor,
        cap=given.cap,
    )
    _run(given, choices, _regression, results.REGRESSION_FILES)


def run_cluster(given: SimpleNamespace) -> None:
    """Do what `regem cluster` was asked."""
    choices = _choices(given, adjust=given.adjust, labels=given.labels, ordinal=given.ordinal, for_clustering=True)
    _run(given, choices, _clustering, results.CLUSTERING_FILES)
