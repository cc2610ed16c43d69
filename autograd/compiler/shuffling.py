"""One shuffle, in Python and in machine code, so that eager and compiled loops see the same batches.

It is Fisher and Yates's, with random numbers from SplitMix64. The order depends only on the seed and the pass.
Python's own shuffle would take longer than a pass of a small Loop.
"""

from autograd.compiler.ir import Function, Module

_STEP = 0x9E3779B97F4A7C15
_MIXING = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)
_WORD = 2**64


def shuffled(count: int, seed: int, pass_index: int) -> list[int]:
    """The numbers below `count`, in the order of pass `pass_index`."""
    order = [0] * count
    for i in range(count):
        noise = (seed + (pass_index * count + i) * _STEP) % _WORD
        for shift, factor in _MIXING:
            noise = (noise ^ noise >> shift) * factor % _WORD
        j = noise * (i + 1) // _WORD
        order[i], order[j] = order[j], i
    return order


def write_shuffle(module: Module) -> Function:
    """%order has one extra element, which caches the index of the pass that it was computed for."""
    code = Function(module, "ptr %order, i64 %count, i64 %seed, i64 %pass_index")
    made_for = code.at("%order", "%count", element="i64")
    code.return_if(code.let(f"icmp eq i64 {code.load(made_for, element='i64')}, %pass_index"))
    code.store("%pass_index", made_for, element="i64")
    drawn = code.let("mul i64 %pass_index, %count")
    with code.loop(0, "%count") as loop:
        i = loop.index
        noise = code.let(f"mul i64 {code.let(f'add i64 {drawn}, {i}')}, u{_STEP:#x}")
        noise = code.let(f"add i64 %seed, {noise}")
        for shift, factor in _MIXING:
            noise = code.let(f"xor i64 {noise}, {code.let(f'lshr i64 {noise}, {shift}')}")
            noise = code.let(f"mul i64 {noise}, u{factor:#x}")
        a, b = (code.let(f"zext i64 {factor} to i128") for factor in (noise, code.let(f"add i64 {i}, 1")))
        high = code.let(f"lshr i128 {code.let(f'mul i128 {a}, {b}')}, 64")
        at_j = code.at("%order", code.let(f"trunc i128 {high} to i64"), element="i64")
        code.store(code.load(at_j, element="i64"), code.at("%order", i, element="i64"), element="i64")
        code.store(i, at_j, element="i64")
    return code
