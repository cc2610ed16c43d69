import re
from pathlib import Path

import autograd

REFERENCE = Path(__file__).parents[2] / "docs" / "autograd.md"
ON_OTHER_PAGES = {"TracingError", "GradientError"}


def test_the_reference_names_everything_public():
    named = set(re.findall(r"`(\w+)[`(]", REFERENCE.read_text(encoding="utf-8")))
    assert set(autograd.__all__) - ON_OTHER_PAGES - named == set()
