import re

import pytest

import nn
import viz
from autograd import Value, cos, floor, mean, sin, total
from viz.chain_rule.notation import LatexNotation


def evaluate_equations(text):
    """Yield, for each equation in `text`, the values of its purely numeric expressions."""
    for block in text.split("\n\n"):
        if block.startswith("  ∂"):
            expressions = [
                " ".join(expression.split()).replace("−", "-").replace("×", "*")
                for expression in block.split(" = ")[1:]
            ]
            yield [eval(expression) for expression in expressions if re.fullmatch(r"[-+*() .\de]+", expression)]


def test_hidden_weight_derivation_factors_through_activations_and_weighted_sums(sigmoid_network):
    model, loss = sigmoid_network
    weight = model.layers[0].neurons[0].w[0]
    explanation = viz.explain(loss, weight)
    lines = [line.strip() for line in str(explanation).splitlines()]
    expected = [
        "a0[0] feeds 3 values, so its gradient is a sum with a term for each:",
        "∂L/∂a0[0] = ∂L/∂a1[0] · ∂a1[0]/∂z1[0] · ∂z1[0]/∂a0[0]",
        "+ ∂L/∂a1[1] · ∂a1[1]/∂z1[1] · ∂z1[1]/∂a0[0]",
        "+ ∂L/∂a1[2] · ∂a1[2]/∂z1[2] · ∂z1[2]/∂a0[0]",
        "= ∂L/∂a1[0] · sigmoid′(z1[0]) · w1[0][0]",
        "= (−0.05854) × 0.1329 × 0.29",  # 2/3 (0.8422 − 0.93), and 0.8422 (1 − 0.8422)
        "∂L/∂w0[0][0] = ∂L/∂a0[0] · ∂a0[0]/∂z0[0] · ∂z0[0]/∂w0[0][0]",
        "= 3.215e−5",
    ]
    assert [line for line in lines if line in expected] == expected
    assert lines[-1] == expected[-1]
    assert weight.data - 0.01 * explanation.gradient == pytest.approx(0.879999678, abs=1e-9)
    assert r"\dfrac{\partial L}{\partial \text{a0[0]}}" in explanation._repr_latex_()


def test_repeated_operand_gives_one_term_per_use():
    x = Value(3.0, "x")
    assert [line.strip() for line in str(viz.explain(x * x, x)).splitlines()][-3:] == [
        "∂out/∂x = (x + x)",
        "= (3 + 3)",
        "= 6",
    ]


def test_generated_names_are_defined(small_graph):
    _, y, z = small_graph
    assert str(viz.explain(z, y)).startswith("Let v2 = x · y, v3 = log(x) + v2, v4 = sin(y).")


def build_diamonds():
    x = y = Value(0.3, "x")
    for _ in range(200):  # 2 ** 200 paths
        y = y + 0.01 * cos(y)
    return y, x


def build_chain():
    x = y = Value(0.3, "x")
    for _ in range(5000):
        y = sin(y)
    return y, x


def build_deep_batch():
    model = nn.MLP(2, [12] * 5 + [3], "tanh", seed=0)
    return mean(nn.cross_entropy(model([i / 9, 1]), i % 3) for i in range(9)), model.parameters()[0]


def build_fan_out():
    x = Value(0.3, "x")
    return total(sin(x / k) for k in range(1, 500)), x


def build_repeated_operand():
    x = Value(0.3, "x")
    return total([x] * 5000), x


def build_intermediate_wrt():
    h = sin(Value(0.3))
    return h / (2 - h) ** h, h


@pytest.mark.parametrize(
    "build_graph",
    [build_diamonds, build_chain, build_deep_batch, build_fan_out, build_repeated_operand, build_intermediate_wrt],
)
def test_derivation_length_is_bounded_and_arithmetic_is_correct(build_graph):
    root, wrt = build_graph()
    text = str(viz.explain(root, wrt))
    assert len(text.splitlines()) < 70
    assert max(map(len, text.splitlines())) < 120
    equations = list(evaluate_equations(text))
    for expressions in equations:
        assert expressions == pytest.approx([expressions[-1]] * len(expressions), rel=0.01)
    root.backward()
    assert equations[-1][-1] == pytest.approx(wrt.grad, rel=1e-3)


def test_unrelated_blocked_or_identical_wrt_gives_a_trivial_derivation():
    x, other = Value(1.5, "x"), Value(1.0, "other")
    assert str(viz.explain(sin(x), other)) == "out was not computed from other:\n\n  ∂out/∂other = 0"
    assert str(viz.explain(floor(x), x)).endswith("passes no gradient:\n\n  ∂out/∂x = 0")
    assert str(viz.explain(x, x)).endswith("∂x/∂x = 1")


def test_wrt_must_be_a_value(small_graph):
    with pytest.raises(TypeError, match=r"one Value as wrt.*got list"):
        viz.explain(small_graph[2], [small_graph[0]])


def test_labels_are_literal(label):
    x = Value(1.0, label)
    explanation = viz.explain(sin(x), x)
    assert f"∂out/∂{label} = " in str(explanation)
    assert LatexNotation().format_name(label) in explanation.latex
