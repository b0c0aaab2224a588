"""Tables that have several columns for each sample, such as 'LFQ intensity A' and 'Peptides A', or 'A_TPM'.

The columns that share such a prefix or suffix form a block. Only one block can be fitted.
"""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from regem.errors import InputError
from regem.io.table import Table, counted

_SEPARATOR = re.compile(r"[ _.:|-]+")
# These words tell 'A_counts' and 'A_TPM', which measure one sample twice, from the samples 'A_before' and 'A_after'.
_QUANTITY = re.compile(
    r"(?<![a-z])(intensit(y|ies)|(max)?lfq|ibaq|peptides|psms?|spectr(a|al|um)|abundances?|quantity|area|ratio|score"
    r"|coverage|counts?|(num)?reads|tpm|fpkm|rpkm|cpm|(eff(ective)?)?length|norm(ali[sz]ed)?|signal|expression|beta"
    r"|detection|p[ .-]?val(ue)?|log2?)(?![a-z])",
    re.IGNORECASE,
)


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


def _blocks(affixes: dict[str, dict[str, int]]) -> list[str]:
    """The affixes that occur with all samples, where one of them at least names a quantity."""
    samples: set[str] = set()
    for affix, columns in affixes.items():
        if len(columns) > len(samples) and _QUANTITY.search(affix):
            samples = max(samples, {name for name in columns if not _QUANTITY.search(name)}, key=len)
    return [affix for affix, columns in affixes.items() if len(samples) > 1 and samples <= columns.keys()]


def one_block(table: Table, asked: str | None) -> Table:
    """A table with samples in its columns, reduced to its text and to the block that holds the measurements."""
    affixes = _affixes(table)
    blocks = _blocks(affixes)
    listed = ", ".join(map(repr, blocks))
    if asked is not None:
        named = [affix for affix in affixes if affix.casefold() == asked.strip(" _.:|-").casefold()]
        if not named:
            hint = f" The blocks are {listed}." if blocks else ""
            raise InputError(f"No column's name starts or ends with {asked!r}, for --block.{hint}")
        block = asked if asked in named else named[0]
    elif len(blocks) > 1:
        raise InputError(
            f"Each sample has several columns, in the blocks {listed}. Choose the one to fit with --block, as in "
            f'--block "{blocks[-1]}".'
        )
    elif blocks and 2 * len(affixes[blocks[0]]) > (~table.is_text).sum() > len(affixes[blocks[0]]):
        block = blocks[0]
    else:
        return table
    # 'Intensity' must not also take the columns of 'LFQ intensity'.
    longer = {j for other in blocks if len(other) > len(block) and block in other for j in affixes[other].values()}
    samples = {column: name for name, column in affixes[block].items() if column not in longer}
    labels = table.row_labels()
    kept = [*([] if labels is None or labels in samples else [labels]), *samples]
    note = f"The samples are the {counted(len(samples), 'column')} of the block {block!r}. The others were left out."
    header = [samples.get(column, table.names[column]) for column in kept]
    return replace(table.take(columns=np.array(kept)), header=header).noting(note)
