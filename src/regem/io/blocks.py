"""Tables that have several columns for each sample, such as 'LFQ intensity A' and 'Peptides A', or 'A_TPM'.

The columns that share such a prefix or suffix form a block. Only one block can be fitted.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from regem.errors import InputError
from regem.io.table import Table, quoted
from regem.summary.words import counted

_SEPARATOR = re.compile(r"[ _.:|-]+")
# These words tell 'A_counts' and 'A_TPM', which measure one sample twice, from the samples 'A_before' and 'A_after'.
_QUANTITY = re.compile(
    r"(?<![a-z])(intensit(y|ies)|(max)?lfq|ibaq|peptides|psms?|spectr(a|al|um)|abundances?|quantity|area|height|ratio"
    r"|score|coverage|counts?|(num)?reads|tpm|fpkm|rpkm|cpm|(eff(ective)?)?length|raw|normali[sz]ed|signal|expression"
    r"|concentration|detection|p?[ .-]?val(ue)?|mean|std(ev|err)|error|flag|log2?)(?![a-z\d])",
    re.IGNORECASE,
)
# What a user gives to --block to say that every column is a sample.
NO_BLOCKS = "none"


def _affixes(table: Table) -> dict[str, dict[str, int]]:
    """For each prefix or suffix of a number column's name, the column of every remainder."""
    affixes: dict[str, dict[str, int]] = defaultdict(dict)
    for column in np.flatnonzero(~table.is_text).tolist():
        name = table.names[column]
        for gap in _SEPARATOR.finditer(name):
            start, end = name[: gap.start()], name[gap.end() :]
            if start and end:
                affixes[start][end] = affixes[end][start] = column
    return affixes


def _blocks(table: Table, affixes: dict[str, dict[str, int]]) -> list[str]:
    """The affixes that occur with all samples, where they stand for different quantities.

    That shows in a name, or in that one block has whole numbers and another has not.
    """
    whole = (np.isnan(table.numbers) | (table.numbers == table.numbers.round())).all(axis=0)
    kinds: dict[frozenset[str], set[bool]] = defaultdict(set)
    candidates = []
    for affix, columns in affixes.items():
        if len(names := frozenset(name for name in columns if not _QUANTITY.search(name))) > 1:
            if len(own := set(whole[list(columns.values())])) == 1:
                kinds[names] |= own
            if _QUANTITY.search(affix) or len(kinds[names]) > 1:
                candidates.append(names)
    samples = max(candidates, key=len, default=None)
    return [affix for affix, columns in affixes.items() if samples and samples <= columns.keys()]


def _without_overall_columns(table: Table, block: Collection[int]) -> Table:
    """Beside a single block, a column such as 'Unique peptides' or 'id' describes the row and is no sample."""
    overall = [
        column
        for column, name in enumerate(table.names)
        if column and column not in block and not table.is_text[column] and (_QUANTITY.search(name) or name == "id")
    ]
    note = f"Left out as descriptions, not samples: {quoted(table.names[column] for column in overall)}."
    return table.take(columns=np.delete(np.arange(len(table.names)), overall)).noting(note) if overall else table


def one_block(table: Table, asked: str | None) -> Table:
    """A table with samples in its columns, reduced to its text and to the block that holds the measurements."""
    if asked == NO_BLOCKS:
        return table
    affixes = _affixes(table)
    blocks = _blocks(table, affixes)
    listed = ", ".join(map(repr, blocks))
    if asked is None:
        if len(blocks) > 1:
            raise InputError(
                f"Each sample has several columns, in the blocks {listed}. Give the one to fit to --block. If every "
                f"column is a sample of its own, pass --block {NO_BLOCKS}."
            )
        return _without_overall_columns(table, set(affixes[blocks[0]].values())) if blocks else table
    named = [affix for affix in affixes if affix.casefold() == asked.strip(" _.:|-").casefold()]
    if not named:
        hint = f" The blocks are {listed}." if blocks else ""
        raise InputError(f"No column's name starts or ends with {asked!r}, for --block.{hint}")
    block = asked if asked in named else named[0]
    # 'Intensity' must not also take the columns of 'LFQ intensity'.
    longer = {j for other in blocks if len(other) > len(block) and block in other for j in affixes[other].values()}
    samples = {column: name for name, column in affixes[block].items() if column not in longer}
    labels = table.row_labels()
    kept = [*([] if labels is None or labels in samples else [labels]), *samples]
    note = f"The samples are the {counted(len(samples), 'column')} of the block {block!r}. The others were left out."
    header = [samples.get(column, table.names[column]) for column in kept]
    return replace(table.take(columns=np.array(kept)), header=header).noting(note)
