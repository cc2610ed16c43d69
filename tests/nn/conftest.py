import os
import subprocess
import sys
from pathlib import Path

import pytest

import nn


@pytest.fixture(params=[False, True], ids=["eager", "compiled"])
def jit(request):
    return request.param


@pytest.fixture
def run_python(tmp_path):
    """Return a function that runs this interpreter in the test's temporary directory, with the project importable."""
    environment = os.environ | {"PYTHONPATH": str(Path(nn.__file__).parents[1])}

    def run_interpreter(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)

    return run_interpreter
