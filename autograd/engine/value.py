"""Value, a number that records how it was computed, and Operation, a function that computes one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, overload

from autograd.engine import arithmetic, conversion, graph, native, trace_state
from autograd.engine.backward import BackwardPass
from autograd.engine.graph import Node, Rule
from autograd.engine.pickling import get_subclass_state, reduce_node
from autograd.engine.trace_state import tracing

Number: TypeAlias = "Value | float"

NATIVE = native.is_compiled()
_table: dict[str, Operation] = {}  # filled by operations.py
OPERATIONS = _table
_INTEGERS = {n: float(n) for n in range(-1024, 1025)}  # so that a constant in a loop is not a new float in each node
_traces = trace_state.active_traces

_GRADIENT_HINT = "Use autograd.grad or autograd.gradients"


class Operation(Rule):
    """A differentiable function. Called on Values it returns a Value, and on plain numbers a float."""

    if TYPE_CHECKING:

        @overload
        def __call__(self, *operands: float) -> float: ...
        @overload
        def __call__(self, first: Value, /, *others: Number) -> Value: ...
        @overload
        def __call__(self, *operands: Number) -> Number: ...

    def __call__(self, *operands: Any) -> Number:
        if not self.variadic and len(operands) != len(self.partials):
            raise TypeError(f"{self.name} takes {len(self.partials)} operand(s), but was given {len(operands)}.")
        if len(operands) > 1 or self.variadic:
            return apply(self, operands)
        a = operands[0]
        if isinstance(a, Value) or (type(a) is not float and isinstance(a := as_number(a), Value)):
            return _apply_unary(self, a)
        return self.forward(a)

    def __repr__(self) -> str:
        return f"<operation {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if _table.get(self.name) is self:
            return _get_operation, (self.name,)
        return Operation, (self.name, self.forward, self.partials, self.domain, self.zero_slope, self.variadic)

    def __deepcopy__(self, memo: object) -> Operation:
        return self


class Value(Node):
    """Value(data, label=None): a float that records the operations applied to it, for `backward` to differentiate.

    >>> x = Value(3.0, label="x")
    >>> (x * x + 1).backward()
    >>> x.grad
    6.0
    """

    __slots__ = ()

    def __init__(self, data: float, label: str | None = None, _op: None = None) -> None:
        if _op is not None or (label is not None and type(label) is not str and _is_children(label)):
            raise TypeError("Value takes no children or op, as micrograd's does. Use autograd.primitive instead.")
        graph.initialize(self, None, conversion.to_float(data), None, 0.0, None, 0.0)
        if type(self) is not Value:
            native.track(self)  # its attributes can refer to any object: see graph.initialize
        if label is not None:
            self.label = label

    @property
    def data(self) -> float:
        """The number. Only a leaf's can be assigned."""
        _raise_if_traced(self, "read .data", "Use the Value itself, or .detach() to stop its gradient")
        return self._value

    @data.setter
    def data(self, value: float) -> None:
        _raise_if_traced(self, "assign .data", "Return the new number instead")
        if self.op is not None:
            raise AttributeError(f"Only a leaf's .data can be assigned, and this Value came from {self.op.name}.")
        self._value = conversion.to_float(value)

    @property
    def grad(self) -> float:
        """The gradient that `backward` has stored, 0.0 at first."""
        _raise_if_traced(self, "read .grad", _GRADIENT_HINT)
        return self._grad

    @grad.setter
    def grad(self, value: float) -> None:
        _raise_if_traced(self, "assign .grad", _GRADIENT_HINT)
        self._grad = conversion.to_float(value)

    @property
    def label(self) -> str | None:
        """The name in drawings."""
        return self._label

    @label.setter
    def label(self, label: str | None) -> None:
        _set_label(self, label)

    @property
    def operand_data(self) -> tuple[float, ...]:
        """The numbers that the operands held when this Value was computed."""
        _raise_if_traced(self, "read .operand_data", "Use .operands")
        return graph.get_operand_data(self)

    def local_derivatives(self) -> list[float | None]:
        """The derivative of this Value in each operand, or None for a plain number and where nothing passes back."""
        if self.op is None:
            return []
        _raise_if_traced(self, "read .local_derivatives()", _GRADIENT_HINT)
        if self.op.variadic:
            derivatives = self.op.partials[0](self._value, self._b)
            return [None if type(a) is float else float(d) for a, d in zip(self.operands, derivatives)]
        return [
            None if type(operand) is float or partial is None else float(graph.evaluate_partial(self, partial))
            for operand, partial in zip(self.operands, self.op.partials)
        ]

    def backward(self) -> None:
        """Differentiate this Value. Leaves add to their `.grad`; inner nodes hold the latest pass."""
        _raise_if_traced(self, "call .backward()", _GRADIENT_HINT)
        with BackwardPass() as backward_pass:
            backward_pass.find_nodes([self])
            backward_pass.accumulate_gradients([self], [1.0])
            backward_pass.store_gradients()

    def detach(self) -> Value:
        """The same number, disconnected from the graph."""
        return _apply_unary(_table["detach"], self) if _is_traced(self) else Value(self._value)

    def conjugate(self) -> Value:
        """This Value, as for any real number. NumPy's var and std call it."""
        return self

    def __add__(self, other: Number) -> Value:
        return _apply_operator("add", self, other, False)

    def __radd__(self, other: Number) -> Value:
        return _apply_operator("add", self, other, True)

    def __sub__(self, other: Number) -> Value:
        return _apply_operator("sub", self, other, False)

    def __rsub__(self, other: Number) -> Value:
        return _apply_operator("sub", self, other, True)

    def __mul__(self, other: Number) -> Value:
        return _apply_operator("mul", self, other, False)

    def __rmul__(self, other: Number) -> Value:
        return _apply_operator("mul", self, other, True)

    def __truediv__(self, other: Number) -> Value:
        return _apply_operator("div", self, other, False)

    def __rtruediv__(self, other: Number) -> Value:
        return _apply_operator("div", self, other, True)

    def __floordiv__(self, other: Number) -> Value:
        return _apply_operator("floordiv", self, other, False)

    def __rfloordiv__(self, other: Number) -> Value:
        return _apply_operator("floordiv", self, other, True)

    def __mod__(self, other: Number) -> Value:
        return _apply_operator("mod", self, other, False)

    def __rmod__(self, other: Number) -> Value:
        return _apply_operator("mod", self, other, True)

    def __pow__(self, other: Number) -> Value:
        return _apply_operator("pow", self, other, False)

    def __rpow__(self, other: Number) -> Value:
        return _apply_operator("pow", self, other, True)

    def __divmod__(self, other: Number) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self, other: Number) -> tuple[Value, Value]:
        return other // self, other % self

    def __neg__(self) -> Value:
        return _apply_unary(_table["neg"], self)

    def __pos__(self) -> Value:
        return _apply_unary(_table["identity"], self)

    def __abs__(self) -> Value:
        return _apply_unary(_table["abs"], self)

    def __lt__(self, other: Any) -> Any:
        return _compare("lt", self, other)

    def __le__(self, other: Any) -> Any:
        return _compare("le", self, other)

    def __gt__(self, other: Any) -> Any:
        return _compare("gt", self, other)

    def __ge__(self, other: Any) -> Any:
        return _compare("ge", self, other)

    def __eq__(self, other: Any) -> Any:
        return _compare("eq", self, other)

    def __ne__(self, other: Any) -> Any:
        return _compare("ne", self, other)

    def __bool__(self) -> bool:
        _raise_if_traced(
            self,
            "branch on a Value (if, while, and, or, not, max, min, sorted)",
            "Use autograd.where, maximum or minimum, and & or | between conditions",
        )
        return self._value != 0

    def __float__(self) -> NoReturn:
        hint = "Use autograd's functions, such as autograd.exp for math.exp"
        _raise_if_traced(self, "convert a Value to a float", hint)
        raise TypeError(
            f"Turning a Value into a plain number would drop its gradient. {hint}, or read v.data to drop it."
        )

    def __round__(self, digits: int | None = None) -> NoReturn:
        self.__float__()

    def __index__(self) -> NoReturn:
        hint = "Use autograd.take to index, or static_argnums for a count"
        _raise_if_traced(self, "use a Value as an integer", hint)
        self.__float__()

    def __format__(self, specification: str) -> str:
        if _is_traced(self):
            return "<traced>"  # the number will differ when the compiled code runs
        return format(self._value, specification) if specification else repr(self)

    def __repr__(self) -> str:
        label = "" if self._label is None else f", label={self._label!r}"
        op = "" if self.op is None else f", op={self.op.name}"
        return f"Value(data={self._value!r}, grad={self._grad!r}{label}{op})"

    @property
    def _prev(self) -> NoReturn:
        raise AttributeError("Value has no _prev, which is micrograd's. Use .operands.")

    @property
    def _op(self) -> NoReturn:
        raise AttributeError(
            "Value has no _op, which is micrograd's. Use .op.name, or autograd.primitive to define one."
        )

    def __reduce__(self) -> str | tuple[Any, ...]:
        fields = type(self), self.op, self._value, self._a, self._x, self._b, self._y, self._grad, self._label
        return reduce_node(self, _restore, fields, None if type(self) is Value else get_subclass_state(self))

    if TYPE_CHECKING:  # the table adds these methods
        op: Operation | None

        def leaky_relu(self, slope: Number = 0.01) -> Value: ...
        def exp(self) -> Value: ...

        expm1 = log = log1p = log2 = log10 = sqrt = erf = erfc = floor = ceil = sign = abs = exp
        sin = cos = tan = asin = acos = atan = sinh = cosh = tanh = asinh = acosh = atanh = exp
        sigmoid = relu = softplus = gelu = silu = exp


Value.__hash__ = object.__hash__  # type: ignore[method-assign]  # Cython would ignore this in the class body


class Tracer(Value):
    """An input of a function that is being traced, or a Value computed from one. Its number is only an example."""

    __slots__ = ()

    def __hash__(self) -> int:
        _raise_if_traced(self, "hash a Value (as a dict key or in a set)", "Compare with == and where, or use take")
        return id(self)


class Condition(Tracer):
    """The result of a comparison during tracing, when its outcome is not yet known. It counts as 0 or 1."""

    __slots__ = ()

    def __and__(self, other: Condition | bool) -> Condition:
        return _compare("and", self, other) if is_condition(other) else NotImplemented

    def __or__(self, other: Condition | bool) -> Condition:
        return _compare("or", self, other) if is_condition(other) else NotImplemented

    def __xor__(self, other: Condition | bool) -> Condition:
        return _compare("ne", self, other) if is_condition(other) else NotImplemented

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> NoReturn:
        raise TypeError("~ does not negate a condition: in Python, ~True is -2. Write condition ^ True.")


def apply(op: Operation, operands: tuple[Any, ...]) -> Number:
    """The same as op(*operands), for a variadic `op` or more than one operand."""
    data, has_values, is_tracked = [], False, False
    for operand in operands:
        if isinstance(operand, Value):
            node = operand
            data.append(node._value)
            has_values = True
            is_tracked = is_tracked or native.is_tracked(node)
        elif type(operand) is float:
            data.append(operand)
        else:
            return apply(op, tuple(map(as_number, operands)))
    operand_data = tuple(data)
    result = op.forward(*operand_data)
    if not has_values:
        return result
    node = _allocate_traced(operands) if _traces else Value.__new__(Value)
    if len(operands) == 2 and not op.variadic:
        return graph.initialize(node, op, result, operands[0], data[0], operands[1], data[1])
    if not is_tracked:
        native.untrack(operands)
        native.untrack(operand_data)
    return graph.initialize(node, op, result, operands, 0.0, operand_data, 0.0)


def _apply_unary(op: Operation, value: Value) -> Value:
    node = _allocate_traced((value,)) if _traces else Value.__new__(Value)
    return graph.initialize(node, op, op.forward(value._value), value, value._value, None, 0.0)


def _apply_operator(name: str, value: Value, other: Any, is_reflected: bool) -> Value:
    if type(other) is float:
        y = other
    elif isinstance(other, Value):
        node = other
        y = node._value
    elif type(other) is int and other in _INTEGERS:
        other = _INTEGERS[other]
        y = other
    elif conversion.is_real(other):
        other = y = conversion.to_float(other)
    else:
        return NotImplemented  # type: ignore[no-any-return]  # an array then broadcasts over the Value
    op, a, x, b = _table[name], value, value._value, other
    if is_reflected:
        a, x, b, y = b, y, a, x
    result = arithmetic.evaluate(op.opcode, x, y) if op.opcode else op.forward(x, y)
    node = _allocate_traced((a, b)) if _traces else Value.__new__(Value)
    return graph.initialize(node, op, result, a, x, b, y)


def _compare(name: str, value: Value, other: Any) -> Any:
    if not (isinstance(other, (Value, float, int)) or conversion.is_real(other)):
        return NotImplemented
    if isinstance(other, Value):
        node = other
        y = node._value
    else:
        other = y = conversion.to_float(other)
    op, x = _table[name], value._value
    result = op.forward(x, y)
    if not (_is_traced(value) or (isinstance(other, Value) and _is_traced(other))):
        return bool(result)
    trace_state.record_operation(2)
    return trace_state.record_condition(graph.initialize(Value.__new__(Condition), op, result, value, x, other, y))


def _allocate_traced(operands: tuple[Any, ...]) -> Value:
    """Allocate the result of an operation while some thread is tracing."""
    trace_state.record_operation(len(operands))
    for operand in operands:
        if type(operand) is Tracer or type(operand) is Condition:
            return Value.__new__(Tracer)
    return Value.__new__(Value)


def create_tracer(example: float) -> Tracer:
    """Return an input for a trace. Only a bool gives a condition."""
    tracer = Value.__new__(Condition if type(example) is bool else Tracer)
    return graph.initialize(tracer, None, conversion.to_float(example), None, 0.0, None, 0.0)


def _is_traced(value: Value) -> bool:
    """In a thread that is tracing, every Value is, because compiled code reads captured Values at each call."""
    if not _traces:
        return False
    if tracing.get() is not None or isinstance(value, Tracer):
        return True
    trace_state.record_foreign_read(value)
    return False


def _raise_if_traced(value: Any, action: str, hint: str) -> None:
    if _traces and _is_traced(value):
        while tracers := [operand for operand in value.operands if isinstance(operand, Tracer)]:
            value = tracers[0]
        trace_state.raise_tracing_error(action, hint, id(value))


def _is_children(label: Any) -> bool:
    return isinstance(label, (tuple, list, set)) and all(isinstance(child, Value) for child in label)


def _set_label(value: Value, label: Any) -> None:
    value._label = label
    if type(value) is not Value or not (label is None or type(label) is str):
        native.track(value)  # it can refer to any object: see graph.initialize


def _restore(
    cls: type[Value], op: Any, data: float, a: Any, x: float, b: Any, y: float, grad: float, label: Any
) -> Any:
    value = graph.initialize(Value.__new__(cls), op, data, a, x, b, y)
    value._grad = grad
    _set_label(value, label)
    return value


def register(op: Operation) -> Operation:
    """Enter `op` in the table of built-in operations."""
    _table[op.name] = op
    native.untrack(op)  # it is never freed: see graph.initialize
    return op


def _get_operation(name: str) -> Operation:
    return _table[name]


def is_condition(obj: object) -> bool:
    return isinstance(obj, (bool, Condition)) or isinstance(conversion.unwrap_scalar(obj), (bool, Condition))


def get_float(number: Any) -> float:
    """Return the float in a Value or a real number, even in a thread that is tracing."""
    if isinstance(number, Value):
        node = number
        if _traces and not tracing.get():
            _raise_if_traced(node, "read a traced Value in another thread", "Compute in the calling thread")
        return node._value
    return conversion.to_float(number)


def as_number(obj: Any) -> Number:
    if type(obj) is not float and type(obj) is not int and not isinstance(obj, Value):
        obj = conversion.unwrap_scalar(obj)  # an array with no dimensions may hold a Value
    return obj if isinstance(obj, Value) else conversion.to_float(obj)


def as_value(number: Number) -> Value:
    return number if isinstance(number, Value) else Value(number)


def get_primals(node: Value, operands: tuple[Any, ...]) -> Any:
    """Return the `operands` of `node`, with a differentiable copy in place of any leaf that has been assigned since."""
    primals: Any = operands
    for position, operand in enumerate(operands):
        if type(operand) is not float and operand.op is None:
            leaf, x = operand, graph.get_operand_data(node)[position]
            if not _is_identical(leaf._value, x):
                primals = list(operands) if primals is operands else primals
                primals[position] = graph.initialize(Value.__new__(Value), _table["identity"], x, leaf, x, None, 0.0)
    return primals


def _is_identical(a: float, b: float) -> bool:
    return a == b if a and a == a else repr(a) == repr(b)  # == alone would equate 0.0 with -0.0, but not two nans
