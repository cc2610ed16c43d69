"""The training examples, run as scripts."""

import gzip
import re
import runpy
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    def run_script(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr()

    return run_script


def test_single_neuron(run_example):
    output = run_example("single_neuron").out
    assert re.findall(r"= (\d\.\d+)", output) == ["2.05627087257", "2.05841013042", "2.50135839721"]
    assert output.count("lies above") == 2


def test_logic_gates(run_example):
    assert re.findall("(?:not )?learnt", run_example("logic_gates").out) == ["learnt", "learnt", "not learnt", "learnt"]


def test_two_moons(run_example):
    assert float(re.search(r"right on (.*)%", run_example("two_moons").out)[1]) > 96


def test_physics_informed(run_example):
    assert float(re.search(r"Largest error: (.*)", run_example("physics_informed").out)[1]) < 0.03


def encode_idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.astype("u1").tobytes()


def make_digit_files(split, count):
    """Return IDX files of 3 x 4 images in which the pixel at the label's index is bright."""
    labels = np.arange(count) % 10
    images = 200 * np.eye(12)[labels] + np.random.default_rng(count).integers(0, 20, (count, 12))
    return {
        f"{split}-images-idx3-ubyte": encode_idx(images.reshape(-1, 3, 4)),
        f"{split}-labels-idx1-ubyte": encode_idx(labels),
    }


FILES = make_digit_files("train", 1000) | make_digit_files("t10k", 30)
IMAGES, LABELS, TEST_IMAGES, _ = FILES


@pytest.mark.parametrize(
    ("rename", "pack"),
    [
        (str, bytes),
        ("{}.gz".format, gzip.compress),
        ("{}.gz".format, bytes),
        (lambda n: n.replace("-idx", ".idx"), bytes),
    ],
    ids=["plain", "gzipped", "unpacked by a browser", "dotted names"],
)
def test_mnist(rename, pack, run_example, tmp_path):
    for name, content in FILES.items():
        (tmp_path / rename(name)).write_bytes(pack(content))
    output = run_example("mnist", tmp_path)
    assert "Test accuracy: 100.00% of 30 images" in output.out
    assert "100%" in output.err


CORRUPTIONS = {
    "missing": (LABELS, None, "has no train-labels-idx1-ubyte"),
    "empty": (IMAGES, b"", "only 0 bytes"),
    "truncated": (IMAGES, FILES[IMAGES][:-1], "promises 12,000 bytes, but 11,999 follow"),
    "too long": (LABELS, FILES[LABELS] + b"\n", "promises 1,000 bytes, but 1,001 follow"),
    "gzip truncated": (IMAGES, gzip.compress(FILES[IMAGES])[:-20], "truncated or damaged"),
    "gzip corrupted": (IMAGES, gzip.compress(FILES[IMAGES])[:10] + b"\xff" * 99, "truncated or damaged"),
    "wrong checksum": (IMAGES, gzip.compress(FILES[IMAGES])[:-8] + bytes(8), "truncated or damaged"),
    "a web page": (IMAGES, b"<html>404 Not Found</html>", "not an IDX file"),
    "swapped": (IMAGES, FILES[LABELS], "not an IDX file of bytes in 3"),
    "oversized header": (IMAGES, b"\0\0\x08\x03" + b"\xff" * 12, "but 0 follow"),
    "no images": (IMAGES, encode_idx(np.zeros((0, 3, 4))), "holds no data"),
    "too few labels": (LABELS, encode_idx(np.zeros(7)), "1,000 images but 7 labels"),
    "label too large": (LABELS, encode_idx(np.full(1000, 26)), "go up to 26"),
    "another size": (TEST_IMAGES, encode_idx(np.zeros((30, 2, 2))), "12 pixels, but the t10k images have 4"),
}


@pytest.mark.parametrize("case", CORRUPTIONS)
def test_mnist_reports_a_corrupted_file(case, run_example, tmp_path):
    file_name, content, message = CORRUPTIONS[case]
    for name, data in (FILES | {file_name: content}).items():
        if data is not None:
            (tmp_path / name).write_bytes(data)
    with pytest.raises(SystemExit, match=message):
        run_example("mnist", tmp_path)
