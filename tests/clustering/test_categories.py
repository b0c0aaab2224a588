"""Text, categorical, boolean and ordered columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import logsumexp
from sklearn.metrics import adjusted_rand_score

import regem
from regem import SparseGaussianMixture, report
from regem.datasets import make_latent_classes

DATA = make_latent_classes(300, 40)
FRAME = pd.DataFrame(DATA.X)
MODEL = SparseGaussianMixture("auto").fit(FRAME)


def test_the_classes_their_items_and_their_answers_are_found():
    assert adjusted_rand_score(DATA.labels, MODEL.labels_) > 0.85
    assert MODEL.support_[:10].all()
    assert MODEL.support_[10:].sum() <= 1
    observed = pd.crosstab(MODEL.labels_, FRAME["q0"], normalize="index")
    np.testing.assert_allclose(MODEL.level_probabilities_["q0"], observed, atol=0.04)
    assert MODEL.transform(FRAME).equals(FRAME.loc[:, MODEL.support_])
    first = MODEL.markers(1).iloc[0]
    assert first["level"] == FRAME.loc[MODEL.labels_ == 0, first["feature"]].mode()[0]


def test_there_may_be_more_items_than_rows():
    data = make_latent_classes(90, 400, n_informative=40)
    assert adjusted_rand_score(data.labels, SparseGaussianMixture("auto").fit_predict(pd.DataFrame(data.X))) == 1


def test_the_score_is_the_probability_of_the_observed_answers():
    frame = FRAME.iloc[:, :12].assign(agrees=FRAME["q0"].eq("yes") ^ (np.arange(300) % 7 == 0))
    model = SparseGaussianMixture(3, robust=False).fit(frame)
    joint = np.log(model.weights_) + np.log(np.where(frame[["agrees"]], model.means_[:, -1], 1 - model.means_[:, -1]))
    for name, shares in model.level_probabilities_.items():
        joint += np.log(shares.T.reindex(frame[name]).fillna(1).to_numpy())
    assert model.score(frame) == pytest.approx(logsumexp(joint, axis=1).mean())


def test_an_ordered_column_differs_by_one_shift():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    ratings = rng.binomial(6, 0.35 + 0.3 * labels[:, None] * (np.arange(20) < 10))
    frame = pd.DataFrame(ratings).add_prefix("r").astype(pd.CategoricalDtype(range(7), ordered=True))
    model = SparseGaussianMixture("auto").fit(frame)
    assert adjusted_rand_score(labels, model.labels_) > 0.9
    assert model.support_.tolist() == [True] * 10 + [False] * 10
    steps = np.diff(np.diff(np.log(model.level_probabilities_["r0"]), axis=0)[0])
    np.testing.assert_allclose(np.abs(steps), 2 * np.log(0.65 / 0.35), rtol=0.25)
    assert np.ptp(steps) < 1e-9


def test_numbers_and_categories_are_fitted_together():
    rng = np.random.default_rng(0)
    frame = FRAME.iloc[:, 7:13].assign(a=rng.normal(3 * DATA.labels), b=1e4 * rng.normal(2.5 * (DATA.labels == 1)))
    model = SparseGaussianMixture(3).fit(frame.assign(noise=rng.normal(size=300), same="x"))
    assert model.get_feature_names_out().tolist() == ["q7", "q8", "q9", "a", "b"]
    assert adjusted_rand_score(DATA.labels, model.labels_) > 0.85


@pytest.mark.parametrize("form", [pl.from_pandas, lambda frame: frame.astype("category"), lambda f: f.astype(object)])
def test_the_container_does_not_matter(form):
    np.testing.assert_array_equal(SparseGaussianMixture("auto").fit_predict(form(FRAME)), MODEL.labels_)
    np.testing.assert_array_equal(MODEL.predict(form(FRAME)), MODEL.labels_)


def test_a_frequency_table_is_fitted_as_its_rows():
    frame = pd.DataFrame(make_latent_classes(1500, 5, 2, loyalty=0.7, missing=0).X)
    table = frame.value_counts().reset_index()
    counted = SparseGaussianMixture(frequency_weights=True).fit(table.iloc[:, :5], sample_weight=table["count"])
    whole = SparseGaussianMixture(frequency_weights=True).fit(frame)
    assert counted.log_likelihood_ == pytest.approx(whole.log_likelihood_, abs=1)
    assert counted.support_.all()


def test_bad_categories_are_named():
    with pytest.raises(ValueError, match="Column 'name' of X has 300 different values in 300 rows"):
        SparseGaussianMixture().fit(FRAME.assign(name=[f"n{row}" for row in range(300)]))
    with pytest.raises(ValueError, match="column 'q2' the value 'never', unseen in the fit, at row 4"):
        MODEL.predict(FRAME.assign(q2=FRAME["q2"].mask(FRAME.index == 4, "never")))
    with pytest.raises(ValueError, match="feature names"):
        MODEL.predict(FRAME.iloc[:, ::-1])
    with pytest.raises(ValueError, match="counts=True needs numbers"):
        SparseGaussianMixture(counts=True).fit(FRAME)


def test_a_saved_model_predicts_draws_and_reports(tmp_path):
    regem.save(MODEL, tmp_path / "model")
    loaded = regem.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(FRAME), MODEL.predict_proba(FRAME))
    drawn, labels = loaded.sample(3000)
    shares = pd.crosstab(labels, drawn["q0"], normalize="index")
    np.testing.assert_allclose(shares, MODEL.level_probabilities_["q0"], atol=0.05)
    assert "=" in report.plot_markers(loaded, FRAME).get_yticklabels()[0].get_text()


def test_the_order_of_many_levels_is_used_and_a_variable_pays_once():
    rng, labels = np.random.default_rng(0), np.arange(100) % 2
    marks = pd.DataFrame(rng.binomial(20, 0.45 + 0.1 * labels[:, None] * (np.arange(60) < 30))).add_prefix("r")
    model = SparseGaussianMixture("auto").fit(marks.astype(pd.CategoricalDtype(range(21), ordered=True)))
    assert adjusted_rand_score(labels, model.labels_) > 0.9


@pytest.mark.parametrize("shape", [(400, 4), (200, 2), (600, 40)])
def test_the_levels_of_independent_items_are_no_classes(shape):
    for seed in range(3):
        noise = pd.DataFrame(make_latent_classes(*shape, n_informative=0, missing=0, random_state=seed).X)
        assert SparseGaussianMixture("auto").fit(noise).n_components_ == 1


@pytest.mark.parametrize("n_items", [2, 3])
def test_the_levels_of_a_few_unrelated_items_are_no_classes(n_items):
    """A step between two levels changes two 0/1 columns, so it takes twice the smoothing to close that gap."""
    frame = pd.DataFrame(np.random.default_rng(1).integers(3, size=(1500, n_items))).astype("category")
    assert len(SparseGaussianMixture("auto").fit(frame).weights_) == 1


def test_an_item_that_is_asked_three_times_does_not_hide_the_classes():
    """The pictures prefer the repeated item's answers, and only EM from a rival start finds the classes."""
    data = make_latent_classes(600, 20, 2)
    frame = pd.DataFrame(data.X).assign(again=lambda own: own["q19"], once_more=lambda own: own["q19"])
    assert adjusted_rand_score(data.labels, SparseGaussianMixture(2).fit_predict(frame)) > 0.85
