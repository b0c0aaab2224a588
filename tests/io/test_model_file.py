"""Model files: the same predictions after loading, in every later release, and a refusal of anything else."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError

import regem
from regem.cli import main
from regem.io import limits

rng = np.random.default_rng(0)
LABELS = np.arange(120) % 2
X = pd.DataFrame(rng.normal(size=(120, 6)) + np.outer(LABELS, [5, 5, 0, 0, 0, 0]), columns=list("abcdef"))
Y = np.where(LABELS, 3, -2) * X["c"] + rng.normal(0, 0.2, 120)
INCOMPLETE = X.mask(rng.random(X.shape) < 0.1)

FITS = {
    "clusters": lambda: (regem.SparseGaussianMixture("auto"), INCOMPLETE),
    "regression": lambda: (regem.SparseRegressionMixture(gating_features=["d"], shared_features=range(4, 6)), X),
    "regression with missing values": lambda: (regem.SparseRegressionMixture(penalty_factors=np.arange(6)), INCOMPLETE),
    "missing covariates": lambda: (regem.MissingCovariateRegression(), INCOMPLETE),
    "low rank": lambda: (regem.LowRankRegressionMixture(shape=(2, 3)), X),
    "labels as a start": lambda: (regem.SparseGaussianMixture(init=pd.Series(LABELS).map({0: "u", 1: "v"})), X),
    "model as a start": lambda: (regem.SparseGaussianMixture(init=regem.SparseGaussianMixture().fit(X)), X),
    "generator": lambda: (regem.SparseGaussianMixture(random_state=np.random.default_rng(0)), X.to_numpy()),
}


@pytest.mark.parametrize("name", FITS)
def test_a_loaded_model_is_the_saved_one(tmp_path, name):
    estimator, data = FITS[name]()
    fitted = estimator.fit(data, Y)
    regem.save(fitted, tmp_path / "model")
    loaded = regem.load(tmp_path / "model")
    assert type(loaded) is type(fitted)
    assert vars(loaded).keys() == vars(fitted).keys()
    assert loaded.predict(data).tobytes() == fitted.predict(data).tobytes()
    assert loaded.score(data, Y) == fitted.score(data, Y)
    stored = (tmp_path / "model").read_bytes()
    assert sum(value.tobytes() in stored for value in X.to_numpy().ravel()) == 0


@pytest.mark.parametrize(
    "model", sorted(Path(__file__).parent.glob("saved/*/*.npz")), ids=lambda path: "/".join(path.parts[-2:])
)
def test_files_of_every_format_version_predict_what_they_did(model):
    result = CliRunner().invoke(main, ["predict", str(model), str(model.with_suffix(".new.csv"))])
    assert result.exit_code == 0, result.output
    expected = pd.read_csv(model.with_suffix(".predicted.csv"))
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(result.stdout))[expected.columns], expected, rtol=1e-9)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    regem.save(regem.SparseGaussianMixture().fit(X), path)
    return path


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("saved/format-1/*.npz")), ids=lambda path: path.stem)
def test_a_file_of_format_1_keeps_every_attribute_and_can_be_saved_again(path, tmp_path):
    with zipfile.ZipFile(path) as archive:
        state = json.loads(archive.read("model.json"))["content"]["items"][0][1]["state"]
    regem.save(regem.load(path), tmp_path / "again.npz")
    with np.load(path) as arrays:
        for model in map(regem.load, (path, tmp_path / "again.npz")):
            assert model.summary()
            for name, stored in state.items():
                found = getattr(model, name)
                if not isinstance(stored, dict | list):
                    assert found == stored
                elif isinstance(stored, dict) and "index" in stored:
                    np.testing.assert_allclose(found, arrays[str(stored["index"])], rtol=1e-14)


def rewritten(saved, change):
    path = saved.with_name("changed.npz")
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, change(name, source.read(name)))
    return path


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": ', b'"version": 9', "Upgrade regem"),
        (b"regem model", b"other", "another program"),
        (b"sparse-gaussian-mixture", b"os.system", "damaged"),
        (b'"n_features_in_"', b'"predict"', "no fitted attribute"),
        (b'"n_features_in_"', b'"__class__"', "no fitted attribute"),
        (b'"content": ', b'"content": ' + b"[" * 100_000, "damaged"),
    ],
    ids=["newer", "foreign", "unknown class", "method", "special name", "deep"],
)
def test_altered_descriptions_are_refused(saved, old, new, message):
    with pytest.raises(ValueError, match=message):
        regem.load(rewritten(saved, lambda _, content: content.replace(old, new)))


def test_other_files_are_refused(saved, tmp_path):
    np.savez(tmp_path / "arrays.npz", a=[1])
    (tmp_path / "pickled").write_bytes(pickle.dumps([1]))
    (tmp_path / "cut").write_bytes(saved.read_bytes()[:-30])
    objects = io.BytesIO()
    np.save(objects, np.array([{}]))
    with_pickle = rewritten(saved, lambda name, content: objects.getvalue() if name == "0.npy" else content)
    for path in [*tmp_path.iterdir(), with_pickle]:
        with pytest.raises(ValueError, match="as a regem model"):
            regem.load(path)


def test_a_failed_save_keeps_the_earlier_file(saved, monkeypatch):
    before, fitted = saved.read_bytes(), regem.load(saved)
    with pytest.raises(NotFittedError):
        regem.save(regem.SparseGaussianMixture(), saved)
    with pytest.raises(TypeError, match="not a DataFrame"):
        regem.save(X, saved)
    monkeypatch.setattr(limits, "MODEL_BYTES", limits.MODEL_BYTES._replace(most=100))
    for action in (lambda: regem.save(fitted, saved), lambda: regem.load(saved)):
        with pytest.raises(ValueError, match="limit of 100 bytes"):
            action()
    assert saved.read_bytes() == before


FUZZ = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@FUZZ
@given(st.data())
def test_a_damaged_byte_never_changes_the_predictions(saved, data):
    content = bytearray(saved.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    saved.with_name("damaged.npz").write_bytes(content)
    try:
        loaded = regem.load(saved.with_name("damaged.npz"))
    except ValueError:
        return
    np.testing.assert_array_equal(loaded.predict_proba(X), regem.load(saved).predict_proba(X))


@FUZZ
@given(st.data(), st.sampled_from([None, -1, 10**30, 0.5, "x", [], [[]], {}, {"type": "recipe", "fields": {}}]))
def test_any_description_gives_a_model_or_a_refusal(saved, data, value):
    with zipfile.ZipFile(saved) as archive:
        node = description = json.loads(archive.read("model.json"))
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key]) or data.draw(st.integers(0, 9)) == 0:
            break
        node = node[key]
    node[key] = value
    path = rewritten(saved, lambda name, content: json.dumps(description) if name == "model.json" else content)
    try:
        outcome = type(regem.load(path)).__name__
    except ValueError as error:
        outcome = str(error)
    assert outcome.startswith(("SparseGaussianMixture", "Cannot open"))
