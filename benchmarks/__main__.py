import argparse
import platform
from importlib.metadata import version

import autograd
from benchmarks import compiled, eager, everyday, guards, training
from benchmarks.harness import compare_implementations

GROUPS = {"eager": eager, "compiled": compiled, "guards": guards, "training": training, "everyday": everyday}
PACKAGES = "llvmlite", "jax", "torch", "casadi", "xad", "micrograd", "scikit-learn"

parser = argparse.ArgumentParser(
    description="Time valuegrad against other libraries, and check that their results agree."
)
parser.add_argument("groups", nargs="*", default=list(GROUPS), help=f"any of {', '.join(GROUPS)}; all by default")
parser.add_argument("-k", default="", help="only the rows whose title contains this text")
options = parser.parse_args()

print(f"Python {platform.python_version()}, " + ", ".join(f"{name} {version(name)}" for name in PACKAGES))
print(f"valuegrad {autograd.__version__}, {'native' if autograd.NATIVE else 'interpreted'} engine")
for name in options.groups:
    print(f"\n## {name}\n\n| Work | valuegrad | Peers (their time ÷ ours) |\n|---|---|---|")
    for title, run_case in GROUPS[name].CASES.items():
        if options.k in title:
            result = run_case()  # implementations to compare, or a finished measurement
            print(f"| {title} | {result if isinstance(result, str) else compare_implementations(result)} |", flush=True)
