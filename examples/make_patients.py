"""Write simulated_patients.csv: 160 invented patients in two hidden subgroups, with 300 genes each."""

from pathlib import Path

import numpy as np
import pandas as pd

from regem.datasets import make_regression_mixture

data = make_regression_mixture(160, 300, n_informative=3, signal=4, noise_std=(0.5, 0.8), intercept=(12, 9))
table = pd.DataFrame(data.X + 8, columns=[f"gene_{j:03}" for j in range(1, 301)])
table.insert(0, "patient", [f"SIM{i:03}" for i in range(1, 161)])
table.insert(1, "sex", np.random.default_rng(0).choice(["female", "male"], 160))
table.insert(2, "response", data.y)
table.to_csv(Path(__file__).with_name("simulated_patients.csv"), index=False, float_format="%.2f")
for component, coef in enumerate(data.coef, 1):
    print(f"Subgroup {component}:", {f"gene_{j + 1:03}": round(float(coef[j]), 2) for j in np.flatnonzero(coef)})
