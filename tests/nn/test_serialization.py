import json
import math
import os
import pickle
import random
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import autograd
import nn
from autograd import Value
from nn import serialization

VERSION_1 = Path(__file__).parent / "fixtures" / "version1.json"  # every release must read this file: never rewrite it
VERSION_2 = VERSION_1.with_name("version2.json")  # likewise


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


class Scaled(nn.Module):
    def __init__(self, seed):
        self.net, self.gains = nn.MLP(2, [2, 1], seed=seed), {'a "[b]\\ я': Value(seed)}

    def __call__(self, x):
        return self.net(x) * autograd.total(self.gains.values())


def test_version_1_loads():
    hidden = np.tanh(np.array([[0.5, -0.25, 0.1], [1 / 3, 0, 0]]) @ [2, -1, 1] + [0.125, -0.2])
    hidden = np.maximum(np.array([[1.5, -0.7], [0.3, 0.9]]) @ hidden + [1, 0.05], 0)
    odds = np.exp(1 / (1 + np.exp(-(np.array([[1, -2], [0.4, 0.6]]) @ hidden + [0, 0.3]))))
    assert nn.load(VERSION_1)([4, 10, 6]).data == pytest.approx(odds / odds.sum() @ [2, -1] + 0.75, rel=1e-14)


def test_version_1_migrates_whole(path):
    nn.save(nn.load(VERSION_1), path)
    assert json.loads(path.read_bytes()) == json.loads(VERSION_1.read_bytes()) | {"version": 2, "schemas": {}}
    nn.save(nn.load(VERSION_1.with_name("version1_scaled.json")), path)
    assert nn.load(path)[0].columns == ["rooms", "area"]


def test_version_2_loads(jit):
    model, xs = nn.load(VERSION_2), pd.DataFrame({"rooms": [3, 2] * 5, "area": [80, 40] * 5})
    assert nn.predict(model, xs, jit=jit) == [1.125, 0.125] * 5
    assert repr(nn.classify(model, xs, jit=jit)) == repr([True, False] * 5)
    assert (model.fit_schema, model[0].columns) == (nn.Schema(("rooms", "area"), (False, True), 0.5), list(xs))


def test_save_writes_version_2(path):
    nn.save(nn.load(VERSION_2), path)
    assert json.loads(path.read_bytes()) == json.loads(VERSION_2.read_bytes())


def test_version_1_replaces_the_schema_of_into():
    model = nn.load(VERSION_1)
    model.fit_schema = nn.Schema(["a", "b", "c"], [-1, 1], 3)
    assert nn.load(VERSION_1, into=model).fit_schema == nn.Schema()


class WithHiddenLayer(nn.Module):
    def __init__(self, seed):
        self._hidden, self.head = nn.Layer(1, 1, "tanh", seed=seed), nn.Neuron(1, "identity", seed=seed)
        self._alias = self.head

    def __call__(self, x):
        return self.head(self._hidden(x))


def test_layer_with_a_leading_underscore_is_trained_and_saved(path, jit):
    nn.fit(model := WithHiddenLayer(0), [1, 2, 3], [1, 2, 3], epochs=1, jit=jit)
    assert model._hidden.state_dict() != WithHiddenLayer(0)._hidden.state_dict()
    nn.save(model, path)
    assert nn.load(path, into=WithHiddenLayer(1))(2).data == model(2).data


def test_only_version_1_may_lack_keys_with_a_leading_underscore(path):
    document = {"format": "valuegrad", "model": {"type": "custom", "name": "A"}, "state": {"head.w": [2], "head.b": 3}}
    path.write_text(json.dumps(document | {"version": 1}))
    model = nn.load(path, into=WithHiddenLayer(0))
    assert model.head.state_dict() == {"w": [2], "b": 3}
    assert model._hidden.state_dict() == WithHiddenLayer(0)._hidden.state_dict()
    path.write_text(json.dumps(document | {"version": 2, "schemas": {}}))
    with pytest.raises(ValueError, match=r"lacks.*_hidden"):
        nn.load(path, into=model)


@pytest.mark.parametrize(
    ("schemas", "message"),
    [
        (None, '"schemas" is missing'),
        ({"": []}, "should be a JSON object"),
        ({"modules.7": {}}, "no such modules"),
        ({"": {"classes": [1, 1], "label_type": "int"}}, "distinct"),
        ({"": {"classes": [0, [1]], "label_type": "int"}}, "distinct"),
        ({"": {"classes": [0, 1.5], "label_type": "int"}}, "label_type"),
        ({"": {"classes": [0, 1]}}, "label_type"),
        ({"": {"threshold": math.nan}}, "threshold"),
        ({"": {"threshold": None}}, '"threshold" is null'),
        ({"": {"threshold": "0.5"}}, "threshold"),
    ],
)
def test_invalid_schemas_change_nothing(schemas, message, path):
    path.write_text(json.dumps(json.loads(VERSION_2.read_bytes()) | {"schemas": schemas}))
    model = nn.Sequential(nn.Standardize([[0, 0]]), nn.MLP(2, [1]))
    before = model.state_dict()
    with pytest.raises(ValueError, match=message):
        nn.load(path, into=model)
    assert (model.state_dict(), model.fit_schema) == (before, nn.Schema())


@pytest.mark.parametrize(
    "model",
    [
        nn.Neuron(2, "gelu", seed=0),
        nn.Layer(2, 1, autograd.leaky_relu, seed=0),
        nn.MLP(2, [3, 1, 2], "silu", "sigmoid", seed=0),
        nn.Standardize([[1, 2], [4, 2]]),
        nn.Sequential(nn.Sequential(), nn.Sequential(nn.Layer(2, 2, "sin", seed=0)), autograd.log_softmax),
    ],
)
def test_round_trip(model, path):
    nn.save(model, str(path))
    rng_state = random.getstate()
    loaded = nn.load(str(path))
    assert random.getstate() == rng_state
    assert repr((loaded, loaded.parameters(), loaded([1, 2]))) == repr((model, model.parameters(), model([1, 2])))


def test_round_trip_is_bit_exact(path):
    weights = [x for x in struct.unpack("999d", random.Random(0).randbytes(8 * 999)) if math.isfinite(x)]
    weights += [-0.0, 5e-324, 1.7976931348623157e308]
    model = nn.Neuron(len(weights))
    model.load_state_dict({"w": weights, "b": 0.0})
    nn.save(model, path)
    assert [w.data.hex() for w in nn.load(path).w] == [x.hex() for x in weights]


def build_tied_model(seed):
    layer = nn.Layer(2, 2, "tanh", seed=seed)
    return nn.Sequential(layer, layer, nn.Neuron(2, "tanh", seed=seed))


def make_mutated_builder(mutate):
    def build(seed):
        model = nn.MLP(2, [2, 1], "tanh", seed=seed)
        mutate(model)
        return model

    return build


@pytest.mark.parametrize(
    "build",
    [
        Scaled,
        build_tied_model,
        lambda seed: nn.MLP(2, [2, 1], lambda z: z * z, seed=seed),
        lambda seed: nn.Sequential(nn.Layer(2, 2, "tanh", seed=seed), sum),
        lambda seed: type("MLP", (nn.MLP,), {})(2, [1], seed=seed),
        make_mutated_builder(lambda model: setattr(model, "extra", Value(1.0))),
        make_mutated_builder(lambda model: setattr(model.layers[0].neurons[1], "activation", autograd.sin)),
        make_mutated_builder(lambda model: model.layers[0].neurons[0].w.__setitem__(0, 0.0)),
    ],
)
def test_custom_model_requires_into(build, path):
    model, other = build(1), build(2)
    nn.save(model, path)
    with pytest.raises(ValueError, match="into=model"):
        nn.load(path)
    assert nn.load(path, into=other) is other
    assert other([1, 2]).data == model([1, 2]).data


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (nn.MLP(2, [4, 1], "tanh"), r"sizes\[0\] is 3.0 in the file, but 4"),
        (nn.MLP(2, [3, 1], "relu"), "'tanh' in the file, but 'relu'"),
        (nn.Layer(2, 3), "MLP.*Layer"),
        (Scaled(0), "lacks"),
    ],
)
def test_mismatched_architecture_is_rejected(other, message, path):
    nn.save(nn.MLP(2, [3, 1], "tanh"), path)
    before = other.state_dict()
    with pytest.raises(ValueError, match=message):
        nn.load(path, into=other)
    assert other.state_dict() == before


def edit_fixture(old, new):
    assert old in VERSION_1.read_bytes()
    return VERSION_1.read_bytes().replace(old, new, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (VERSION_1.read_bytes()[:-20], "truncated"),
        (pickle.dumps(nn.Neuron(1, seed=0)), "not from nn.save"),
        (b"[1, 2]", "not a model"),
        (b'{"format": "valuegrad", "version": 1}', '"model" is missing'),
        (edit_fixture(b'"version": 1', b'"version": 3'), "newer format version 3"),
        (edit_fixture(b'"version": 1', b'"version": true'), "version should be"),
        (edit_fixture(b"[2.0, -1.0]", b"[2.0]"), "modules.4.w should be a list of 2"),
        *[
            (edit_fixture(b"0.75", literal), "modules.4.b .* finite")
            for literal in (b"NaN", b"1e999", b"9" * 9999, b'"1"', b"true")
        ],
        (edit_fixture(b"0.75", b'0.75, "modules.4.b": 1'), "appears twice"),
        (edit_fixture(b'"tanh"', b'"os.system"'), "unknown activation"),
        (edit_fixture(b'"softmax"', b'"eval"'), "unknown or incomplete"),
        (edit_fixture(b'"sizes": [2, 2]', b'"sizes": [1e18, 2]'), "from 1 to 10,000,000"),
        (edit_fixture(b'"sizes": [2, 2]', b'"sizes": [9999999, 9999999]'), "list of 9999999 items, but has 2"),
        (b"[" * 1_000_000, "64 levels"),
        (b'"\\' * 500_000, "not valid JSON"),
        (b"[" + b"0," * 10_000_001, "10,000,000 items"),
    ],
    ids=lambda argument: argument if isinstance(argument, str) else "",
)
def test_invalid_files_report_the_cause(content, message, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"model.json: .*{message}"):
        nn.load(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reformatted_file_loads(encoding, path):
    text = json.dumps(json.loads(VERSION_1.read_bytes()), indent=4, sort_keys=True).replace("2.0,", "2,")
    path.write_text(text, encoding, newline="\r\n")
    assert nn.load(path).state_dict() == nn.load(VERSION_1).state_dict()


def corrupt_fixture(rng):
    """Return the fixture with some bytes changed, or with one JSON element replaced or removed."""
    content = bytearray(VERSION_1.read_bytes())
    if rng.random() < 0.4:
        start = rng.randrange(len(content))
        random_bytes = bytes(rng.choices(b'[]{}",:-.e019 \\\x00\xff', k=rng.randrange(3)))
        content[start : start + rng.choice([0, 1, 5, 9999])] = random_bytes
        return content
    document = json.loads(content)
    containers, locations = [document], []
    for container in containers:
        keys = list(container) if isinstance(container, dict) else range(len(container))
        locations += [(container, key) for key in keys]
        containers += [container[key] for key in keys if isinstance(container[key], (dict, list))]
    container, key = rng.choice(locations)
    other = json.loads(json.dumps(rng.choice(containers)))
    container[key] = rng.choice([None, True, 0, -1, 1.5, 10**30, math.nan, "", "relu", "custom", [], {}, [[]], other])
    if rng.random() < 0.2:
        del container[key]
    return json.dumps(document).encode()


def test_corrupted_files_load_atomically(path):
    rng, rejected_count = random.Random(0), 0
    for trial in range(2000):
        path.write_bytes(content := corrupt_fixture(rng))
        into = nn.load(VERSION_1) if trial % 2 else None
        for parameter in into.parameters() if into else ():
            parameter.data = 7.0
        before = into and into.state_dict()
        try:
            model = nn.load(path, into)
        except ValueError:
            rejected_count += 1
            assert before == (into and into.state_dict())
        else:
            assert model.state_dict() == json.loads(content, parse_int=float)["state"]
    assert 1000 < rejected_count < 2000


@pytest.mark.parametrize("os_function", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_failed_save_keeps_the_existing_file(os_function, error, path, monkeypatch):
    def raise_error(*_):
        raise error

    path.write_text("old")
    monkeypatch.setattr(os, os_function, raise_error)
    with pytest.raises(error):
        nn.save(nn.Neuron(1), path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_unloadable_model_is_not_saved(path, monkeypatch):
    class PrivateParameter(nn.Module):
        _w = Value(1.0)

        def parameters(self):
            return [self._w]

    diverged, deep = nn.Neuron(1), nn.Neuron(1)
    diverged.b.data = math.nan
    for _ in range(40):
        deep = nn.Sequential(deep)
    monkeypatch.setattr(serialization, "MAX_BYTES", 2**12)
    path.write_text("old")
    for model, message in [
        (diverged, "b .* nan"),
        (deep, "nested"),
        (nn.Neuron(999), "MiB"),
        (PrivateParameter(), "lost"),
    ]:
        with pytest.raises(ValueError, match=message):
            nn.save(model, path)
    assert path.read_text() == "old"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and modes")
def test_symlinks_and_permissions_are_preserved(path):
    path.touch(mode=0o600)
    link = path.with_name("latest.json")
    link.symlink_to(path)
    nn.save(nn.Neuron(3), link)
    assert link.is_symlink()
    assert len(nn.load(path).w) == 3
    assert path.stat().st_mode & 0o777 == 0o600


def test_invalid_arguments_raise(path):
    with pytest.raises(TypeError, match="Module first"):
        nn.save(path, nn.Neuron(1))
    with pytest.raises(TypeError, match="Module instance"):
        nn.load(VERSION_1, into=nn.MLP)
    with pytest.raises(FileNotFoundError, match="directory"):
        nn.save(nn.Neuron(1), path / "model.json")
    with pytest.raises(PermissionError, match="not a regular file"):
        nn.save(nn.Neuron(1), path.parent)
    with pytest.raises(FileNotFoundError):
        nn.load(path)


def test_version_1_keeps_its_scaling_and_column_names():
    model = nn.load(VERSION_1.with_name("version1_scaled.json"))  # never rewrite this one either
    assert nn.predict(model, pd.DataFrame({"rooms": [3], "area": [80]})) == [200 + 100 * (0.5 + 0.25 * 2 + 0.125)]
    with pytest.raises(ValueError, match="rooms"):
        nn.predict(model, pd.DataFrame({"area": [80], "rooms": [3]}))
