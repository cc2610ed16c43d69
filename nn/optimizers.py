"""Update rules. Each is scalar code that `step` runs on floats and `fit` compiles."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import repeat
from math import inf, isfinite
from typing import Any

from autograd import Value, as_python, is_real, sqrt
from nn.interrupts import run_to_completion
from nn.validation import as_floats_like, check_keys


class Optimizer:
    """The base class of optimizers. A subclass names its `slots` and defines `rule`, or else overrides `step`.

    >>> class SignDescent(nn.Optimizer):
    ...     def rule(self, weight, gradient, lr, step):
    ...         return (weight - lr * autograd.sign(gradient),)
    """

    slots: tuple[str, ...] = ()  # the names of the per-parameter state variables, each initially 0.0
    settings: tuple[str, ...] = ("lr",)  # the attributes that state_dict and repr include

    def __init__(self, params: Iterable[Value], lr: float) -> None:
        self.params = _as_parameters(params)
        self.lr = lr
        self.steps = 0
        self.state = [[0.0] * len(self.params) for _ in self.slots]

    @property
    def lr(self) -> float:
        """The learning rate. Assign it between steps for a schedule."""
        return self._lr

    @lr.setter
    def lr(self, lr: float) -> None:
        self._lr = _as_setting(lr, "lr")

    def rule(self, weight: Any, gradient: Any, lr: Any, step: Any, *state: Any) -> tuple[Any, ...]:
        """Return one parameter's new weight, then its new value for each slot. `step` is 1 at the first update.

        The arguments are floats or traced Values, so use autograd's functions on them, and `where` to branch.
        """
        raise NotImplementedError(f"{type(self).__name__} must define rule or step.")

    def step(self) -> None:
        """Update every parameter from its `.grad`.

        Raises FloatingPointError, and changes nothing, if a gradient or a result is nan or inf.
        """
        gradients = [parameter.grad for parameter in self.params]
        self._check_finite(gradients, "The gradient", "autograd.first_nonfinite(loss) finds the operation responsible")
        weights = [parameter.data for parameter in self.params]
        try:
            results = list(map(self.rule, weights, gradients, repeat(self.lr), repeat(self.steps + 1.0), *self.state))
        except (ZeroDivisionError, OverflowError) as error:  # where compiled code would give nan or inf
            raise FloatingPointError(f"The update is not finite ({error}), so nothing was changed.") from error
        if not all(isinstance(result, (tuple, list)) and len(result) == 1 + len(self.slots) for result in results):
            raise TypeError(f"{type(self).__name__}.rule must return the tuple {('weight', *self.slots)}.")
        weights, *state = map(list, zip(*results))
        for name, values in zip(("weight", *self.slots), (weights, *state)):
            self._check_finite(values, f"The new {name}", "Lower lr, or scale the data")
        steps = self.steps + 1

        def store_update() -> None:
            for parameter, weight in zip(self.params, weights):
                parameter.data = weight
            self.state, self.steps = state, steps

        run_to_completion(store_update)

    def zero_grad(self) -> None:
        """Set every parameter's `.grad` to 0."""
        for parameter in self.params:
            parameter.grad = 0.0

    def state_dict(self) -> dict[str, Any]:
        """Return a JSON-serializable copy of the settings, the step count, each slot's values and the labels."""
        settings = {name: copy.deepcopy(getattr(self, name)) for name in self.settings}
        state = dict(zip(self.slots, map(list, self.state)))
        return settings | {"steps": self.steps, "state": state, "parameter_labels": self._list_labels()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore a `state_dict`, including its settings. An invalid `state` raises and changes nothing."""
        has_labels = isinstance(state, Mapping) and "parameter_labels" in state
        check_keys(state, [*self.settings, "steps", "state"] + ["parameter_labels"] * has_labels)
        if has_labels:
            self._check_parameter_order(state["parameter_labels"])
        candidate = copy.copy(self)
        for name in self.settings:
            setattr(candidate, name, copy.deepcopy(state[name]))
        candidate._check_settings()
        if not _as_setting(state["steps"], "steps").is_integer():
            raise ValueError(f"steps should be an integer, but is {state['steps']}.")
        candidate.steps = int(state["steps"])
        check_keys(state["state"], candidate.slots)
        candidate.state = [as_floats_like(self.params, state["state"][slot], slot) for slot in candidate.slots]
        for slot, values in zip(candidate.slots, candidate.state):
            if not all(map(isfinite, values)):
                raise ValueError(f"The state's {slot} contains nan or inf.")
        vars(self).update(vars(candidate))

    def _list_labels(self) -> list[str]:
        return [str(parameter.label or "") for parameter in self.params]

    def _check_parameter_order(self, saved_labels: Any) -> None:
        """Reject a permutation. Other labels are accepted, because a model file does not keep custom ones."""
        if not (isinstance(saved_labels, (list, tuple)) and all(isinstance(label, str) for label in saved_labels)):
            raise ValueError(f"parameter_labels should be a list of strings, but is {saved_labels!r:.60}.")
        labels = self._list_labels()
        if labels != list(saved_labels) and Counter(labels) == Counter(saved_labels):
            index = next(index for index, label in enumerate(labels) if label != saved_labels[index])
            raise ValueError(
                f"The state is for these parameters in another order: parameter {index} is {saved_labels[index]!r} "
                f"there, but {labels[index]!r} here. Build the optimizer in the order of its parameter_labels."
            )

    def _check_settings(self) -> None:
        """Validate the settings other than lr, and convert them to floats."""

    def _check_finite(self, values: list[float], description: str, hint: str) -> None:
        if not all(map(isfinite, values)):
            index = list(map(isfinite, values)).index(False)
            label = self.params[index].label
            name = f"parameter {index}" + (f" ({label})" if label else "")
            raise FloatingPointError(f"{description} of {name} is {values[index]}, so nothing was changed. {hint}.")

    def __repr__(self) -> str:
        settings = "".join(f", {name}={getattr(self, name)!r}" for name in self.settings)
        return f"{type(self).__name__}({len(self.params)} parameters{settings})"


class SGD(Optimizer):
    """Gradient descent with optional momentum and L2 weight decay, as in torch.optim.SGD.

    >>> w = autograd.Value(3.0)
    >>> optimizer = nn.SGD([w], lr=0.25)
    >>> (w * w).backward()
    >>> optimizer.step()
    >>> w.data
    1.5
    """

    settings: tuple[str, ...] = ("lr", "momentum", "weight_decay")

    def __init__(self, params: Iterable[Value], lr: float, momentum: float = 0, weight_decay: float = 0) -> None:
        super().__init__(params, lr)
        self._momentum = 0.0
        self.momentum, self.weight_decay = momentum, weight_decay
        self._check_settings()

    @property
    def momentum(self) -> float:
        """The momentum factor. The `velocity` slot exists only while it is nonzero."""
        return self._momentum

    @momentum.setter
    def momentum(self, momentum: float) -> None:
        previous, self._momentum = self._momentum, _as_setting(momentum, "momentum")
        if self._momentum and not previous:
            self.slots, self.state = ("velocity", *self.slots), [[0.0] * len(self.params), *self.state]
        elif previous and not self._momentum:
            self.slots, self.state = self.slots[1:], self.state[1:]

    def rule(self, weight: Any, gradient: Any, lr: Any, step: Any, *state: Any) -> tuple[Any, ...]:
        """Return the new weight and, with momentum, the new velocity."""
        if self.weight_decay:
            gradient = gradient + self.weight_decay * weight
        if not self.momentum:
            return (weight - lr * gradient,)
        velocity = self.momentum * state[0] + gradient
        return weight - lr * velocity, velocity

    def _check_settings(self) -> None:
        self.weight_decay = _as_setting(self.weight_decay, "weight_decay")


class Adam(Optimizer):
    """Scales updates by moving averages of the gradient and its square, as in torch.optim.Adam.

    `betas` are the averages' decay rates. `weight_decay` is an L2 term added to the gradient.

    >>> nn.Adam(nn.Neuron(2).parameters(), lr=0.01)
    Adam(3 parameters, lr=0.01, betas=(0.9, 0.999), eps=1e-08, weight_decay=0.0)
    """

    slots: tuple[str, ...] = ("average", "square")
    settings: tuple[str, ...] = ("lr", "betas", "eps", "weight_decay")

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr)
        self.betas, self.eps, self.weight_decay = betas, eps, weight_decay
        self._check_settings()

    def rule(self, weight: Any, gradient: Any, lr: Any, step: Any, *state: Any) -> tuple[Any, ...]:
        """Return the new weight and the new moving averages of the gradient and its square."""
        if self.weight_decay:
            weight, gradient = self._apply_weight_decay(weight, gradient, lr)
        beta1, beta2 = self.betas
        average = beta1 * state[0] + (1.0 - beta1) * gradient
        square = beta2 * state[1] + (1.0 - beta2) * gradient * gradient
        # The bias corrections are factored out of the per-weight terms, so the compiler computes them once per step.
        correction = sqrt(1.0 - beta2**step)
        step_size = lr * correction / (1.0 - beta1**step)
        return weight - step_size * average / (sqrt(square) + self.eps * correction), average, square

    def _apply_weight_decay(self, weight: Any, gradient: Any, lr: Any) -> tuple[Any, Any]:
        return weight, gradient + self.weight_decay * weight

    def _check_settings(self) -> None:
        betas = as_python(self.betas)
        if not isinstance(betas, (list, tuple)) or len(betas) != 2:
            raise ValueError(f"betas should be two numbers, such as (0.9, 0.999), but is {betas!r:.60}.")
        self.betas = _as_setting(betas[0], "betas[0]", upper_bound=1), _as_setting(betas[1], "betas[1]", upper_bound=1)
        self.eps, self.weight_decay = _as_setting(self.eps, "eps"), _as_setting(self.weight_decay, "weight_decay")


class AdamW(Adam):
    """Adam with decoupled weight decay, which scales the weights directly, as in torch.optim.AdamW."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def _apply_weight_decay(self, weight: Any, gradient: Any, lr: Any) -> tuple[Any, Any]:
        return weight * (1.0 - lr * self.weight_decay), gradient


def _as_parameters(params: Any) -> list[Value]:
    if not isinstance(params, Iterable):
        raise TypeError(f"An optimizer takes a list such as model.parameters(), but got {type(params).__name__}.")
    params = list(params)
    if not params:
        raise ValueError("The optimizer was given no parameters. A Module finds them only in its attributes.")
    for index, parameter in enumerate(params):
        if not isinstance(parameter, Value):
            raise TypeError(
                f"Parameter {index} should be a Value, but is {type(parameter).__name__}. "
                "Pass a flat list such as model.parameters()."
            )
        if parameter.op is not None:
            raise ValueError(
                f"Parameter {index} is the result of {parameter.op.name}, and only leaves can be trained. "
                "Wrap the computed float: Value(0.1 * x), not 0.1 * Value(x)."
            )
    return list(dict.fromkeys(params))


def _as_setting(value: Any, name: str, upper_bound: float = inf) -> float:
    if not is_real(value):
        raise TypeError(f"{name} should be a real number, but is {value!r:.60}.")
    if not 0 <= value < upper_bound:
        constraint = "finite" if upper_bound == inf else f"below {upper_bound}"
        raise ValueError(f"{name} should be at least 0 and {constraint}, but is {value}.")
    return float(value)
