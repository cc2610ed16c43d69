"""Models as versioned JSON files. docs/saving.md describes the format."""

import json
import math
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import Any, TypeVar, overload

from autograd import log_softmax, softmax
from autograd.pytree import flatten
from nn.layers import ACTIVATIONS, MLP, Layer, Neuron, Sequential
from nn.module import Module, find_modules, find_state_entries, list_state_parameters, load_state_entries
from nn.scaling import Scaling, Standardize, Unstandardize
from nn.schema import LABEL_TYPES, Schema, get_label_type
from nn.validation import as_floats_like, check_keys

FORMAT, VERSION = "valuegrad", 2
MAX_BYTES, MAX_ITEMS, MAX_DEPTH = 256 * 2**20, 10_000_000, 64
FUNCTIONS: dict[str, Any] = ACTIVATIONS | {"softmax": softmax, "log_softmax": log_softmax}

ModuleT = TypeVar("ModuleT", bound=Module)


def save(model: Module, path: str | os.PathLike[str]) -> None:
    """Write the model's architecture, schemas and state to `path` as JSON.

    The write is atomic: a failure or an interrupt leaves an existing file intact. A nan or inf raises ValueError.

    >>> nn.save(nn.MLP(2, [4, 1]), "model.json")
    """
    if not isinstance(model, Module):
        raise TypeError(f"save(model, path) takes a Module first, but got {type(model).__name__}.")
    state = model.state_dict()
    try:
        _check_finite_state(state)
        fields = {"format": FORMAT, "version": VERSION, "model": _describe_model(model, state)}
        schemas = {path: _describe_schema(module.fit_schema) for path, module in find_modules(model).items()}
        fields["schemas"] = {path: schema for path, schema in schemas.items() if schema}
        header = json.dumps(fields)
        entries = ",\n".join(f"  {json.dumps(key)}: {json.dumps(values)}" for key, values in state.items())
        content = f'{header[:-1]},\n "state": {{\n{entries}\n}}}}\n'.encode()
        _check_limits(content)
    except ValueError as error:
        raise ValueError(f"Cannot save to {os.fspath(path)}: {error}") from None
    _write_atomically(Path(os.path.realpath(path)), content)


@overload
def load(path: str | os.PathLike[str], into: None = None) -> Any: ...
@overload
def load(path: str | os.PathLike[str], into: ModuleT) -> ModuleT: ...
def load(path: str | os.PathLike[str], into: Module | None = None) -> Any:
    """Return the model that `save` wrote to `path`. No code from the file is run.

    A model with custom modules cannot be rebuilt: construct it and pass it as `into`. An invalid file raises
    ValueError and leaves `into` unchanged.

    >>> nn.save(nn.Layer(2, 3), "layer.json")
    >>> nn.load("layer.json")
    Layer(2, 3, activation='relu')
    """
    if into is not None and not isinstance(into, Module):
        raise TypeError(f"into should be a Module instance, but is {into!r:.60}.")
    with Path(path).open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    try:
        document = _parse_document(content)
        if into is None:
            _check_shapes(document.model, document.state)  # so that a small file cannot allocate a huge model
            into = _build_module(document.model)
        else:
            _check_same_architecture(document.model, _describe_module(into))
        _load_document(document, into)
    except (ValueError, TypeError) as error:  # the latter for a JSON object in place of a number
        raise ValueError(f"Cannot load {os.fspath(path)}: {error}") from None
    return into


def _write_atomically(path: Path, content: bytes) -> None:
    # os.replace would overwrite a read-only or special file, which open() would not.
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the directory {path.parent} does not exist.")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot save to {path}: it is read-only, or not a regular file.")
    temporary_path = path.with_name(f".{os.urandom(8).hex()}.saving")
    try:
        with temporary_path.open("xb") as file:
            if path.exists():
                shutil.copymode(path, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


# From a model to its description


def _describe_model(model: Module, state: dict[str, Any]) -> dict[str, Any]:
    """Return the model's description, with the type "custom" if rebuilding from it would give a different model."""
    saved_parameters = list_state_parameters(model)
    distinct = set(saved_parameters)
    if not distinct.issuperset(model.parameters()):
        raise ValueError("Some parameters are not in instance attributes, so they would be lost. Move them there.")
    description = _describe_module(model)
    try:
        _check_shapes(description, state)
    except _CustomModuleError:
        return description
    except ValueError:
        return {"type": "custom", "name": f"{type(model).__name__} with altered parts"}
    if len(distinct) < len(saved_parameters):
        return {"type": "custom", "name": f"{type(model).__name__} with shared parameters"}
    return description


def _describe_module(module: Any) -> dict[str, Any]:
    cls = type(module)  # a subclass may compute anything, so it is custom
    if cls is Neuron:
        return {"type": "Neuron", "n_in": len(module.w), "activation": _get_function_name(module.activation)}
    if cls is Layer:
        return {"type": "Layer", "n_in": module.n_in, "n_out": module.n_out, "activation": _get_activation_name(module)}
    if cls is MLP and all(type(layer) is Layer for layer in module.layers):
        sizes, activations = [layer.n_out for layer in module.layers], list(map(_get_activation_name, module.layers))
        return {"type": "MLP", "n_in": module.layers[0].n_in, "sizes": sizes, "activations": activations}
    if cls in (Standardize, Unstandardize):
        return {"type": cls.__name__, "n_in": len(module.mean)}
    if cls is Sequential:
        return {"type": "Sequential", "modules": list(map(_describe_module, module.modules))}
    if name := _get_function_name(module):
        return {"type": "function", "name": name}
    return {"type": "custom", "name": getattr(module, "__name__", cls.__name__)}


def _describe_schema(schema: Schema) -> dict[str, Any]:
    fields = {name: field for name, field in vars(schema).items() if field is not None}
    if schema.classes:  # JSON does not distinguish 1 from 1.0
        label_type = get_label_type(schema.classes)
        fields |= {"classes": list(map(label_type, schema.classes)), "label_type": label_type.__name__}
    return fields


def _get_function_name(function: Any) -> str | None:
    return next((name for name, candidate in FUNCTIONS.items() if candidate is function), None)


def _get_activation_name(layer: Layer) -> str | None:
    names = {_get_function_name(neuron.activation) if type(neuron) is Neuron else None for neuron in layer.neurons}
    return names.pop() if len(names) == 1 else None


# From a file to a description and a state


@dataclass
class _Document:
    version: int
    model: dict[str, Any]
    state: dict[str, Any]
    schemas: dict[str, Schema]  # by module path


def _parse_document(content: bytes) -> _Document:
    _check_limits(content)
    try:
        document = json.loads(content, parse_int=float, object_pairs_hook=_reject_duplicate_keys)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(
            f"It is not valid JSON ({error}), so it is truncated, corrupted or not from nn.save."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'It is JSON, but not a model from nn.save: it has no "format": "{FORMAT}".')
    if (version := _as_positive_int(document.get("version"), "version")) > VERSION:
        raise ValueError(f"It has the newer format version {version}, and this reads {VERSION}. Upgrade valuegrad.")
    if version == 1:
        document["schemas"] = _migrate_columns(document)
    for key in ("model", "state", "schemas"):
        if not isinstance(document.get(key), dict):
            raise ValueError(f'Its "{key}" is missing, or is not a JSON object.')
    _check_finite_state(document["state"])
    schemas = {path: _parse_schema(fields) for path, fields in document["schemas"].items()}
    return _Document(version, document["model"], document["state"], schemas)


def _migrate_columns(document: dict[str, Any]) -> dict[str, Any]:
    """Return the "schemas" of a version 1 file, whose "columns" are those of the Standardize that it begins with."""
    if "columns" not in document:
        return {}
    path, description = [], document.get("model")
    while isinstance(description, dict) and isinstance(modules := description.get("modules"), list) and modules:
        path.append("modules.0")
        description = modules[0]
    return {".".join(path): {"columns": document["columns"]}}


def _parse_schema(fields: Any) -> Schema:
    if not isinstance(fields, dict):
        raise ValueError(f'Each of its "schemas" should be a JSON object, but one is {fields!r:.60}.')
    for name in ("columns", "classes", "threshold"):
        if name in fields and fields[name] is None:
            raise ValueError(f'A schema\'s "{name}" is null. Restore its value, or remove the field if it is unknown.')
    schema = Schema(fields.get("columns"), fields.get("classes"), fields.get("threshold"))
    if not schema.classes:
        return schema
    label_type = LABEL_TYPES.get(str(fields.get("label_type")))
    if not label_type or (classes := tuple(map(label_type, schema.classes))) != schema.classes:
        raise ValueError(
            f'"label_type" should be the type of the classes {fields["classes"]!r:.60}, one of {list(LABEL_TYPES)}, '
            f"but is {fields.get('label_type')!r:.60}."
        )
    return Schema(schema.columns, classes, schema.threshold)


def _load_document(document: _Document, model: Module) -> None:
    """Copy the state and the schemas into `model`, or raise and change nothing."""
    modules = find_modules(model)
    if unknown_paths := [path for path in document.schemas if path not in modules]:
        raise ValueError(f"It has schemas for {unknown_paths!r:.200}, but the model has no such modules.")
    # Version 1 omitted attributes with a leading underscore, so those keep their values.
    entries = find_state_entries(model) if document.version == 1 else {}
    if omitted := {key for key in entries if "._" in f".{key}" and key not in document.state}:
        load_state_entries({key: entry for key, entry in entries.items() if key not in omitted}, document.state)
    else:
        model.load_state_dict(document.state)
    for path, module in modules.items():
        # It also omitted the column names of a Standardize inside a custom module.
        is_omitted = (
            document.version == 1 and isinstance(module, Standardize) and path.replace("modules.0", "").strip(".")
        )
        if not is_omitted and (schema := document.schemas.get(path, Module.fit_schema)) != module.fit_schema:
            vars(module)["fit_schema"] = schema


def _check_limits(content: bytes) -> None:
    if len(content) > MAX_BYTES:
        raise ValueError(f"The file is over the limit of {MAX_BYTES // 2**20} MiB.")
    if sum(map(content.count, b',[{"')) > MAX_ITEMS:
        raise ValueError(f"The file is over the limit of {MAX_ITEMS:,} items.")
    without_strings = re.sub(rb'"(?:[^"\\]++|\\.)*+"?', b"", content)
    brackets = without_strings.translate(None, bytes(byte for byte in range(256) if byte not in b"[]{}"))
    for depth in accumulate(1 if bracket in b"[{" else -1 for bracket in brackets):
        if depth > MAX_DEPTH:
            raise ValueError(f"The file is nested deeper than the limit of {MAX_DEPTH} levels.")
        if depth <= 0:  # the document ends here
            break


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, item in pairs:
        if key in result:
            raise ValueError(f"The key {key!r:.60} appears twice.")
        result[key] = item
    return result


def _check_finite_state(state: dict[str, Any]) -> None:
    for key, entry in state.items():
        for value in flatten(entry, is_leaf=lambda _: True)[0]:
            if type(value) is not float or not math.isfinite(value):
                raise ValueError(f"{key:.100} should contain only finite numbers, but contains {value!r:.60}.")


def _as_positive_int(value: Any, name: str) -> int:
    if type(value) not in (int, float) or not 1 <= value <= MAX_ITEMS or value % 1:
        raise ValueError(f"{name} should be an integer from 1 to {MAX_ITEMS:,}, but is {value!r:.60}.")
    return int(value)


# From a description to a model


class _CustomModuleError(ValueError):
    """The description names a module or activation that only the user's code can build."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"It describes a custom module or activation ({name:.100}), and files contain no code. "
            "Build the model yourself, then call nn.load(path, into=model)."
        )


def _check_shapes(description: dict[str, Any], state: dict[str, Any]) -> None:
    """Check that the description can be built, and that the state has exactly its keys and shapes."""
    shapes = dict(islice(_iter_shapes(description, ""), len(state) + 1))  # one extra key is enough to reject it
    check_keys(state, shapes)
    for key, shape in shapes.items():
        template: Any = 0.0
        for size in reversed(shape):
            template = [template] * size  # the rows alias one list, so memory stays small
        as_floats_like(template, state[key], key)


def _iter_shapes(description: Any, path: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    match description:
        case {"type": "Neuron", "n_in": n_in, "activation": activation}:
            _check_activation(activation)
            yield from ((f"{path}w", (_as_positive_int(n_in, "n_in"),)), (f"{path}b", ()))
        case {"type": "Layer", "n_in": n_in, "n_out": n_out, "activation": activation}:
            _check_activation(activation)
            shape = _as_positive_int(n_out, "A layer's width"), _as_positive_int(n_in, "n_in")
            yield from ((f"{path}weight", shape), (f"{path}bias", shape[:1]))
        case {"type": "MLP", "n_in": n_in, "sizes": [_, *_] as sizes, "activations": [*names]} if len(sizes) == len(
            names
        ):
            for k, (fan_in, fan_out) in enumerate(pairwise([n_in, *sizes])):
                layer = {"type": "Layer", "n_in": fan_in, "n_out": fan_out, "activation": names[k]}
                yield from _iter_shapes(layer, f"{path}layers.{k}.")
        case {"type": "Standardize" | "Unstandardize", "n_in": n_in}:
            yield from ((path + name, (_as_positive_int(n_in, "n_in"),)) for name in Scaling.buffers)
        case {"type": "Sequential", "modules": [*modules]}:
            for k, module in enumerate(modules):
                yield from _iter_shapes(module, f"{path}modules.{k}.")
        case {"type": "function", "name": str(name)} if path and name in FUNCTIONS:
            pass
        case {"type": "custom", "name": str(name)}:
            raise _CustomModuleError(name)
        case _:
            raise ValueError(f"It describes an unknown or incomplete module: {description!r:.200}.")


def _check_activation(name: Any) -> None:
    if name is None:
        raise _CustomModuleError("an activation")
    if not isinstance(name, str) or name not in ACTIVATIONS:
        raise ValueError(f"It names the unknown activation {name!r:.60}.")


def _build_module(description: dict[str, Any]) -> Any:
    """Build a model from a validated description. The fixed seed leaves the `random` module's state unchanged."""
    match description["type"]:
        case "Neuron":
            return Neuron(int(description["n_in"]), description["activation"], seed=0)
        case "Layer":
            return Layer(int(description["n_in"]), int(description["n_out"]), description["activation"], seed=0)
        case "MLP":
            model = MLP(int(description["n_in"]), map(int, description["sizes"]), seed=0)
            for layer, name in zip(model.layers, description["activations"]):
                for neuron in layer.neurons:
                    neuron.activation = ACTIVATIONS[name]
            return model
        case "Standardize":
            return Standardize([[0.0] * int(description["n_in"])])
        case "Unstandardize":
            return Unstandardize([[0.0] * int(description["n_in"])])
        case "Sequential":
            return Sequential(*map(_build_module, description["modules"]))
    return FUNCTIONS[description["name"]]


def _check_same_architecture(saved: Any, actual: Any, path: str = "model") -> None:
    """Compare descriptions, because equal shapes do not imply equal activations. Custom modules are skipped."""
    if any(side is None or (isinstance(side, dict) and side.get("type") == "custom") for side in (saved, actual)):
        return
    if isinstance(saved, dict) and isinstance(actual, dict) and actual.keys() <= saved.keys():
        for key in actual:
            _check_same_architecture(saved[key], actual[key], f"{path}.{key}")
    elif isinstance(saved, list) and isinstance(actual, list) and len(saved) == len(actual):
        for index, pair in enumerate(zip(saved, actual)):
            _check_same_architecture(pair[0], pair[1], f"{path}[{index}]")
    elif saved != actual:
        raise ValueError(f"{path} is {saved!r:.200} in the file, but {actual!r:.200} in the model given as into.")
