"""Neurons, fully connected layers and their containers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial, wraps
from itertools import pairwise
from typing import Any, ParamSpec, TypeAlias

import autograd
from autograd import Number, Operation, Value, dot
from autograd.pytree import map_leaves
from nn.module import Module
from nn.schema import Schema
from nn.validation import Seed, as_count, as_input, as_rng

Activation: TypeAlias = str | Callable[[Any], Any]
Parameters = ParamSpec("Parameters")


def identity(x: Number) -> Number:
    """Return `x`: the activation of a linear neuron."""
    return x


RECTIFIERS = ("relu", "leaky_relu", "gelu", "silu", "softplus")
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {"identity": identity} | {
    name: getattr(autograd, name) for name in (*RECTIFIERS, "sigmoid", "tanh", "sin", "exp")
}
# The scalar functions that are not Operations.
_SCALAR_FUNCTIONS = (abs, autograd.clip, *ACTIVATIONS.values())
_MICROGRAD_KEYWORDS = {
    "nin": "n_in",
    "nout": "n_out",
    "nouts": "sizes",
    "nonlin": 'activation="relu" for nonlin=True, or activation="identity" for nonlin=False',
}


def _explain_micrograd_keywords(initialize: Callable[Parameters, None]) -> Callable[Parameters, None]:
    @wraps(initialize)
    def initialize_or_explain(*args: Parameters.args, **kwargs: Parameters.kwargs) -> None:
        if not _MICROGRAD_KEYWORDS.keys().isdisjoint(kwargs):
            hints = [f"Instead of {old}, pass {new}." for old, new in _MICROGRAD_KEYWORDS.items() if old in kwargs]
            raise TypeError(f"{type(args[0]).__name__} does not take micrograd's keywords. {' '.join(hints)}")
        initialize(*args, **kwargs)

    return initialize_or_explain


class Neuron(Module):
    """Computes activation(dot(w, x) + b) for an input `x` of `n_in` numbers.

    `activation` is a name, such as "relu" or "tanh", or a function of one Value. `fan_out` is the width of the
    neuron's layer, for weight initialisation, and `name` is included in the parameters' labels.

    >>> neuron = nn.Neuron(2, "relu")
    >>> neuron.load_state_dict({"w": [1, 2], "b": 0.5})
    >>> neuron([3, 4]).data
    11.5
    """

    @_explain_micrograd_keywords
    def __init__(
        self, n_in: int, activation: Activation = "relu", seed: Seed = None, *, fan_out: int = 1, name: str = ""
    ) -> None:
        n_in, sample_uniform = as_count(n_in, "n_in"), as_rng(seed).uniform
        self.activation = _resolve_activation(activation)
        # He initialisation compensates for a rectifier zeroing half of its inputs. Other activations use Glorot.
        bound = math.sqrt(6 / (n_in if self.activation_name in RECTIFIERS else n_in + fan_out))
        self.w = [Value(sample_uniform(-bound, bound), f"w{name}[{i}]") for i in range(n_in)]
        self.b = Value(sample_uniform(-0.1, 0.1), f"b{name}")

    def __call__(self, x: Any) -> Any:
        """Return the output for one sample."""
        return self._compute_output(as_input(x, len(self.w), "Neuron"))

    def _compute_output(self, inputs: tuple[Number, ...]) -> Any:
        return self.activation(dot(self.w, inputs) + self.b)

    @property
    def activation_name(self) -> str:
        """The name of the activation function."""
        function = self.activation
        return str(getattr(function, "name", None) or getattr(function, "__name__", type(function).__name__))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.w)}, activation={self.activation_name!r})"


class Layer(Module):
    """A fully connected layer: `n_out` Neurons that share an input of `n_in` numbers.

    >>> len(nn.Layer(2, 3, "tanh")([0.5, -1.0]))
    3
    """

    @_explain_micrograd_keywords
    def __init__(
        self, n_in: int, n_out: int, activation: Activation = "relu", seed: Seed = None, *, name: str = ""
    ) -> None:
        n_out, seed = as_count(n_out, "n_out"), as_rng(seed)
        self.neurons = [Neuron(n_in, activation, seed, fan_out=n_out, name=f"{name}[{j}]") for j in range(n_out)]

    def __call__(self, x: Any) -> list[Any]:
        """Return the list of the neurons' outputs for one sample."""
        inputs = as_input(x, self.n_in, "Layer")
        # A plain Neuron need not check the input again.
        return [neuron._compute_output(inputs) if type(neuron) is Neuron else neuron(inputs) for neuron in self.neurons]

    @property
    def n_in(self) -> int:
        """The input width."""
        return len(self.neurons[0].w)

    @property
    def n_out(self) -> int:
        """The output width, which is the neuron count."""
        return len(self.neurons)

    def _get_state_members(self) -> Mapping[str, Any]:
        """Use the layout of torch.nn.Linear, unless a neuron has extra public attributes or keys would collide."""
        members = dict(super()._get_state_members())
        extras = [dict(neuron._get_state_members()) for neuron in self.neurons]
        public_names = ({name for name in extra if not name.startswith("_")} for extra in extras)
        if any(names != {"activation", "w", "b"} for names in public_names) or "weight" in members or "bias" in members:
            return members
        for extra in extras:
            del extra["activation"], extra["w"], extra["b"]
        members["neurons"] = extras if any(extras) else None
        # An activation may be a Module with parameters of its own, such as a learned slope.
        activations = list({id(neuron.activation): neuron.activation for neuron in self.neurons}.values())
        weight, bias = [neuron.w for neuron in self.neurons], [neuron.b for neuron in self.neurons]
        return {"weight": weight, "bias": bias, "activations": activations} | members

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_in}, {self.n_out}, activation={self.neurons[0].activation_name!r})"


class MLP(Module):
    """A multilayer perceptron. `sizes` lists each layer's width, and `output` is the last layer's activation.

    >>> model = nn.MLP(2, [16, 1], activation="tanh", seed=0)
    >>> model([0.5, -1.0]).backward()
    >>> len(model.parameters())
    65
    """

    @_explain_micrograd_keywords
    def __init__(
        self,
        n_in: int,
        sizes: Iterable[int],
        activation: Activation = "relu",
        output: Activation = "identity",
        seed: Seed = None,
    ) -> None:
        if not isinstance(sizes, Iterable):
            raise TypeError(f"sizes should list each layer's width, as in MLP(2, [16, 1]), but is {sizes!r}.")
        widths = [n_in, *(as_count(size, "Each of sizes") for size in sizes)]
        if len(widths) == 1:
            raise ValueError("sizes is empty. It should list each layer's width, as in MLP(2, [16, 1]).")
        activations = [_resolve_activation(activation)] * (len(widths) - 2) + [_resolve_activation(output)]
        seed = as_rng(seed)
        self.layers = [Layer(*shape, activations[k], seed, name=str(k)) for k, shape in enumerate(pairwise(widths))]

    def __call__(self, x: Any) -> Any:
        """Return the outputs for one sample: a list, or a single Value if the last layer's width is 1."""
        for layer in self.layers:
            x = layer(x)
        return x[0] if len(x) == 1 else x


class Sequential(Module):
    """A composition of modules or plain functions, each applied to the output of the previous one.

    A scalar function of autograd, such as relu, is applied elementwise. A slice is a Sequential of the same modules.

    >>> model = nn.Sequential(nn.Layer(2, 8), nn.Layer(8, 3, "identity"), autograd.softmax)
    >>> round(sum(model([0.5, -1.0])).data, 9)
    1.0
    """

    def __init__(self, *modules: Callable[[Any], Any]) -> None:
        for index, module in enumerate(modules):
            if not callable(module) or isinstance(module, type):
                raise TypeError(
                    f"Sequential takes modules or functions, one per argument, but argument {index} is {module!r:.60}."
                )
        self.modules = list(modules)

    def __call__(self, x: Any) -> Any:
        """Return the last module's output for one sample."""
        for module in self.modules:
            x = module(x) if isinstance(module, Module) or not _is_scalar_function(module) else map_leaves(module, x)
        return x

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self.modules[index]
        part, indices = Sequential(*self.modules[index]), range(len(self))[index]
        if indices and indices.step == 1:
            schema = self.fit_schema if indices.stop == len(self) else Schema(self.fit_schema.columns)
            part.fit_schema = replace(schema, columns=None) if indices.start else schema
        return part

    def __len__(self) -> int:
        return len(self.modules)


def _is_scalar_function(function: Any) -> bool:
    function = function.func if isinstance(function, partial) else function
    if isinstance(function, Operation):
        return not function.variadic
    return function in _SCALAR_FUNCTIONS or function is getattr(Value, getattr(function, "__name__", ""), None)


def _resolve_activation(activation: Activation) -> Callable[[Any], Any]:
    if isinstance(activation, bool):
        raise TypeError(f"activation is {activation}, as for micrograd's nonlin. Pass {_MICROGRAD_KEYWORDS['nonlin']}.")
    if activation in ("softmax", "log_softmax", autograd.softmax, autograd.log_softmax):
        raise ValueError(
            "softmax takes all of a layer's outputs, so it cannot be a neuron's activation. "
            "Train on logits with nn.cross_entropy, and call autograd.softmax on them for probabilities."
        )
    if callable(activation):
        return activation
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        raise ValueError(f"Unknown activation {activation!r:.60}. Pass a function or one of: {', '.join(ACTIVATIONS)}.")
    return ACTIVATIONS[activation]
