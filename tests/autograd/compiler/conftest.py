import pytest

from autograd.compiler import machine


@pytest.fixture
def compilations(monkeypatch):
    """A list that grows with each module that LLVM compiles."""
    modules, initialize = [], machine.MachineCode.__init__
    monkeypatch.setattr(machine.MachineCode, "__init__", lambda self, text: initialize(self, text) or modules.append(0))
    return modules
