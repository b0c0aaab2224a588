"""Whether the subjects' intercepts are random at all, or follow from their columns.

A mixed model takes a subject's intercept to be independent of its columns. Where the columns act differently within
and between subjects, as when the rows are dilutions of one sample, it learns the slopes within subjects and leaves
the rest to the intercepts. It then predicts a new subject far worse than a regression with no random effects does.
"""

import numpy as np
from scipy import sparse

from regem.data.block import Block
from regem.data.design import Design
from regem.data.storage import DenseStorage
from regem.regression.problem import Problem
from regem.regression.ridge import best_ridge
from regem.regression.task import Start, Task

# The intercepts follow from the columns if the subjects' means of those predict this share of their variance. A
# weaker link, such as that of a level with the length of follow-up, is usual and leaves the mixed model the better one.
EXPLAINED_SHARE = 0.4
# At most this many subjects are looked at. With fewer than the least, chance could explain that share.
SUBJECTS = (20, 300)


def intercepts_follow_columns(problem: Problem, single: Start) -> bool:
    """Whether a ridge regression on the subjects' means predicts the mean residuals of held-out subjects.

    Only a plain Gaussian response has residuals on the scale of its intercepts.
    """
    task, rows = problem.starting_task(1), problem.rows
    sizes = np.bincount(rows.units, rows.row_weights)
    subjects = np.flatnonzero(sizes)
    if subjects.size < SUBJECTS[0] or not task.model.exact:
        return False
    shares = rows.row_weights / np.where(sizes > 0, sizes, 1)[rows.units]
    mean_of = sparse.csr_array((shares, (rows.units, np.arange(rows.n_rows))))[
        subjects[:: 1 + subjects.size // SUBJECTS[1]]
    ]
    residuals = mean_of @ (rows.y - rows.row_offsets - task.predictors(single)[0])
    means = np.hstack([mean_of @ slab.T for slab in problem.design.slabs()])
    between = Task(Design.unscaled(DenseStorage(means)), Block(y=residuals), task.model)
    held_out = best_ridge(between, np.arange(means.shape[1]), residuals, np.ones(residuals.size)).held_out
    return bool(np.mean((residuals - held_out) ** 2) < (1 - EXPLAINED_SHARE) * residuals.var())
