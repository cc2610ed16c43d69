"""A change to any Python state that a compiled function reads takes effect at the next call."""

import array
import collections
import contextvars
import ctypes
import dataclasses
import functools
import gc
import math
import os
import random
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import autograd as ag
import nn
from autograd import Value, grad, jit, vmap
from autograd.pytree import as_floats
from autograd.transforms.compiled_function import MAX_CACHE_ENTRIES

TRANSFORMS = {
    "jit": lambda f: jit(f, detach=True),
    "vmap": lambda f: functools.partial(lambda mapped, x: mapped([x, x])[1], vmap(f, detach=True)),
}
PRELUDE = {"ag": ag, "np": np, "pd": pd, "nn": nn, "Value": Value, "math": math, "sys": sys, "types": types, "os": os}
PRELUDE |= {module.__name__: module for module in (array, collections, contextvars, dataclasses, functools, threading)}
PRELUDE |= {"weakref": weakref, "ctypes": ctypes, "mock": mock, "random": random, "__name__": "user_module"}

# Each case has the source of the state, an expression that reads it, and a statement that changes it.
CASES = {
    "global": ("k = 2.0", "k", "k = 3.0"),
    "global becomes a Value": ("k = 2.0", "k", "k = Value(3.0)"),
    "sign of zero": ("k = 0.0", "math.copysign(1, k)", "k = -0.0"),
    "branch": ("flag = True", "2.0 if flag else 3.0", "flag = False"),
    "trip count": ("n = 2", "sum(x for _ in range(n))", "n = 3"),
    "shadowed built-in": ("", "len([1])", "len = lambda _: 5"),
    "globals()": ("k = 2.0", "globals()['k']", "k = 3.0"),
    "closure": ("g = (lambda k: lambda: k)(2.0)", "g()", "g.__closure__[0].cell_contents = 3.0"),
    "default": ("def g(k=2.0): return k", "g()", "g.__defaults__ = (3.0,)"),
    "keyword default": ("def g(*, k=2.0): return k", "g()", "g.__kwdefaults__['k'] = 3.0"),
    "function attribute": ("def g(): return g.k\ng.k = 2.0", "g()", "g.k = 3.0"),
    "callee's global": ("k = 2.0\ndef g(): return k", "g()", "k = 3.0"),
    "replaced callee": ("def g(): return 2.0", "g()", "def g(): return 3.0"),
    "replaced code": ("def g(): return 2.0", "g()", "g.__code__ = (lambda: 3.0).__code__"),
    "decorated callee": ("k = 2.0\n@functools.singledispatch\ndef g(_): return k", "g(0)", "k = 3.0"),
    "compiled callee": ("k = 2.0\ng = ag.jit(lambda y: k * y)", "g(x)", "k = 3.0"),
    "transformed callee": ("k = 2.0\ng = ag.grad(lambda y: k * y * y)", "g(x)", "k = 3.0"),
    "primitive": ("k = 2.0\ng = ag.primitive(lambda y: k * y, lambda out, y: k)", "g(x)", "k = 3.0"),
    "partial": ("g = functools.partial(lambda k: k, k=2.0)", "g()", "g.keywords['k'] = 3.0"),
    "list item": ("s = [1.0, [2.0]]", "s[1][0]", "s[1][0] = 3.0"),
    "list length": ("s = [2.0]", "sum(s)", "s.append(1.0)"),
    "list in a tuple": ("s = ([2.0],)", "s[0][0]", "s[0][0] = 3.0"),
    "dict item": ("s = {'k': 2.0}", "s['k']", "s['k'] = 3.0"),
    "dict key": ("s = {'k': 2.0}", "s.get('k', 5.0)", "s['j'] = s.pop('k')"),
    "dict order": ("s = {'j': 2.0, 'k': 3.0}", "next(iter(s.values()))", "s['j'] = s.pop('j')"),
    "defaultdict key": ("s = collections.defaultdict(float, k=2.0)", "s.get('k', 5.0)", "s['j'] = s.pop('k')"),
    "OrderedDict": ("s = collections.OrderedDict(j=2.0, k=3.0)", "next(iter(s.values()))", "s.move_to_end('j')"),
    "set": ("s = {1}", "len(s)", "s.add(2)"),
    "deque": ("s = collections.deque([2.0], 1)", "s[0]", "s.append(3.0)"),
    "array item": ("s = np.array([2.0, 1.0])", "s[0]", "s[0] = 3.0"),
    "array view": ("base = np.ones((3, 3))\ns = base[:, 1]", "s.sum()", "base[2, 1] = 3.0"),
    "array shape": ("s = np.ones(4)", "len(s)", "s.resize((2, 2), refcheck=False)"),
    "masked array": ("s = np.ma.array([1.0, 2.0], mask=[0, 0])", "s.sum()", "s[0] = np.ma.masked"),
    "object array": ("s = np.array([Value(2.0)])", "s[0]", "s[0] = Value(3.0)"),
    "array.array": ("s = array.array('d', [2.0])", "s[0]", "s[0] = 3.0"),
    "bytearray": ("s = bytearray([2])", "s[0]", "s[0] = 3"),
    "series": ("s = pd.Series({'k': 2.0})", "s['k']", "s['k'] = 3.0"),
    "frame": ("s = pd.DataFrame({'k': [2.0]})", "s['k'].sum()", "s.loc[0, 'k'] = 3.0"),
    "frame column": ("s = pd.DataFrame({'k': [2.0]})", "s['k'].sum()", "s['k'] = [3.0]"),
    "attribute": ("s = types.SimpleNamespace(k=2.0)", "s.k", "s.k = 3.0"),
    "new attribute": ("class C: k = 2.0\ns = C()", "s.k", "s.k = 3.0"),
    "replaced __dict__": ("class C: pass\ns = C()\ns.k = 2.0", "s.k", "s.__dict__ = {'k': 3.0}"),
    "slot": ("@dataclasses.dataclass(slots=True)\nclass C: k: float\ns = C(2.0)", "s.k", "s.k = 3.0"),
    "class attribute": ("class B: k = 2.0\nclass C(B): pass\ns = C()", "s.k", "B.k = 3.0"),
    "class": ("class B: k = 2.0\nclass C: k = 3.0\ns = B()", "s.k", "s.__class__ = C"),
    "property": ("k = 2.0\nclass C:\n  @property\n  def p(self): return k\ns = C()", "s.p", "k = 3.0"),
    "bound method": ("class C:\n  def get(self): return self.k\ns = C()\ns.k = 2.0\ng = s.get", "g()", "s.k = 3.0"),
    "built-in method": ("s = {'k': 2.0}\ng = s.get", "g('k')", "s['k'] = 3.0"),
    "weak reference": ("class C: k = 2.0\ns = C()\ng = weakref.ref(s)", "g().k", "s.k = 3.0"),
    "module attribute": ("s = types.ModuleType('settings')\ns.k = 2.0", "s.k", "s.k = 3.0"),
    "module by getattr": ("s = types.ModuleType('settings')\ns.k = 2.0\nn = 'k'", "getattr(s, n)", "s.k = 3.0"),
    "thread-local": ("s = threading.local()\ns.k = 2.0", "s.k", "s.k = 3.0"),
    "context variable": ("s = contextvars.ContextVar('s', default=2.0)", "s.get()", "s.set(3.0)"),
    "weak proxy": ("class C: k = 2.0\nc = C()\ns = weakref.proxy(c)", "s.k", "c.k = 3.0"),
    "module by vars": ("s = types.ModuleType('settings')\ns.k = 2.0\nn = 'k'", "vars(s)[n]", "s.k = 3.0"),
    "lazy module": ("d = {'k': 2.0}\ns = types.ModuleType('lazy')\ns.__getattr__ = d.get", "s.k", "d['k'] = 3.0"),
    "thread-local's class": ("class C(threading.local): k = 2.0\ns = C()", "s.k", "C.k = 3.0"),
    "generator's attribute": ("class C(random.Random): k = 2.0\ns = C()", "s.k", "s.k = 3.0"),
    "event": ("s = threading.Event()", "2 + s.is_set()", "s.set()"),
    "ctypes": ("s = ctypes.c_double(2.0)", "s.value", "s.value = 3.0"),
    "mock": ("s = mock.Mock(spec=dict)\ns.k = 2.0", "s.k", "s.k = 3.0"),
    "replaced Value": ("s = nn.Neuron(1, 'identity', seed=0)", "s(x)", "s.b = Value(3.0)"),
    "equal Value": ("s = [Value(2.0)]", "s[0]", "s[0] = Value(2.0); f(1.0); s[0].data = 3.0"),
    "Value's attribute": ("class P(Value): pass\ns = P(1.0)\ns.k = 2.0", "s.k", "s.k = 3.0"),
    "activation": ("s = nn.Neuron(1, 'tanh', seed=0)", "s(x)", "s.activation = ag.sin"),
    "statistics": ("s = nn.Standardize([0.0, 2.0])", "s(x)[0]", "s.load_state_dict({'mean': [5], 'deviation': [2]})"),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", CASES)
def test_a_change_takes_effect_at_the_next_call(name, transform):
    state, expression, change = CASES[name]
    namespace = PRELUDE | {"__name__": __name__}
    exec(f"{state}\ndef eager(x): return x * ({expression})", namespace)
    compiled = namespace["f"] = TRANSFORMS[transform](namespace["eager"])
    before = as_floats(namespace["eager"](1.5))
    assert [compiled(1.5), compiled(1.5)] == pytest.approx([before] * 2)
    exec(change, namespace)
    after = as_floats(namespace["eager"](1.5))
    assert after != pytest.approx(before)
    assert [compiled(1.5), compiled(1.5)] == pytest.approx([after] * 2)


def raise_lookup_error(*_):
    raise LookupError


UNUSUAL_OBJECTS = {
    "__getattr__": lambda: type("C", (), {"__slots__": ("k",), "__getattr__": raise_lookup_error})(),
    "list with __getattr__": lambda: type("C", (list,), {"__getattr__": raise_lookup_error})(),
    "metaclass": lambda: type("M", (type,), {"__getattr__": raise_lookup_error})("C", (), {})(),
    "__class__": lambda: type("C", (), {"__class__": property(raise_lookup_error)})(),
    "tobytes": lambda: type("C", (), {"tobytes": raise_lookup_error})(),
    "lazy module": lambda: type("C", (types.ModuleType,), {"__getattribute__": raise_lookup_error})("lazy"),
    "dead proxy": lambda: weakref.proxy(set()),
}


@pytest.mark.parametrize("name", UNUSUAL_OBJECTS)
def test_an_unused_object_never_breaks_the_search(name):
    state = [2.0, UNUSUAL_OBJECTS[name]()]
    f = jit(lambda x: state[0] * x)
    assert f(1.0) == 2
    state[0] = 3.0
    assert f(1.0) == 3


@pytest.mark.parametrize(("package", "constructor"), [("torch", "tensor"), ("polars", "DataFrame")])
def test_an_item_of_another_librarys_table(package, constructor):
    table = getattr(pytest.importorskip(package), constructor)([[2.0]])
    f = jit(lambda x: float(table[0, 0]) * x)
    assert f(1.0) == 2
    table[0, 0] = 3.0
    assert f(1.0) == 3


def test_an_unused_buffer_may_be_released():
    state = [2.0, memoryview(b"a")]
    f = jit(lambda x: state[0] * x)
    assert f(1.0) == 2
    state[1].release()
    assert f(1.0) == 2


def test_reading_a_frame_between_calls_causes_no_retrace(capsys):
    frame = pd.DataFrame({"k": [1.0, 2.0]})
    f = jit(lambda x: print("traced") or frame["k"].sum() * x)
    for _ in range(3):
        capsys.readouterr()
        assert f(1.0) == frame["k"].sum()
    assert capsys.readouterr().out == ""


def test_a_module_imported_inside_the_function(monkeypatch):
    monkeypatch.setitem(sys.modules, "user_settings", settings := types.ModuleType("user_settings"))
    monkeypatch.setenv("USER_SCALE", "1")

    @jit
    def f(x):
        import user_settings

        return user_settings.k * float(os.environ["USER_SCALE"]) * x

    settings.k = 2.0
    assert f(1.0) == 2
    settings.k = 3.0
    assert f(1.0) == 3
    monkeypatch.setenv("USER_SCALE", "2")
    assert f(1.0) == 6


def test_an_attribute_of_a_static_argument():
    class Settings:
        k = 2.0

    f, settings = jit(lambda x, settings: settings.k * x, static_argnums=1), Settings()
    assert f(1.0, settings) == 2
    settings.k = 3.0
    assert f(1.0, settings) == 3


def test_a_float_that_becomes_a_value_gets_its_gradient():
    k = 2.0
    f = jit(lambda x: k * x)
    assert f(3.0) == 6
    k = Value(2.0)
    f(3.0).backward()
    assert k.grad == 3


def test_a_kept_model_follows_load(tmp_path):
    model, other = (nn.Sequential(nn.Standardize([0.0, scale]), nn.MLP(1, [3, 1], seed=0)) for scale in (1.0, 50.0))
    compiled = jit(model, detach=True)
    compiled([7.0])
    nn.save(other, tmp_path / "model.json")
    nn.load(tmp_path / "model.json", into=model)
    assert compiled([7.0]) == pytest.approx(other([7.0]).data)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_changing_float_is_not_compiled_each_time(transform, compilations):
    def f(x):
        return grad(lambda y: ag.sin(k * y) * math.exp(-k) + y**k)(x)

    compiled = TRANSFORMS[transform](f)
    for k in np.linspace(0.11, 0.89, 40).tolist():  # noqa: B007
        assert compiled(1.5) == pytest.approx(f(1.5), rel=1e-13)
    assert len(compilations) <= 4


def test_the_cache_is_bounded():
    class Scale(float):
        pass

    f, scales = jit(lambda x, scale: x * scale[0], static_argnums=1), weakref.WeakSet()
    for index in range(MAX_CACHE_ENTRIES + 10):
        scales.add(scale := Scale(index))
        assert f(2.0, (scale,)) == 2 * index
    gc.collect()
    assert len(scales) == MAX_CACHE_ENTRIES


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_harmless_side_effects_happen_only_while_tracing(transform, capsys):
    counts, memo, model = collections.Counter(), {}, types.SimpleNamespace(w=None)

    @functools.cache
    def compute_scale(n):
        return math.sqrt(n)

    def f(x):
        counts["calls"] += 1
        print(f"x is {x:.2f}")
        if model.w is None:
            model.w = Value(3.0)
        return x * compute_scale(4) * memo.setdefault("factor", 5.0) * model.w

    compiled = TRANSFORMS[transform](f)
    assert compiled(1.0) == 30
    call_count = counts["calls"]
    capsys.readouterr()
    model.w.data = 1.0
    assert [compiled(2.0), compiled(3.0), counts["calls"], capsys.readouterr().out] == [20, 30, call_count, ""]


def test_traces_that_share_a_counter_do_not_invalidate_each_other():
    call_count, log, state = 0, [], types.SimpleNamespace(calls=0, k=2.0)

    def f(x):
        nonlocal call_count
        call_count += 1
        state.calls += 1
        log.append("call")
        return state.k * x

    def set_scale(x):
        state.k = 3.0
        return x

    value, slope = jit(f), jit(grad(f))
    assert [value(2.0), value(x=2.0), slope(2.0)] == [4, 4, 2]
    traced_count = call_count
    assert [value(2.0), value(x=2.0), slope(2.0), call_count] == [4, 4, 2, traced_count]
    jit(set_scale)(1.0)
    assert [value(2.0), slope(2.0)] == [6, 3]


@pytest.mark.parametrize("in_penalty", [False, True])
def test_fit_follows_a_change_at_the_next_epoch(in_penalty, compilations):
    def train(jit):
        model, state = nn.MLP(1, [3, 1], "tanh", seed=0), {"scale": 0.37}

        def update(epoch, history):
            state["scale"] *= 0.9

        def loss(output, target):
            return nn.mse(output, target) * (1.0 if in_penalty else state["scale"])

        options = {"penalty": lambda: state["scale"] * model.layers[0].neurons[0].b} if in_penalty else {}
        optimizer = nn.SGD(model.parameters(), lr=0.1)
        return nn.fit(
            model,
            [0, 1, 2],
            [1, 0, 1],
            loss=loss,
            optimizer=optimizer,
            epochs=12,
            on_epoch=update,
            seed=0,
            jit=jit,
            **options,
        ).loss

    assert train(True) == pytest.approx(train(False), rel=1e-12)
    assert len(compilations) <= 4


class Node:
    """A random expression whose constants and choices live in mutable Python state."""

    def __init__(self, rng, depth):
        self.children = [Node(rng, depth - 1) for _ in range(2 * bool(depth))]
        self.table, self.array = {"scale": 0.5}, np.ones(2)
        for _ in range(4):
            self.mutate(rng, None)

    def __call__(self, x):
        a, b = [child(x) for child in self.children] or (x, x)
        return getattr(self, "function", ag.sin)(a * self.table["scale"] + self.array[1] * b) * getattr(
            self, "weight", 1
        )

    def mutate(self, rng, descend=0.6):
        if descend and self.children and rng.random() < descend:
            return rng.choice(self.children).mutate(rng)
        number = rng.choice([0.0, 1.0, -1.0, 2, rng.uniform(-2, 2), rng.uniform(-2, 2)])
        match rng.randrange(6):
            case 0:
                self.table["scale"] = number
            case 1:
                self.array[1] = number
            case 2:
                self.weight = rng.choice([number, Value(number)])
            case 3 if isinstance(getattr(self, "weight", None), Value):
                self.weight.data = number
            case 4:
                self.function = rng.choice([ag.sin, ag.tanh, ag.softplus, lambda y: y * number])
            case _:
                self.children.reverse()


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_agree_with_eager_code_as_their_state_changes(seed):
    rng = random.Random(seed)
    f = Node(rng, depth=2)
    eager = ag.value_and_grad(f, detach=True)
    compiled = [transform(ag.value_and_grad(f)) for transform in TRANSFORMS.values()]
    for _ in range(8):
        x = rng.uniform(-2, 2)
        for g in compiled:
            assert g(x) == pytest.approx(eager(x), rel=1e-11, abs=1e-13)
        f.mutate(rng)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("read", [lambda w: 1.0 if 2 * w > 0 else -1.0, lambda w: w.data, lambda w: w.detach()])
def test_a_captured_value_that_another_thread_reads(transform, read):
    w = Value(1.0)

    def f(x):
        with ThreadPoolExecutor(1) as pool:
            return x * pool.submit(read, w).result()

    compiled = TRANSFORMS[transform](f)
    assert compiled(3.0) == 3
    w.data = -1.0
    assert compiled(3.0) == -3
