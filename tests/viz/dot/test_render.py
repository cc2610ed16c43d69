import subprocess
import sys
from pathlib import Path

import graphviz
import pytest

import viz


@pytest.mark.parametrize(
    ("name", "signature"), [("z.svg", b"<?xml"), ("z.PNG", b"\x89PNG"), ("граф.pdf", b"%PDF"), ("z.dot", b"digraph")]
)
def test_save_selects_the_format_by_suffix_without_the_dot_program(
    small_graph, tmp_path, no_dot_program, name, signature
):
    viz.save(viz.draw(small_graph[2]), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(signature)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_pipe_and_render_work_without_the_dot_program(small_graph, tmp_path, no_dot_program):
    digraph = viz.draw(small_graph[2])
    assert "<svg" in digraph.pipe(format="svg", encoding="utf-8")
    assert Path(digraph.render(tmp_path / "z", format="png", cleanup=True)).read_bytes().startswith(b"\x89PNG")
    assert "<svg" in Path(digraph.copy().render(outfile=tmp_path / "other.svg")).read_text(encoding="utf-8")


def test_dot_program_is_preferred_when_installed(small_graph, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: f"/bin/{name}")
    monkeypatch.setattr(graphviz, "pipe", lambda engine, format, data: f"{engine} {format} ".encode() + data)
    digraph = viz.draw(small_graph[2])
    viz.save(digraph, tmp_path / "z.svg")
    assert (tmp_path / "z.svg").read_bytes() == f"dot svg {digraph.source}".encode()


def test_missing_renderer_allows_dot_source_and_error_names_the_extra(small_graph, tmp_path, no_renderer):
    digraph = viz.draw(small_graph[2])
    viz.save(digraph, tmp_path / "z.dot")
    assert (tmp_path / "z.dot").read_text(encoding="utf-8") == digraph.source
    (tmp_path / "z.svg").write_text("previous content")
    for call in (
        lambda: viz.save(digraph, tmp_path / "z.svg"),
        lambda: viz.explore(small_graph[2], tmp_path / "z.svg"),
    ):
        with pytest.raises(ImportError, match=r"\[render\]"):
            call()
    assert (tmp_path / "z.svg").read_text() == "previous content"
    text = digraph._repr_mimebundle_()["text/plain"]
    assert "[render]" in text
    assert digraph.source in text


def test_invalid_graph_or_suffix_raises_and_writes_no_file(small_graph, tmp_path):
    with pytest.raises(ValueError, match=r"\.svg, \.png, \.pdf, \.dot"):
        viz.save(viz.draw(small_graph[2]), tmp_path / "z.jpg")
    with pytest.raises(TypeError, match=r"viz\.save\(viz\.draw\(value\)"):
        viz.save(small_graph[2], tmp_path / "z.svg")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_importing_viz_imports_no_optional_dependency():
    script = "import sys, viz; print(*{'matplotlib', 'pygraphviz', 'numpy', 'llvmlite'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", script], cwd=Path(viz.__file__).parents[1]).strip()
