"""The unpenalised maxima of flexmix and of regem, on the example data that flexmix ships."""

from typing import NamedTuple

import numpy as np

import regem
from benchmarks.rscript import rscript


class Model(NamedTuple):
    """A model in R's terms. regem fits the columns that R makes of the same formulas."""

    data: str
    response: str
    terms: str
    family: str
    components: int = 2
    group: str = ""
    gate: str = ""
    shared: str = ""

    def __str__(self) -> str:
        formula = f"{self.response} ~ {self.terms}" + (f" \\| {self.group}" if self.group else "")
        extras = [f"{role} `{terms}`" for role, terms in (("gated by", self.gate), ("shared", self.shared)) if terms]
        return ", ".join([f"`{formula}`", self.family.replace("poisson", "Poisson"), *extras, f"k = {self.components}"])


TRIALS = Model("betablocker", "cbind(Deaths, Total - Deaths)", "1", "binomial", group="Center", shared="Treatment")
MODELS = (
    Model("NPreg", "yp", "x", "poisson"),
    Model("NPreg", "yp", "x", "poisson", group="id2"),
    Model("NPreg", "yn", "x + I(x^2)", "gaussian", gate="yb"),
    Model("bioChemists", "art", "fem + mar + kid5 + phd + ment", "poisson"),
    Model("bioChemists", "art", "kid5 + mar + ment", "poisson", gate="fem"),
    TRIALS,
    TRIALS._replace(components=3),
)


def maxima(model: Model) -> tuple[float, float]:
    """flexmix's log-likelihood and regem's. A gate or a shared term is one column, which R hands over last."""
    fixed = f"fix(fixed = ~ {model.shared}, " if model.shared else "("
    code = f"""
        data({model.data}); d <- {model.data}
        fit <- stepFlexmix({model.response} ~ {model.terms} {f"| {model.group}" if model.group else ""}, data = d,
            k = {model.components}, nrep = 3, verbose = FALSE, model = FLXMRglm{fixed}family = "{model.family}"),
            concomitant = {f"FLXPmultinom(~ {model.gate})" if model.gate else "NULL"},
            control = list(tolerance = 1e-10, minprior = 0, iter.max = 2000))
        y <- as.matrix(with(d, {model.response}))
        X <- model.matrix(~ {model.terms} + {model.gate or model.shared or 1}, d)[, -1]
        cbind(logLik(fit), y[, 1], rowSums(y), as.integer(with(d, {model.group or 0})), X)
    """
    (reference, y, trials, groups), X = np.split(rscript(code, ["flexmix"]).answer.T, [4])
    last = len(X) - 1
    options = {"gating_features": [last], "penalty_factors": {last: np.inf}} if model.gate else {}
    options |= {"shared_features": [last]} if model.shared else {}
    fit = regem.SparseRegressionMixture(model.components, penalty=None, family=model.family, **options).fit(
        X.T, y, groups=groups if model.group else None, trials=trials if model.family == "binomial" else None
    )
    return reference[0], fit.log_likelihood_


def maxima_beside_flexmix() -> list[dict[str, object]]:
    return [
        {"data": f"`{model.data}`", "model": model, "R": f"{theirs:.3f}", "regem": f"{ours:.3f}"}
        for model, (theirs, ours) in zip(MODELS, map(maxima, MODELS), strict=True)
    ]
