"""Each example runs in a subprocess or kernel, and produces the expected output and files."""

import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest
from ipykernel.kernelspec import install
from nbclient import NotebookClient

import autograd

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
SCRIPTS = sorted(path.stem for path in EXAMPLES.glob("*.py") if path.stem != "mnist")  # mnist needs a data set
TOUR = EXAMPLES / "tour.ipynb"
CHECKS = {}  # output assertions, by script name


def register_check(function):
    CHECKS[function.__name__.removeprefix("check_")] = function
    return function


def parse_rows(prefix, output_text):
    """Return the floats on each line of `output_text` that begins with `prefix`."""
    remainders = re.findall(rf"^\s*{re.escape(prefix)}  (.*)", output_text, re.MULTILINE)
    return [[float(token) for token in re.findall(r"-?\d+\.\d+", remainder)] for remainder in remainders]


@register_check
def check_rules(output_text, output_directory):
    for rule in ("power", "sum", "product", "quotient", "chain", "exponent"):
        ((by_formula, by_grad),) = parse_rows(rule, output_text)
        assert by_formula == by_grad
    assert "dy/du · 3 = 39" in output_text
    assert "32 48 48 24 0" in output_text


@register_check
def check_ode_fit(output_text, output_directory):
    for rate in ("prey births", "predation", "predator deaths", "predator births"):
        ((true, fitted),) = parse_rows(rate, output_text)
        assert fitted == pytest.approx(true, rel=0.03)


@register_check
def check_option_sensitivities(output_text, output_directory):
    names = ("Black-Scholes", "kinked payoff", "smoothed over 1", "smoothed over 0.01")
    exact, kinked, smoothed, narrow = (parse_rows(name, output_text)[0] for name in names)
    assert kinked[:5] == pytest.approx([*exact[:4], 0], rel=0.02)
    assert smoothed[:5] == pytest.approx(exact[:5], rel=0.02)
    assert narrow[5] > 5 * smoothed[5]  # gamma's standard error


@register_check
def check_worked_example(output_text, output_directory):
    assert parse_rows("hidden", output_text) == [[0.726750911, 0.769022513, 0.681961335]]
    assert parse_rows("output", output_text) == [
        [0.842189045, 0.903072871, 0.771744079],
        [0.913047169, 0.741592957, 0.173072228],
    ]
    assert [row[0] for row in parse_rows("hidden W[0]", output_text)] == [0.879999678, 0.881449843]
    assert [row[0] for row in parse_rows("output W[0]", output_text)] == [0.290056544, 0.480573892]
    assert "cost" in (output_directory / "worked_example.svg").read_text(encoding="utf-8")


@pytest.fixture
def output_directory(tmp_path, monkeypatch):
    """An empty directory, with PYTHONPATH set so that subprocesses import the build under test."""
    monkeypatch.setenv("PYTHONPATH", str(Path(autograd.__file__).parents[1]))
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("name", SCRIPTS)
def test_script_runs_and_produces_the_expected_output(name, output_directory, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    command = [sys.executable, "-X", "utf8", "-W", "error", EXAMPLES / f"{name}.py"]
    result = subprocess.run(command, cwd=output_directory, capture_output=True, encoding="utf-8", timeout=300)
    assert result.returncode == 0, result.stderr
    output_files = [path for path in output_directory.rglob("*") if path.is_file()]
    assert result.stdout.strip() or output_files
    assert not re.search(r"\bnan\b", result.stdout)
    assert all(path.stat().st_size for path in output_files)
    assert all(ElementTree.parse(path).getroot().tag.endswith("svg") for path in output_files if path.suffix == ".svg")
    if name in CHECKS:
        CHECKS[name](result.stdout, output_directory)


def test_every_check_names_an_existing_script():
    assert CHECKS.keys() <= set(SCRIPTS)


def test_no_example_imports_numpy():
    paths = [*EXAMPLES.glob("*.py"), TOUR]
    assert [path.name for path in paths if re.search(r"(import|from) numpy", path.read_text(encoding="utf-8"))] == []


def test_tour_is_stored_without_outputs():
    tour = nbformat.read(TOUR, as_version=4)
    nbformat.validate(tour)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in tour.cells)


@pytest.mark.slow
def test_tour_runs_and_produces_the_expected_output(output_directory, monkeypatch):
    # A dedicated kernel spec, since "python3" may refer to another environment.
    install(kernel_name="valuegrad", prefix=str(output_directory))
    monkeypatch.setenv("JUPYTER_PATH", str(output_directory / "share" / "jupyter"))
    monkeypatch.setenv("IPYTHONDIR", str(output_directory))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    tour = nbformat.read(TOUR, as_version=4)
    NotebookClient(tour, kernel_name="valuegrad", timeout=120).execute(cwd=output_directory)

    outputs = [output for cell in tour.cells for output in cell.get("outputs", [])]
    mime_types = [mime_type for output in outputs for mime_type in output.get("data", {})]
    assert [mime_types.count(mime_type) for mime_type in ("image/svg+xml", "text/latex", "image/png")] == [2, 1, 2]
    text = "".join(output.get("text") or output.data.get("text/plain", "") for output in outputs)
    assert "dz/dx = 5.5, dz/dy = 1.7163" in text
    assert "Gradient check passed" in text
    assert "minimum near (1.000, 1.000)" in text
    assert int(re.search(r"(\d+) of 100 unseen", text)[1]) >= 90
    assert "same predictions after loading: True" in text
