"""Systems that cannot run machine code, and the symbols that the code needs on Windows."""

import re
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise

import pytest
from llvmlite import binding

import autograd as ag
from autograd.compiler import machine

FALLBACK_SCRIPT = """
import autograd as ag, nn
assert ag.jit(ag.grad(lambda x: x * x))(3.0) == 6.0
assert ag.vmap(lambda row: 2 * row[0])([[1.0], [2.0]]) == [2.0, 4.0]
model = nn.Layer(1, 1)
nn.fit(model, [[1.0]] * 20, [1.0] * 20, epochs=1)
assert len(nn.predict(model, [[1.0]] * 20)) == 20
"""
# PR_SET_MDWE, since Linux 6.3, stops this process from making any memory executable.
DENY_EXECUTABLE_MEMORY = "import ctypes; ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) and exit(77)"
LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        pytest.param(DENY_EXECUTABLE_MEMORY, "cannot allocate executable memory", marks=LINUX_ONLY),
        ("import llvmlite; llvmlite.__version__ = '0.44.0'", "llvmlite 0.44.0 is too old"),
        ("import sys; sys.modules['llvmlite.binding'] = None", "llvmlite.binding"),
    ],
)
def test_code_runs_uncompiled_after_one_warning(setup, cause):
    process = subprocess.run([sys.executable, "-c", setup + FALLBACK_SCRIPT], capture_output=True, text=True)
    if process.returncode == 77:
        pytest.skip("the kernel lacks PR_SET_MDWE")
    assert process.returncode == 0, process.stderr
    assert process.stderr.count("All code runs uncompiled") == 1
    assert cause in process.stderr


@pytest.mark.skipif(not binding.get_process_triple().startswith("x86_64"), reason="needs the x86-64 target")
@pytest.mark.parametrize("cpu", ["x86-64", "haswell"])
def test_every_symbol_in_windows_code_is_bound(monkeypatch, cpu):
    def f(xs):
        return ag.total([ag.sin(x * y) * ag.floor(x) for x, y in pairwise(xs)])

    texts, compile_text = [], machine.MachineCode
    for name in ("MachineCode", "_remembered"):
        monkeypatch.setattr(machine, name, lambda text: texts.append(text) or compile_text(text))
    ag.vmap(ag.grad(f))([[1.0] * 150])
    ag.jit(ag.grad(f))([1.0] * 150)
    texts.append("define void @f(ptr %g) { %frame = alloca [8192 x i8]\n call void %g(ptr %frame)\n ret void }")

    target = binding.Target.from_triple("x86_64-pc-windows-msvc-elf")  # llvmlite appends -elf on Windows
    target_machine = target.create_target_machine(cpu=cpu, jit=True)
    undefined = set()
    for text in texts:
        assembly = target_machine.emit_assembly(binding.parse_assembly(text))
        undefined |= set(re.findall(r"(?:\$|callq\s+)([A-Za-z_]\w*)", assembly))
        undefined -= set(re.findall(r"^(\w+):", assembly, re.MULTILINE))

    monkeypatch.setattr(machine.ctypes, "CDLL", lambda name: defaultdict(lambda: name))
    symbols = machine._find_symbols("win32")
    assert "__chkstk" in undefined
    assert undefined <= symbols.keys()
    assert symbols["__chkstk"] == "ntdll"
