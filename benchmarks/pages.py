"""Replace a table of the manual, which stands between ``<!-- table: NAME -->`` and ``<!-- end of table -->``."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def write_table(name: str, text: str, docs: Path = DOCS) -> str:
    """Put the text into the page that marks the table, and return a sentence that says which page that was."""
    marked = re.compile(rf"^(<!-- table: {re.escape(name)} -->)$.*?^(<!-- end of table -->)$", re.MULTILINE | re.DOTALL)
    for page in sorted(docs.glob("*.md")):
        content, found = marked.subn(lambda match: f"{match[1]}\n\n{text}\n\n{match[2]}", page.read_text("utf-8"))
        if found:
            page.write_text(content, "utf-8")
            return f"Written to {page.name}."
    return f"Not written: no page has the line <!-- table: {name} -->."
