import sys

import pytest

from autograd import gradcheck, jit, primitive


@pytest.mark.skipif(sys.version_info < (3, 14), reason="earlier versions evaluate annotations at definition")
def test_annotations_are_not_evaluated():
    def power(x: Undefined, exponent: sys.undefined = 2) -> Undefined:  # noqa: F821
        return x**exponent

    def differentiate(out: Undefined, x: Undefined):  # noqa: F821
        return 2 * x

    assert jit(power, static_argnums=1)(2.0, exponent=3) == 8.0
    assert jit(primitive(power, differentiate))(3.0) == 9.0
    assert gradcheck(power, 3.0)
