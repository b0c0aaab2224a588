"""Draw docs/images/survival-*.png by running the examples of survival.md."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parents[1]

with TemporaryDirectory() as folder:
    os.chdir(folder)
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", (DOCS / "survival.md").read_text("utf-8"), re.M | re.S)), {})
    os.chdir(DOCS)
study, subgroups = map(pyplot.figure, pyplot.get_fignums())
study.axes[1].set(xlim=(0, None), ylim=(0, 1.02), xlabel="Days", title="A patient with the median values")
study.axes[1].spines[["top", "right"]].set_visible(False)
study.axes[0].set_title("All patients")
study.savefig(DOCS / "images" / "survival-study.png", dpi=85)
subgroups.savefig(DOCS / "images" / "survival-subgroups.png", dpi=75)
