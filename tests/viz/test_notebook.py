"""The display data that a Jupyter kernel emits for each viz function."""

import base64
import html
from pathlib import Path
from xml.etree import ElementTree

import pytest
from ipykernel.kernelspec import install
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

import viz

pytestmark = pytest.mark.slow

LABEL = "</script> {a|b} вес \\"
CELLS = {
    "setup": f"""
import shutil, sys
import nn, viz
from autograd import Value, sin
x = Value(2.0, {LABEL!r})
z = x * sin(x)
z.backward()
model, xs, ys = nn.MLP(2, [3, 1], seed=0), [[0, 0], [1, 1]], [0, 1]
history = nn.fit(model, xs, ys, epochs=3, progress=False)
""",
    "draw": "viz.draw(z)",
    "draw_network": "viz.draw_network(model)",
    "explain": "viz.explain(z, x)",
    "explore": "viz.explore(z)",
    "plot_history": "viz.plot_history(history);",
    "plot_decision_boundary": "viz.plot_decision_boundary(model, xs, ys);",
    "no renderer": "shutil.which, sys.modules['pygraphviz'] = lambda name: None, None\nviz.draw(z)",
}


@pytest.fixture(scope="module")
def cell_outputs(tmp_path_factory):
    """Map each cell name to its single output, keyed by MIME type."""
    jupyter_directory = tmp_path_factory.mktemp("jupyter")
    notebook = new_notebook(cells=[*map(new_code_cell, CELLS.values())])
    with pytest.MonkeyPatch.context() as patch:
        # A dedicated kernel spec, since "python3" may refer to another environment, with other settings.
        install(kernel_name="valuegrad", prefix=str(jupyter_directory))
        patch.setenv("JUPYTER_PATH", str(jupyter_directory / "share" / "jupyter"))
        patch.setenv("IPYTHONDIR", str(jupyter_directory))
        patch.delenv("MPLBACKEND", raising=False)
        NotebookClient(notebook, kernel_name="valuegrad", timeout=120).execute(cwd=Path(viz.__file__).parents[1])
    outputs = {name: [out.data for out in cell.outputs if "data" in out] for name, cell in zip(CELLS, notebook.cells)}
    assert [len(displays) for displays in outputs.values()] == [0] + [1] * (len(CELLS) - 1)
    return {name: displays[0] for name, displays in outputs.items() if displays}


@pytest.mark.parametrize(("cell", "expected_text"), [("draw", LABEL), ("draw_network", "3 × relu")])
def test_drawings_display_as_svg(cell_outputs, cell, expected_text):
    assert expected_text in ElementTree.fromstring(cell_outputs[cell]["image/svg+xml"]).itertext()


def test_explanation_displays_as_latex_with_a_text_fallback(cell_outputs):
    assert r"\dfrac{\partial \text{out}}" in cell_outputs["explain"]["text/latex"]
    assert f"∂out/∂{LABEL} = " in cell_outputs["explain"]["text/plain"]


def test_explorer_displays_as_an_iframe_with_the_escaped_page(cell_outputs):
    iframe = cell_outputs["explore"]["text/html"]
    assert iframe.count("<") == 2
    assert html.escape(LABEL) in html.unescape(iframe)


@pytest.mark.parametrize("cell", ["plot_history", "plot_decision_boundary"])
def test_plots_display_as_png(cell_outputs, cell):
    assert base64.b64decode(cell_outputs[cell]["image/png"]).startswith(b"\x89PNG")


def test_missing_renderer_displays_the_install_hint_and_dot_source(cell_outputs):
    assert list(cell_outputs["no renderer"]) == ["text/plain"]
    assert "[render]" in cell_outputs["no renderer"]["text/plain"]
    assert "digraph" in cell_outputs["no renderer"]["text/plain"]
