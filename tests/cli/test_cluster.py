"""`regem cluster`, and `regem predict` with its model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from regem.datasets import make_count_clusters, make_latent_classes, make_sparse_clusters

TRUTH = [1] * 60 + [2] * 40


def test_from_genes_in_rows_to_predictions(regem, blobs):
    genes = np.exp(blobs.set_index("sample") - 20).T
    genes.iloc[5, 7] = np.nan
    genes.to_csv("genes.tsv.gz", sep="\t")
    result = regem.json("cluster genes.tsv.gz --transpose --transform log --out out")
    assert (result["n_components"], result["sizes"], result["selected"]) == (2, [60, 40], ["g0", "g1", "g2"])
    assert result["n_missing"] == 1
    memberships, markers = pd.read_csv("out/memberships.csv"), pd.read_csv("out/markers.csv")
    assert memberships["sample"].tolist() == blobs["sample"].tolist()
    assert memberships["cluster"].tolist() == TRUTH
    np.testing.assert_allclose(markers["mean_2"][:3], 5, atol=0.5)

    genes[::-1].to_csv("new.csv")
    predicted = regem.csv("predict out new.csv")
    pd.testing.assert_frame_equal(predicted, memberships.drop(columns="outlier"))


@pytest.mark.parametrize("batches", [[1, 2, 3], ["x", "y", "z"]])
def test_a_batch_from_a_sample_sheet_is_not_the_answer(regem, blobs, batches):
    batch = np.arange(100) % 3
    blobs.iloc[batch == 1, 3:] += 10
    blobs.to_csv("blobs.csv", index=False)
    sheet = pd.DataFrame({"array": blobs["sample"], "batch": np.array(batches)[batch]})
    sheet[::-1].to_csv("sheet.csv", index=False)
    assert regem.json("cluster blobs.csv -k 2 --samples sheet.csv --adjust batch --out out")["sizes"] == [60, 40]
    assert regem.csv("predict out blobs.csv --samples sheet.csv")["cluster"].tolist() == TRUTH
    assert "no column 'batch'" in regem.error("predict out blobs.csv")


def test_known_labels_are_carried_and_do_not_make_the_clusters(regem, blobs):
    blobs.assign(cluster=["=a", "b"] * 50).to_csv("blobs.csv", index=False)
    assert regem.json("cluster blobs.csv -k 2 --out out")["n_features"] == 12
    memberships = pd.read_csv("out/memberships.csv")
    assert memberships["cluster"].tolist() == TRUTH
    assert memberships["cluster (2)"][:2].tolist() == ["'=a", "b"]


def test_a_matrix_without_names(regem, blobs):
    np.save("blobs.npy", blobs.drop(columns="sample").to_numpy(np.float32))
    assert regem.json("cluster blobs.npy -k 2 --out out")["selected"] == ["x1", "x2", "x3"]
    for file in ("blobs.npy", "blobs.csv"):
        assert regem.csv(f"predict out/model.npz {file}")["cluster"].tolist() == TRUTH
    blobs.drop(columns="g3").to_csv("fewer.csv", index=False)
    assert "The file has 11" in regem.error("predict out fewer.csv")


def test_nothing_is_overwritten_unasked(regem, blobs):
    regem("cluster blobs.csv -k 2 --out out")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert "--overwrite" in regem.error("cluster blobs.csv -k 3 --out out")
    assert "--overwrite" in regem.error("predict out blobs.csv --out out/markers.csv")
    assert "replace the input" in regem.error("predict out blobs.csv --out blobs.csv --overwrite")
    assert "replace the input" in regem.error("predict out blobs.csv --out out/model.npz --overwrite")
    assert "replace the input" in regem.error("cluster out/memberships.csv --out out --overwrite")
    assert "is a file" in regem.error("cluster blobs.csv --out blobs.csv")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_a_forgotten_transpose_is_pointed_out(regem, blobs):
    blobs.set_index("sample").T.to_csv("genes.csv", index_label="Gene ID")
    assert any("pass --transpose" in note for note in regem.json("cluster genes.csv")["notes"])
    assert not any("pass --transpose" in note for note in regem.json("cluster genes.csv --transpose")["notes"])


def test_raw_intensities_get_the_advice_to_take_logarithms_and_counts_do_not(regem):
    rng = np.random.default_rng(0)
    intensities = np.exp(rng.normal(3, 2, 150) + rng.normal(0, 0.3, (30, 150)))
    np.save("raw.npy", intensities)
    np.save("counts.npy", rng.poisson(intensities))
    for command, advised in [("raw.npy", True), ("raw.npy --transform log1p", False), ("counts.npy", False)]:
        assert any("Try --transform" in note for note in regem.json(f"cluster {command}")["notes"]) == advised


@pytest.mark.parametrize("options", ["", "--transform log1p"])
def test_the_depth_of_counts_is_not_the_answer(regem, options):
    data = make_count_clusters(100, 300, 2, depth_spread=1)
    np.save("counts.npy", data.X)
    assert "read as counts" in regem(f"cluster counts.npy {options} --out out")
    assert adjusted_rand_score(data.labels, pd.read_csv("out/memberships.csv")["cluster"]) == 1
    best = pd.read_csv("out/cluster-markers.csv").groupby("cluster").head(3)
    assert data.support[best["feature"].str[1:].astype(int) - 1].all()
    assert (best["log2_fold_change"] > 1).all()


def test_a_questionnaire_is_fitted_and_its_known_label_set_aside(regem):
    data = make_latent_classes(200, 12, 2, n_informative=8)
    pd.DataFrame(data.X).assign(party=np.array(["left", "right"])[data.labels], stars=np.arange(200) % 11).to_csv(
        "q.csv", index=False
    )
    text = regem("cluster q.csv --label party --ordinal stars --out out")
    assert "Fitted as categories: q0, q1" in " ".join(text.split("\n\n")[0].split())
    memberships, result = pd.read_csv("out/memberships.csv"), json.loads(Path("out/result.json").read_text())
    assert adjusted_rand_score(memberships["party"], memberships["cluster"]) > 0.85
    assert (result["n_features"], result["selected"]) == (13, [f"q{j}" for j in range(8)])
    assert sum(result["components"][0]["levels"]["q0"].values()) == pytest.approx(1)
    assert regem.csv("predict out q.csv")["cluster"].tolist() == memberships["cluster"].tolist()
    pd.read_csv("q.csv").assign(q3="never").to_csv("new.csv", index=False)
    assert "has not seen" in regem.error("predict out new.csv")


def test_a_second_grouping_can_be_fitted_as_the_summary_says(regem):
    strong, weak = (make_sparse_clusters(150, 20, separation=apart, random_state=apart) for apart in (14, 8))
    pd.DataFrame(np.c_[strong.X, weak.X]).add_prefix("g").to_csv("t.csv", index=False)
    assert "A second grouping" in regem("cluster t.csv -k 2 --out out")
    pd.read_csv("out/memberships.csv")[["other_cluster"]].to_csv("start.csv", index=False)
    regem("cluster t.csv --samples start.csv --init other_cluster --out second")
    assert adjusted_rand_score(weak.labels, pd.read_csv("second/memberships.csv")["cluster"]) == 1


def test_a_block_is_remembered_for_prediction(regem, blobs):
    genes = blobs.set_index("sample").T
    pd.concat([genes.add_prefix("LFQ intensity "), genes.round().add_prefix("Peptides ")], axis=1).to_csv(
        "groups.txt", sep="\t"
    )
    assert "'LFQ intensity', 'Peptides'" in regem.error("cluster groups.txt --transpose")
    assert regem.json("cluster groups.txt --block 'lfq intensity' -k 2 --out out")["sizes"] == [60, 40]
    assert regem.csv("predict out groups.txt")["cluster"].tolist() == TRUTH
