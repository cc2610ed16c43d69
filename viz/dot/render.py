"""Rendering of DOT source with the `dot` program, or with pygraphviz's bundled Graphviz as a fallback."""

import os
import shutil
from pathlib import Path
from typing import Any

import graphviz

SUFFIXES = (".svg", ".png", ".pdf", ".dot")


class NoRendererError(ImportError):
    """Neither the `dot` program nor pygraphviz is installed."""


def render_graph(graph: Any, format: str) -> bytes:
    """Return the Graphviz `graph` rendered in `format`, such as "svg", or raise NoRendererError."""
    if shutil.which("dot"):
        return bytes(graphviz.pipe(graph.engine, format, graph.source.encode()))
    try:
        import pygraphviz
    except ImportError:
        raise NoRendererError(
            'Rendering needs Graphviz. Install the extra "render" (pip install ".[render]" in valuegrad\'s source '
            "directory) or the dot program. The DOT source, in .source or a .dot file, needs neither."
        ) from None
    return bytes(pygraphviz.AGraph(string=graph.source).draw(format=format, prog=graph.engine))


class Digraph(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that also pipes, renders and displays without the `dot` program."""

    def pipe(self, format: str | None = None, *args: Any, encoding: str | None = None, **options: Any) -> Any:
        """Return the graph rendered in `format`: bytes, or a string if `encoding` is given."""
        if args or options:  # only the dot program supports these
            return super().pipe(format, *args, encoding=encoding, **options)
        image = render_graph(self, format or self.format)
        return image.decode(encoding) if encoding else image

    def _render(self, engine: str, format: str, filepath: str, outfile: Any = None, **options: Any) -> str:
        if shutil.which("dot"):
            return str(graphviz.render(engine, format, filepath, outfile=outfile, **options))
        output_path = Path(outfile or f"{filepath}.{format}")
        output_path.write_bytes(render_graph(self, format))
        return str(output_path)

    def _repr_mimebundle_(self, *args: Any, **options: Any) -> Any:
        try:
            return super()._repr_mimebundle_(*args, **options)
        except NoRendererError as error:
            return {"text/plain": f"{error}\n\n{self.source}"}


def save(graph: graphviz.Digraph, path: str | os.PathLike[str]) -> None:
    """Write a drawing to a file.

    Args:
        graph: The result of `draw` or `draw_network`.
        path: The output file. Its suffix selects the format: .svg, .png, .pdf or .dot.

    Raises:
        ImportError: The format is not .dot, and neither the `dot` program nor the extra "render" is installed.

    Example:
        viz.save(viz.draw(loss), "loss.svg")
    """
    if not isinstance(graph, (graphviz.Digraph, graphviz.Graph)):
        raise TypeError(
            f"graph must be the result of viz.draw or viz.draw_network, but got {type(graph).__name__}. "
            "Save a Value with viz.save(viz.draw(value), path), and a plot with axes.figure.savefig(path)."
        )
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise ValueError(f"The suffix of path must be one of {', '.join(SUFFIXES)}, but path is {os.fspath(path)!r}.")
    Path(path).write_bytes(graph.source.encode() if suffix == ".dot" else render_graph(graph, suffix[1:]))
