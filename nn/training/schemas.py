"""Finds and stores the Schema of any model: a Module, a Sequential of fitted parts, or a function."""

from __future__ import annotations

from inspect import ismethod, unwrap
from typing import Any

from nn.layers import Sequential
from nn.module import Module
from nn.schema import Schema


def get_schema(model: Any) -> Schema:
    """Return the model's Schema. A Sequential defaults to its first module's columns and its last module's classes."""
    model = unwrap_module(model)
    schema: Schema = getattr(model, "fit_schema", Module.fit_schema)
    if type(model).__call__ is not Sequential.__call__ or not len(model):
        return schema
    outputs = schema if schema.classes is not None or schema.threshold is not None else get_schema(model[-1])
    columns = schema.columns or get_schema(model[0]).columns
    return outputs if outputs.columns is columns else Schema(columns, outputs.classes, outputs.threshold)


def set_schema(model: Any, schema: Schema) -> Schema:
    """Store `schema` in `model`, if that has attributes of its own, and return the one that it replaces."""
    model = unwrap_module(model)
    previous: Schema = getattr(model, "fit_schema", Module.fit_schema)
    if schema != previous and isinstance(getattr(model, "__dict__", None), dict) and not ismethod(model):
        vars(model)["fit_schema"] = schema  # unlike setattr, this works on a frozen dataclass
    return previous


def unwrap_module(model: Any) -> Any:
    """Return the Module inside a wrapper such as jit(module), or else `model` itself."""
    if not hasattr(model, "__wrapped__"):
        return model
    return wrapped if isinstance(wrapped := unwrap(model), Module) else model
