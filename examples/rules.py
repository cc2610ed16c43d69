"""The rules of differentiation: each textbook formula compared with the result of backpropagation."""

import math

from autograd import Value, exp, grad, hessian, log, sin

X = 1.5

RULES = [
    ("power", "x³", lambda x: x**3, 3 * X**2),
    ("sum", "x² + sin x", lambda x: x**2 + sin(x), 2 * X + math.cos(X)),
    ("product", "x · eˣ", lambda x: x * exp(x), math.exp(X) + X * math.exp(X)),
    ("quotient", "log x / x", lambda x: log(x) / x, (1 - math.log(X)) / X**2),
    ("chain", "(x² + x)²", lambda x: (x**2 + x) ** 2, 4 * X**3 + 6 * X**2 + 2 * X),
    ("exponent", "xˣ", lambda x: x**x, X**X * (math.log(X) + 1)),
]

print(f"At x = {X}:\n{'rule':<10}{'function':<12}{'by formula':>16}{'by grad':>16}")
for rule, text, f, by_formula in RULES:
    print(f"{rule:<10}{text:<12}{by_formula:>16.10f}{grad(f)(X):>16.10f}")

# The engine stores none of these formulas, only each operation's local derivatives. It multiplies them along a path
# and sums over paths. Here u reaches y by three paths: twice through the product, and once directly.
x = Value(2.0)
u = 3 * x
y = u * u + u
y.backward()
print(f"\nWith u = 3x and y = u·u + u at x = {x.data:g}:")
print(f"dy/du = u + u + 1 = {u.grad:g}, and dy/dx = dy/du · 3 = {x.grad:g}")

# A derivative is a function like any other, so it can be differentiated again.
print("\nSuccessive derivatives of x⁴ at 2:", end="")
derivative = grad(lambda x: x**4)
for _ in range(5):
    print(f" {derivative(2.0):g}", end="")
    derivative = grad(derivative)


def monomial(point):
    return point[0] ** 2 * point[1]


print(f"\n\nFor x²y at (3, 2), the gradient is {grad(monomial)([3, 2])} and the Hessian {hessian(monomial)([3, 2])}")
