import doctest
import pydoc

import pytest

import autograd as ag
from autograd import Value
from autograd.engine.docstrings import DOCSTRINGS

CONSTANTS = {"NATIVE", "OPERATIONS", "Number"}  # instances of built-in types, which cannot have their own docstring
PUBLIC_OBJECTS = {name: getattr(ag, name) for name in ag.__all__ if name not in CONSTANTS}
PUBLIC_OBJECTS |= {f"Value.{name}": getattr(Value, name) for name in dir(Value) if not name.startswith("_")}
del PUBLIC_OBJECTS["Value.op"], PUBLIC_OBJECTS["Value.sequence_number"]  # slots


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_help_shows_a_docstring(name):
    obj = PUBLIC_OBJECTS[name]
    assert obj.__doc__ not in (None, "", type(obj).__doc__)
    assert obj.__doc__.splitlines()[0] in pydoc.render_doc(obj, renderer=pydoc.plaintext)


def test_each_docstring_starts_with_a_call_of_its_operation():
    assert [text.partition("(")[0] for text in DOCSTRINGS.values()] == [ag.OPERATIONS[name].name for name in DOCSTRINGS]


@pytest.mark.parametrize("obj", [Value, ag.primitive])
def test_the_docstring_has_a_passing_example(obj):
    example = doctest.DocTestParser().get_doctest(obj.__doc__, dict(vars(ag)), obj.__name__, None, None)
    failure_count, attempt_count = doctest.DocTestRunner().run(example)
    assert failure_count == 0 < attempt_count
