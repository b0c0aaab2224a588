"""A plot as an image that a page can hold."""

import base64
import io
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG

from regem.report.plots.style import ElasticFigure
from regem.threads import ignoring_warnings

# The inches of a plot's axes, without its labels, when it has a line to itself and when it shares one.
WIDE, NARROW = 6.4, 3.0
MARGIN = 0.08
DOTS_PER_INCH = 150

# The browser draws the text, which is faster, and shows scripts that Matplotlib's font lacks.
_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "regem", "font.size": 9.5, "axes.titlesize": "medium"}


class RenderedPlot(NamedTuple):
    """`source` is a data URL, and `description` stands in for the picture where it cannot be seen."""

    source: str
    description: str


def picture(draw: Callable[[Axes], object], description: str, width: float = WIDE) -> RenderedPlot:
    """Draw on new axes, whatever the user's Matplotlib settings are."""
    with matplotlib.rc_context(), ignoring_warnings("Glyph .* missing from|Matplotlib currently does not support"):
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS)
        figure, svg = ElasticFigure(figsize=(width, width), dpi=72), io.BytesIO()
        FigureCanvasSVG(figure)
        draw(figure.add_axes((0, 0, 1, 0.85)))
        # Cutting the picture to what was drawn costs a third of what a layout engine does.
        bounds = figure.get_tightbbox().padded(MARGIN)
        figure.savefig(svg, format="svg", bbox_inches=bounds, dpi=DOTS_PER_INCH, metadata={"Date": None})
    return RenderedPlot(f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}", description)
