"""nn's public API has docstrings, and their examples run."""

import doctest
import inspect

import pytest

import autograd
import nn


@pytest.mark.parametrize("name", nn.__all__)
def test_public_members_have_docstrings(name):
    obj = getattr(nn, name)
    members = inspect.getmembers(obj, lambda member: inspect.isfunction(member) or isinstance(member, property))
    assert obj.__doc__
    assert [key for key, member in members if (key == "__call__" or key[0] != "_") and not member.__doc__] == []


@pytest.mark.parametrize("name", nn.__all__)
def test_docstring_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in doctest.DocTestFinder().find(getattr(nn, name), globs={"nn": nn, "autograd": autograd}):
        assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
