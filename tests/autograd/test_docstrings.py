import doctest

import pytest

import autograd as ag
from autograd.testing import check_gradients

TRANSFORMS = [ag.grad, ag.value_and_grad, ag.jacobian, ag.hessian, ag.jvp, ag.gradients, ag.jit, ag.vmap, ag.take]
CHECKS = [ag.gradcheck, ag.first_nonfinite, check_gradients]


@pytest.mark.parametrize("f", TRANSFORMS + CHECKS, ids=lambda f: f.__name__)
def test_the_docstring_has_a_passing_example(f):
    (example,) = doctest.DocTestFinder().find(f)
    failure_count, attempt_count = doctest.DocTestRunner().run(example)
    assert failure_count == 0 < attempt_count
