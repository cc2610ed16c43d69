"""Benchmarks valuegrad against other libraries. Run `python -m benchmarks --help`."""

import os
import sys

# python -m puts the checkout first, where the engine is interpreted. Prefer the installed build.
sys.path.append(sys.path.pop(0))

# These two can pin OpenBLAS to kernels for an older processor, which would slow down the other libraries.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
os.environ["JAX_ENABLE_X64"] = "1"
