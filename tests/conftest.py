"""The tests run against whichever build Python imports: an installed one, or the checkout itself."""

from pathlib import Path

import pytest

import autograd

CHECKOUT, INSTALLATION = Path(__file__).parents[1], Path(autograd.__file__).parents[1]


def pytest_configure():
    sources = [path for package in ("autograd", "nn", "viz") for path in (CHECKOUT / package).rglob("*.*")]
    for source in (path for path in sources if path.suffix in (".py", ".pxd", ".html", ".css", ".js")):
        installed = INSTALLATION / source.relative_to(CHECKOUT)
        if not installed.exists() or installed.read_bytes() != source.read_bytes():
            raise pytest.UsageError(
                f"{installed} differs from the checkout. Install again, or test the checkout with python -m pytest."
            )


def pytest_report_header():
    return f"valuegrad: {'native' if autograd.NATIVE else 'interpreted'} build in {INSTALLATION}"
