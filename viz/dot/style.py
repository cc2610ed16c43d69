"""Colors and markup shared by all drawings. All escaping of text for DOT is done here."""

import html
import math
from collections.abc import Iterable, Sequence

import graphviz

from viz.dot.render import Digraph

# Blue and orange are distinguishable with every common color vision deficiency.
POSITIVE, NEGATIVE, NONFINITE, UNSIGNED = "#1f6fb2", "#c85a00", "#b0145a", "#5d6470"
FOREGROUND, MUTED, INACTIVE, BORDER = "#1d2733", "#66727f", "#98a2ad", "#8793a0"
LEAF_FILL, OPERATION_FILL, ROOT_FILL, NEURON_FILL = "#e2f1e7", "#eceff4", "#fdf0c8", "#ebe6f7"
INACTIVE_FILL, NONFINITE_FILL = "#f8f9fa", "#fde0ec"
FONT = "Helvetica,Arial,sans-serif"


def create_digraph(**graph_attributes: str) -> Digraph:
    """Return an empty Digraph with the shared style, overridden by `graph_attributes`."""
    # Graphviz rounds glyph widths to whole pixels. At these font sizes digits need no rounding, so they align in SVG.
    common = {"fontname": FONT, "fontcolor": FOREGROUND}
    return Digraph(
        "valuegrad",
        graph_attr=common | {"rankdir": "LR", "pad": "0.2", "bgcolor": "white", "tooltip": " "} | graph_attributes,
        node_attr=common | {"shape": "plain", "fontsize": "13.5"},
        edge_attr=common | {"fontsize": "12", "color": BORDER, "arrowsize": "0.6"},
    )


def format_text(text: str, color: str = "", font_size: int = 0, bold: bool = False) -> str:
    """Escape and style `text` for an HTML-like label, in which Graphviz expands tags, entities and \\N."""
    markup = html.escape(text or " ", quote=False).replace("\\", "\\\\")
    markup = f"<b>{markup}</b>" if bold else markup
    attributes = (f' color="{color}"' if color else "") + (f' point-size="{font_size}"' if font_size else "")
    return f"<font{attributes}>{markup}</font>" if attributes else markup


def format_tooltip(*lines: str) -> str:
    """Escape and join `lines` for a tooltip, in which Graphviz expands backslashes twice."""
    return str(graphviz.nohtml("&#10;".join(html.escape(line).replace("\\", "\\" * 4) for line in lines)))


def format_cell(markup: str, **attributes: object) -> str:
    """Wrap `markup`, which is already escaped, in a <td> element with `attributes`."""
    return f"<td{_format_attributes(attributes)}>{markup}</td>"


def format_table(rows: Iterable[Sequence[str]], **attributes: object) -> str:
    """Wrap `rows` of cells in a <table> element with `attributes`. The default has no borders or spacing."""
    attributes = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 0} | attributes
    return f"<table{_format_attributes(attributes)}>{''.join('<tr>' + ''.join(row) + '</tr>' for row in rows)}</table>"


def _format_attributes(attributes: dict[str, object]) -> str:
    return "".join(f' {name}="{value}"' for name, value in attributes.items())


def get_color(x: float | None, signed: bool = True) -> str:
    """Return the color that encodes the sign of `x`. `signed` is False if `x` is a root mean square."""
    if not x:
        return INACTIVE
    if not math.isfinite(x):
        return NONFINITE
    return UNSIGNED if not signed else POSITIVE if x > 0 else NEGATIVE


def find_max_magnitude(values: Iterable[float | None]) -> float:
    """Return the largest finite, nonzero magnitude in `values`, or 1 if there is none."""
    return max((abs(x) for x in values if x and math.isfinite(x)), default=1.0)


def get_edge_style(x: float | None, scale: float, max_width: float = 3.6, signed: bool = True) -> dict[str, str]:
    """Return edge attributes that encode `x`: its sign as color, and its magnitude as width, `max_width` at `scale`."""
    if not x:
        return {"color": INACTIVE, "style": "dashed", "penwidth": "0.9"}
    fraction = math.sqrt(abs(x) / scale) if math.isfinite(x) else 1.0  # the square root keeps small values visible
    width = 0.5 + (max_width - 0.5) * fraction
    return {"color": get_color(x, signed), "penwidth": f"{width:.2f}", "arrowsize": f"{0.75 - 0.07 * width:.2f}"}


def add_legend(digraph: Digraph, entries: Sequence[tuple[str, str]], notes: Sequence[str]) -> None:
    """Caption `digraph` with one row of (color, description) `entries`, followed by a line for each of `notes`."""
    swatches = [format_text("▬ ", color) + format_text(f"{text}\N{EM SPACE}", MUTED) for color, text in entries]
    lines = ["".join(swatches)] * bool(entries) + [format_text(note, MUTED) for note in notes]
    rows = [[format_cell("", height=8)], *([format_cell(line)] for line in lines)]
    digraph.attr(label=f"<{format_table(rows, cellpadding=1)}>", labelloc="b", fontsize="11")
