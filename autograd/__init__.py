"""Scalar automatic differentiation: Values that remember how they were computed."""

from autograd.checks.gradcheck import GradientError, gradcheck
from autograd.checks.nonfinite import first_nonfinite
from autograd.engine.backward import backpropagate, topological_order
from autograd.engine.conversion import is_real
from autograd.engine.graph import ZeroSlope
from autograd.engine.operations import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    ceil,
    clip,
    cos,
    cosh,
    erf,
    erfc,
    exp,
    expm1,
    floor,
    gelu,
    hypot,
    leaky_relu,
    log,
    log1p,
    log2,
    log10,
    maximum,
    minimum,
    relu,
    require,
    sigmoid,
    sign,
    silu,
    sin,
    sinh,
    softplus,
    sqrt,
    tan,
    tanh,
    where,
)
from autograd.engine.primitive import primitive
from autograd.engine.reductions import dot, log_softmax, logsumexp, mean, softmax, total
from autograd.engine.trace_state import TracingError
from autograd.engine.value import NATIVE, OPERATIONS, Number, Operation, Value
from autograd.pytree import as_python
from autograd.transforms.control_flow import take
from autograd.transforms.grad import grad, value_and_grad
from autograd.transforms.jacobian import hessian, jacobian, jvp
from autograd.transforms.jit import jit
from autograd.transforms.vjp import gradients
from autograd.transforms.vmap import vmap

__version__ = "0.2.0.dev0"

__all__ = [
    "NATIVE",
    "OPERATIONS",
    "GradientError",
    "Number",
    "Operation",
    "TracingError",
    "Value",
    "ZeroSlope",
    "acos",
    "acosh",
    "as_python",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "backpropagate",
    "ceil",
    "clip",
    "cos",
    "cosh",
    "dot",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "first_nonfinite",
    "floor",
    "gelu",
    "grad",
    "gradcheck",
    "gradients",
    "hessian",
    "hypot",
    "is_real",
    "jacobian",
    "jit",
    "jvp",
    "leaky_relu",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_softmax",
    "logsumexp",
    "maximum",
    "mean",
    "minimum",
    "primitive",
    "relu",
    "require",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "sqrt",
    "take",
    "tan",
    "tanh",
    "topological_order",
    "total",
    "value_and_grad",
    "vmap",
    "where",
]
