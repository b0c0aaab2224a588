import html
import json
import os
import re
import shutil
import subprocess

import matplotlib
import numpy as np
import pandas as pd
import pytest

import regem
from regem.report import write_report
from regem.report.page import render

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--allow-file-access-from-files"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# The report allows no script, so it is measured from a page around it, in a frame as narrow as a phone.
PROBE = """<!DOCTYPE html><iframe src="report.html" width="400"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document;
  document.querySelector("pre").textContent = JSON.stringify({
    heading: page.querySelector("h1").innerText,
    text: page.body.innerText,
    widths: [...page.images].map(image => image.naturalWidth),
    strays: page.querySelectorAll("b, script, link, [href], [src]:not([src^='data:'])").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"""


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page.partition("<body>")[2])).split())


@pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium on PATH")
def test_the_report_opens_in_a_browser(lines, tmp_path):
    names = ["dose\x00", "基因" * 100, "$x$", "<b>x", "e", "f"]
    known = {"<b>id": [f"<b>{row}" for row in range(200)], "<b>kind": np.where(lines.first, "<b>a", "</td>")}
    options = {"title": "<script>alert(1)</script>", "target": "<b>y", "feature_names": names, "annotations": known}
    write_report(tmp_path / "report.html", lines.fitted, lines.X, lines.y, **options)
    (tmp_path / "probe.html").write_text(PROBE)
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    dom = subprocess.run([*command, (tmp_path / "probe.html").as_uri()], capture_output=True, timeout=120, check=True)
    seen = json.loads(html.unescape(re.search("<pre>(.+?)</pre>", dom.stdout.decode())[1]))
    assert seen["heading"] == "The 200 rows fall into 2 subgroups (components), each with its own regression of <b>y."
    assert len(seen["widths"]) == 5
    assert min(seen["widths"]) > 200
    assert seen["strays"] == seen["overflow"] == 0
    assert all(text in seen["text"] for text in ("<script>alert(1)</script>", "<b>x", "</td>", "<b>7", "基因"))


def test_a_regression_has_intervals_differences_and_its_outlier(lines, tmp_path):
    write_report(tmp_path / "report.html", lines.fitted, lines.X, pd.Series(lines.y, name="growth"))
    text, inference = words((tmp_path / "report.html").read_text("utf-8")), lines.inference
    assert "What predicts growth" in text
    selected = inference.q_value[lines.fitted.coef_ != 0]
    assert f"(q under 0.05): {(selected < 0.05).sum()} of {selected.size}." in text
    ends = re.search(r"dose \S+ \S+ (\S+) to (\S+) < 0.000001", text).groups()
    assert list(map(float, ends)) == pytest.approx([inference.lower[0, 0], inference.upper[0, 0]], abs=1e-3)
    assert f"dose {inference.difference().estimate[0]:+.2f}" in text.partition("Component 1 less component 2")[2]
    assert re.search(r"row \(from 1\) component growth fitted 8 \d 1,000 ", text)


def test_clusters_are_counted_against_known_labels(blobs):
    known = pd.DataFrame({"kind": ["well"] * 58 + [None] * 2 + ["ill"] * 40}, index=np.arange(100)[::-1])
    text = words(render(blobs.fitted, blobs.X, annotations=known, notes=["A note."], warnings=["Look out."]))
    assert "kind cluster 1 cluster 2 well 58 0 (missing) 2 0 ill 0 40" in text
    assert text.index("Look out.") < text.index("What sets the clusters apart") < text.index("A note.")


def test_each_matrix_is_shown_whatever_the_users_settings(matrices):
    page = render(matrices.fitted, matrices.X, matrices.y)
    assert page.count('alt="Coefficient matrix') == 2
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert render(matrices.fitted, matrices.X, matrices.y) == page
        assert matplotlib.rcParams["text.usetex"]


def test_no_clusters_are_shown_where_none_were_found(noise):
    text = words(render(regem.SparseGaussianMixture("auto").fit(noise.X), noise.X))
    assert text.startswith("No clusters were found")
    assert "Cluster 1" not in text
    assert "Which rows belong" not in text


def test_other_rows_are_refused_and_nothing_is_written(blobs, tmp_path):
    with pytest.raises(ValueError, match="100 training rows, but X has 50"):
        write_report(tmp_path / "report.html", blobs.fitted, blobs.X[:50])
    with pytest.raises(ValueError, match="'kind' has 2 values"):
        write_report(tmp_path / "report.html", blobs.fitted, blobs.X, annotations={"kind": ["a", "b"]})
    assert not list(tmp_path.iterdir())
