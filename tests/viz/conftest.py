import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import nn
from autograd import Value, log, sin

SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"
SPECIAL_LABELS = [
    "ends in \\",
    "<a> <b>",
    "m::w",
    "{a|b}",
    "</script>",
    "вес",
    r"\N \G \l \\",
    "&amp; &#65;",
    '"it\'s"',
    "$title ${x} 5%",
    "<!-- ]]>",
]


class ParsedSvg:
    """The nodes, edges and text of `source`, a Digraph or the path of an SVG file."""

    def __init__(self, source):
        svg = source.read_bytes() if isinstance(source, Path) else source.pipe(format="svg")
        groups = list(ElementTree.fromstring(svg).iter(f"{SVG_NAMESPACE}g"))
        self.nodes = [SvgGroup(group) for group in groups if group.get("class") == "node"]
        self.edges = [SvgGroup(group) for group in groups if group.get("class") == "edge"]
        self.text = SvgGroup(groups[0]).text
        self.width, self.height = (
            float(x) for x in groups[0].find(f".//{SVG_NAMESPACE}polygon").get("points").split()[2].split(",")
        )

    def get_node(self, name):
        (match,) = [node for node in self.nodes if node.lines[0] == name]
        return match

    def get_edge(self, tail, head):
        (match,) = [edge for edge in self.edges if edge.tooltip.startswith(f"{tail} → {head}")]
        return match


class SvgGroup:
    def __init__(self, group):
        self.lines = [(text.text or "").replace("\xa0", " ").strip() for text in group.iter(f"{SVG_NAMESPACE}text")]
        self.text = " ".join(self.lines)
        link, path, first_text = (group.find(f".//{SVG_NAMESPACE}{tag}") for tag in ("a", "path", "text"))
        self.tooltip = "" if link is None else link.get("{http://www.w3.org/1999/xlink}title", "")
        self.stroke = {} if path is None else path.attrib
        self.first_text_attributes = {} if first_text is None else first_text.attrib
        self.outline = group.find(f".//{SVG_NAMESPACE}polygon")

    @property
    def center_x(self):
        xs = [float(point.split(",")[0]) for point in self.outline.get("points").split()]
        return (min(xs) + max(xs)) / 2


@pytest.fixture
def parse_svg():
    return ParsedSvg


@pytest.fixture(params=SPECIAL_LABELS)
def label(request):
    return request.param


@pytest.fixture
def special_labels():
    return SPECIAL_LABELS


@pytest.fixture
def small_graph():
    x, y = Value(2.0, "x"), Value(5.0, "y")
    z = log(x) + x * y - sin(y)
    z.label = "z"
    return x, y, z


@pytest.fixture
def sigmoid_network():
    """The 3-3-3 sigmoid network of https://habr.com/ru/post/722422/, and its loss."""
    model = nn.MLP(3, [3, 3], activation="sigmoid", output="sigmoid", seed=0)
    model.load_state_dict(
        {
            "layers.0.weight": [[0.88, 0.39, 0.9], [0.37, 0.14, 0.41], [0.96, 0.5, 0.6]],
            "layers.0.bias": [0.23, 0.89, 0.08],
            "layers.1.weight": [[0.29, 0.57, 0.36], [0.73, 0.53, 0.68], [0.01, 0.02, 0.58]],
            "layers.1.bias": [0.78, 0.83, 0.8],
        }
    )
    loss = nn.mse(model([0.03, 0.72, 0.49]), [0.93, 0.74, 0.17])
    loss.label = "L"
    return model, loss


@pytest.fixture
def no_dot_program(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)


@pytest.fixture
def no_renderer(no_dot_program, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
