"""Compiles the engine's Python source with Cython, and lists the dependencies. The rest is in pyproject.toml."""

import platform
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler.Options import get_directive_defaults
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

ENGINE = "value", "operations", "backward", "reductions", "graph", "arithmetic", "conversion", "ieee", "trace_state"
OTHERS = "transforms.vjp", "compiler.tracing", "compiler.program", "compiler.guard_check"  # they also run per node
MODULES = [*(f"autograd.engine.{name}" for name in ENGINE), *(f"autograd.{name}" for name in OTHERS)]
DIRECTIVES = {
    "annotation_typing": False,  # annotations are for mypy; the C types are in the .pxd files
    "auto_pickle": False,
}


class BuildEngine(build_ext):
    def run(self):
        if self.editable_mode or self.inplace:  # an extension beside the source would shadow later edits
            self.extensions = []
            return
        # Frees a deep graph without overflowing the C stack. Cython ignores this directive in a .pxd file.
        get_directive_defaults()["trashcan"] = True
        generated = cythonize(self.extensions, build_dir=self.build_temp, compiler_directives=DIRECTIVES, force=True)
        for extension, source in zip(self.extensions, generated):
            extension.sources = source.sources
        self.force, self.parallel = True, self.parallel or True
        try:
            super().run()
        except (CCompilerError, ExecError, PlatformError, OSError) as error:
            self.warn(f"The engine will run interpreted, because it could not be compiled: {error}")
            for extension in self.extensions:  # native and interpreted modules cannot be mixed
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
            self.extensions = []


def get_dependencies():
    """llvmlite is required only where it has wheels. Elsewhere everything runs eagerly."""
    dependencies = [
        "graphviz>=0.20",
        "tqdm>=4.60",
        "llvmlite>=0.45; sys_platform == 'darwin' and platform_machine == 'arm64'",
        "llvmlite>=0.45,<0.46; sys_platform == 'darwin' and platform_machine == 'x86_64' and python_version < '3.14'",
        "llvmlite>=0.45; sys_platform == 'win32' and platform_machine == 'AMD64'",
    ]
    if platform.system() != "Linux" or platform.libc_ver()[0] == "glibc":  # no environment marker identifies musl
        for machine in ("x86_64", "aarch64"):
            dependencies.append(f"llvmlite>=0.45; sys_platform == 'linux' and platform_machine == '{machine}'")
    return dependencies


setup(
    install_requires=get_dependencies(),
    cmdclass={"build_ext": BuildEngine},
    ext_modules=[
        Extension(
            name,
            [name.replace(".", "/") + ".py"],
            define_macros=[("CYTHON_USE_TYPE_SPECS", "1")],  # heap types, so that the table can add methods to Value
            extra_compile_args=["-ffp-contract=off", "-g0"],  # no fused multiply-add: both builds give the same bits
        )
        for name in MODULES
    ],
)
