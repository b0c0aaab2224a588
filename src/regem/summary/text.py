"""The summary of a fit, for a terminal."""

import textwrap

from regem.summary.words import Outline, Section, SummaryTable

WIDTH = 100
INDENT = "  "


class Summary(str):
    """Text that a notebook or a prompt shows as it would be printed."""

    __repr__ = str.__str__


def as_text(content: Outline) -> Summary:
    """The finding in plain words, each component's leading features, and how the fit went."""
    blocks = [
        _wrapped(" ".join([content.headline, *content.evidence])),
        "\n".join(_wrapped(f"Caution: {caution}", "", INDENT) for caution in content.cautions),
        *map(_section, content.sections),
        _wrapped(content.legend),
        "\n".join(_wrapped(note, "- ", INDENT) for note in content.notes),
    ]
    return Summary("\n\n".join(filter(None, blocks)))


def _wrapped(text: str, first: str = "", later: str = "") -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent=first, subsequent_indent=later, break_long_words=False, break_on_hyphens=False
    )


def _section(section: Section) -> str:
    prose = [_wrapped(text, INDENT, INDENT) for text in (section.gist, section.facts) if text]
    return "\n".join([section.title, *prose, *(_aligned(section.table) if section.table else [])])


def _aligned(table: SummaryTable) -> list[str]:
    lines = [table.header, *table.rows]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return [2 * INDENT + "   ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines]
