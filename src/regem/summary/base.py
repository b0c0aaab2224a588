"""What is said of every fit: its finding, what qualifies it, and how the fit went."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from regem.arrays import Array
from regem.engine.fitted import Fitted
from regem.engine.loop import Stop
from regem.errors import Argument, Setting
from regem.summary.words import Outline, Section, counted, listed, percent

F = TypeVar("F", bound=Fitted)

# A sentence names this many features, and a table lists this many.
NAMED = 4
TABULATED = 8
# A sentence leaves out what has less than this share of the leading effect.
LEAST_SHARE = 0.1
# A component with fewer rows than this, or than this many for each of its unshrunk slopes, may be a fluke.
FEWEST_ROWS = 10
FEWEST_ROWS_PER_SLOPE = 3
# More outliers than this share are a part of the data that the model does not describe.
MOST_OUTLIER_SHARE = 0.05


@dataclass(frozen=True)
class Description(ABC, Generic[F]):
    """A fitted value with the names of its columns and its response. A subclass adds to each list of sentences.

    `inference` is the result of `regem.infer`, if it is at hand.
    """

    fitted: F
    names: list[str]
    target: str
    spell: Callable[[Argument], str]
    inference: Any = None

    # What one of the fit's groups is called, and why a number of them that scores higher can have been passed over.
    noun: ClassVar[str]
    why_not_more: ClassVar[str]

    @cached_property
    def components(self) -> list[int]:
        """The components that are no copies."""
        return np.unique(self.fitted.originals).tolist()

    @cached_property
    def sizes(self) -> Array:
        """The training rows of each component. Those of a copy count for its original."""
        return np.bincount(self.fitted.originals[self.fitted.labels], minlength=self.fitted.n_components)

    @cached_property
    def subject_sizes(self) -> Array | None:
        """The same in subjects, if the rows came in groups that are no replicate measurements."""
        tally, originals = self.fitted.tally, self.fitted.originals
        if not tally.subjects or tally.n_samples is not None:
            return None
        return np.bincount(originals[list(tally.subjects)], list(tally.subjects.values()), originals.size).astype(int)

    @cached_property
    def undecided(self) -> Array:
        """The numbers of components over the chosen one that the rows are too few to accept or to rule out."""
        record = self.fitted.selection or {}
        numbers = record["n_components"][record["undecided"]] if "undecided" in record else np.empty(0, dtype=int)
        return numbers[numbers > self.fitted.n_components]

    @property
    def has_groups(self) -> bool:
        return len(self.components) > 1

    @property
    def converged(self) -> bool:
        return self.fitted.history.stop is Stop.CONVERGED

    def label(self, k: int) -> str:
        return f"{self.noun.title()} {k + 1}"

    def outline(self, notes: Sequence[str] = ()) -> Outline:
        """All that there is to say of the fit without its data. `notes` come after its own."""
        sections = list(self.sections())
        legend = " ".join(self.legend()) if any(section.table for section in sections) else ""
        return Outline(
            self.headline(), list(self.evidence()), list(self.cautions()), sections, legend, [*self.notes(), *notes]
        )

    @abstractmethod
    def headline(self) -> str:
        """The finding in one sentence."""

    @abstractmethod
    def sections(self) -> Iterator[Section]:
        """Each component in words and in a table."""

    @abstractmethod
    def legend(self) -> Iterator[str]:
        """What the figures in the sections mean."""

    def evidence(self) -> Iterator[str]:
        """The sentences that follow the headline."""
        if (record := self.fitted.selection) is None:
            return
        tried, scores, chosen = record["n_components"], record["score"], self.fitted.n_components
        if tried.size > 1:
            yield f"The data chose this answer among 1 to {tried.max()} {self.noun}s."
        if (higher := tried[(tried > chosen) & (scores > scores[tried == chosen].max(initial=-np.inf))]).size:
            reason = "the rows are too few to rule out chance" if higher[0] in self.undecided else self.why_not_more
            setting = self.spell(Setting("n_components", int(higher[0])))
            yield f"A larger number scores higher, but {reason}. To see that fit, use {setting}."

    def cautions(self) -> Iterator[str]:
        """What a reader must know before trusting the figures."""
        noun, owners = self.noun, self.fitted.originals
        if not self.converged:
            steps = counted(self.fitted.history.strengths.size, "step")
            yield f"The fit did not converge in {steps}, so none of these figures is final."
        for k in self.components:
            if (copies := np.flatnonzero(owners == k) + 1).size > 1:
                yield (
                    f"The data support only {len(self.components)} of the {owners.size} {noun}s asked for. "
                    f"{noun.title()}s {listed(copies)} are identical copies, and are shown here as one."
                )
        if not self.has_groups:
            return
        if self.fitted.selection is None:
            yield (
                f"The number of {noun}s was given, not tested, and data with no real groups can be split too. "
                f"Use {self.spell(Setting('n_components', 'auto'))} to test it."
            )
        for k in self.components:
            if self.sizes[k] < max(FEWEST_ROWS, FEWEST_ROWS_PER_SLOPE * (n_slopes := self.n_unshrunk_slopes(k))):
                load = f" for {counted(n_slopes, 'coefficient')}" if n_slopes else ""
                yield f"{self.label(k)} has only {counted(self.sizes[k], 'row')}{load}, so its figures are uncertain."
            elif self.subject_sizes is not None and (n_subjects := self.subject_sizes[k]) < FEWEST_ROWS:
                yield f"{self.label(k)} has only {counted(n_subjects, 'subject')}, so its figures are uncertain."

    def notes(self) -> Iterator[str]:
        """How the rows were treated, and how the fit went."""
        tally = self.fitted.tally
        if tally.n_copies:
            yield (
                f"Copies: {counted(tally.n_copies, 'row')}. A row that repeats another is no new evidence, so the two "
                "were counted once. If each is an observation of its own, see "
                f"{self.spell(Argument('frequency_weights'))}."
            )
        if tally.n_samples is not None:
            yield (
                f"The rows are replicate measurements of {counted(tally.n_samples, 'sample')}, each with one value of "
                f"{self.target}. Each sample was counted once."
            )
        if tally.n_observations is not None:
            yield f"The rows stand for {tally.n_observations:,.0f} observations. The sizes above count rows."
        if (outliers := self.fitted.outliers).any():
            many = outliers.mean() > MOST_OUTLIER_SHARE
            yield (
                f"Outliers: {outliers.sum():,} ({percent(outliers.mean())}). Such a row lies too far off to have a say "
                "in the fit. The sizes above include it."
                + (" So many suggest a group or a skew that the model lacks." if many else "")
            )
        if self.converged:
            yield f"The fit converged, at a log-likelihood of {self.fitted.log_likelihood:,.1f}."

    def n_unshrunk_slopes(self, k: int) -> int:
        return 0

    @property
    def _rows(self) -> str:
        rows = counted(self.fitted.labels.size, "row")
        return rows if self.subject_sizes is None else f"{counted(self.subject_sizes.sum(), 'subject')} ({rows})"

    def _split_into(self, groups: str) -> str:
        verb = "were split" if self.fitted.selection is None else "fall"
        return f"The {self._rows} {verb} into {len(self.components)} {groups}"

    def _title(self, k: int) -> str:
        size = f"{counted(self.sizes[k], 'row')} ({percent(self.sizes[k] / self.sizes.sum())})"
        if (subjects := self.subject_sizes) is not None:
            share = percent(subjects[k] / subjects.sum())
            size = f"{counted(subjects[k], 'subject')} ({share}), {counted(self.sizes[k], 'row')}"
        return f"{self.label(k)}: {size}" if self.has_groups else "All rows"

    def _extent(self, noun: str) -> str:
        """'3 of the 12 columns'."""
        used, total = int(self.fitted.support.sum()), self.fitted.support.size
        return f"{'every one' if used == total else f'{used:,}' if used else 'none'} of the {counted(total, noun)}"

    def _directions(self, values: Array, columns: Array, up: str, down: str) -> str:
        """'rises with a and b, and falls with c', for the first of the columns."""
        columns = columns[np.abs(values[columns]) >= LEAST_SHARE * np.abs(values[columns]).max()][:NAMED]
        sides = {up: columns[values[columns] > 0], down: columns[values[columns] < 0]}
        return ", and ".join(f"{verb} {listed(self.names[j] for j in at)}" for verb, at in sides.items() if at.size)

    def _missing(self, shares: Array, treatment: str) -> Iterator[str]:
        if n_columns := int(np.count_nonzero(shares)):
            worst = listed(f"{self.names[j]} ({percent(shares[j])})" for j in leading(shares, NAMED))
            yield (
                f"Missing: {counted(round(shares.sum() * self.sizes.sum()), 'value')} ({percent(shares.mean())}) in "
                f"{counted(n_columns, 'column')}{', most in' if n_columns > NAMED else ':'} {worst}. "
                f"No row was dropped for that: {treatment}, which assumes that values are missing at random."
            )


def leading(scores: Array, most: int) -> Array:
    """The positions of the largest positive scores, largest first."""
    positive = np.flatnonzero(scores > 0)
    return positive[np.argsort(-scores[positive], kind="stable")[:most]]
