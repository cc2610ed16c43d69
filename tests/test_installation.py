"""Installs a copy of the checkout with pip, which downloads the build requirements."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest

import autograd

CHECKOUT = Path(__file__).parents[1]

pytestmark = pytest.mark.slow

PROGRAM = """
import json, site, sys
site.addsitedir(sys.argv[1])
import autograd
from importlib.metadata import version
x = autograd.Value(3.0)
(x * x).backward()
print(json.dumps([autograd.__file__, autograd.NATIVE, version("valuegrad"), x.grad]))
"""


@pytest.fixture
def source_directory(tmp_path):
    directory = tmp_path / "source"
    for package in ("autograd", "nn", "viz"):
        shutil.copytree(CHECKOUT / package, directory / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, directory)
    return directory


def install_package(target_directory, *arguments, **environment):
    command = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", target_directory]
    subprocess.run([*command, *arguments], env=os.environ | environment, check=True, timeout=600)


def inspect_installation(target_directory):
    """Return the import root, NATIVE, the distribution's version and a gradient, from an isolated interpreter."""
    output = subprocess.check_output([sys.executable, "-I", "-S", "-c", PROGRAM, target_directory], timeout=600)
    module_path, *results = json.loads(output)
    return Path(module_path).parents[1], *results


def find_extensions(directory):
    return [path for path in directory.rglob("*") if path.name.endswith(tuple(EXTENSION_SUFFIXES))]


@pytest.mark.skipif(sys.platform == "win32", reason="MSVC builds ignore CC")
@pytest.mark.parametrize("compiler", ["/nonexistent", "false"])
def test_without_a_compiler_the_engine_is_interpreted_despite_an_earlier_build(compiler, source_directory, tmp_path):
    build_directory = source_directory / "build" / f"lib.{sysconfig.get_platform()}-{sys.implementation.cache_tag}"
    stale_extension = build_directory / "autograd" / "engine" / f"value{EXTENSION_SUFFIXES[0]}"
    stale_extension.parent.mkdir(parents=True)
    stale_extension.touch()
    target_directory = tmp_path / "target"
    install_package(target_directory, source_directory, CC=compiler)
    assert stale_extension.with_name("value.py").exists()  # the build did use that directory
    assert find_extensions(target_directory) == []
    assert inspect_installation(target_directory) == (target_directory, False, autograd.__version__, 6)


def test_an_editable_install_imports_the_source_and_builds_no_extension(source_directory, tmp_path):
    target_directory = tmp_path / "target"
    install_package(target_directory, "--editable", source_directory)
    assert find_extensions(tmp_path) == []
    assert inspect_installation(target_directory) == (source_directory, False, autograd.__version__, 6)


@pytest.mark.skipif(sys.platform != "linux", reason="the C library matters only on Linux")
@pytest.mark.parametrize("libc", ["glibc", "musl", ""])  # older Pythons report no name for musl
def test_llvmlite_is_required_on_linux_only_with_glibc(libc, source_directory, tmp_path):
    script = source_directory / "setup.py"
    script.write_text(f"import platform\nplatform.libc_ver = lambda: ({libc!r}, '')\n{script.read_text()}")
    install_package(tmp_path / "target", "--editable", source_directory)
    (metadata_path,) = (tmp_path / "target").glob("*.dist-info/METADATA")
    requirements = [line for line in metadata_path.read_text().splitlines() if line.startswith("Requires-Dist")]
    assert any("tqdm" in line for line in requirements)
    assert any("llvmlite" in line and "linux" in line for line in requirements) == (libc == "glibc")
