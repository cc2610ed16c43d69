"""Equivalent implementations of the training step: eager, with a compiled gradient, and fully compiled."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from math import inf, isfinite
from typing import Any

from autograd import Number, Value, backpropagate, gradients, jit, topological_order, total, vmap
from autograd.compiler import Loop, shuffled
from nn.interrupts import create_checkpoint, run_to_completion
from nn.optimizers import Optimizer
from nn.training.dataset import Dataset
from nn.training.objective import Objective, compute_scaled_square


class DivergenceError(Exception):
    """The step whose index is `args[0]` produced nan or inf, and its update was not applied."""


class Trainer:
    """Runs training steps, one per batch, indexed across epochs. With a `seed`, each epoch's rows are shuffled."""

    def __init__(
        self, objective: Objective, optimizer: Optimizer, dataset: Dataset, batch_size: int, seed: int | None
    ) -> None:
        self.objective, self.optimizer, self.dataset = objective, optimizer, dataset
        self.batch_size, self.seed = batch_size, seed
        self.steps_per_epoch = -(-len(dataset) // batch_size)
        self.reaches_parameters = False
        self._cached_order: tuple[int, Sequence[int]] = (-1, ())  # an epoch and its row indices

    def run_steps(self, start: int, stop: int, partial_loss: float) -> list[float]:
        """Run the steps in range(start, stop). Return each epoch's loss sum, with `partial_loss` added to the first."""
        raise NotImplementedError

    def store_state(self) -> None:
        """Write the trainer's weights and optimizer state to the model and the optimizer."""

    def load_state(self) -> None:
        """Read the weights and optimizer state, which may have changed since `store_state`."""

    def check_rows(self) -> None:
        """Raise for a row that the loss rejects, if the steps before that row could not be rolled back."""

    def get_batch_indices(self, step: int) -> Sequence[int]:
        """Return the indices of the rows in the batch of `step`."""
        row_count, (epoch, batch) = len(self.dataset), divmod(step, self.steps_per_epoch)
        if self._cached_order[0] != epoch:
            self._cached_order = epoch, range(row_count) if self.seed is None else shuffled(row_count, self.seed, epoch)
        return self._cached_order[1][batch * self.batch_size : (batch + 1) * self.batch_size]

    def _append_gradient(self, loss: Number) -> list[Number]:
        """Return a traced `loss`, followed by its derivative with respect to each parameter."""
        self._update_reachability(topological_order([loss]))
        return [loss, *gradients(loss, self.optimizer.params)]

    def _update_reachability(self, nodes: list[Value]) -> None:
        """`nodes` is a loss's graph in topological order. Comparisons and `detach` propagate no gradient."""
        if not self.reaches_parameters:
            reached: set[int] = set(map(id, nodes[-1:]))  # a traced Value cannot be hashed
            for node in reversed(nodes):
                if node.op and id(node) in reached and any(node.op.partials):
                    reached.update(map(id, node.operands))
            self.reaches_parameters = not reached.isdisjoint(map(id, self.optimizer.params))


class EagerTrainer(Trainer):
    """Differentiates in Python, and calls the optimizer's `step`."""

    def run_steps(self, start: int, stop: int, partial_loss: float) -> list[float]:
        loss_sums = {start // self.steps_per_epoch: partial_loss}
        for step in range(start, stop):
            epoch, row_indices = step // self.steps_per_epoch, self.get_batch_indices(step)
            loss, *gradient = self._differentiate_batch(row_indices)
            if not (isfinite(loss) and all(map(isfinite, gradient))):
                raise DivergenceError(step)
            try:
                self._apply_update(gradient)
            except FloatingPointError as error:
                raise DivergenceError(step) from error
            loss_sums[epoch] = loss_sums.get(epoch, 0.0) + loss * len(row_indices)
        return list(loss_sums.values())

    def check_rows(self) -> None:
        for index in range(len(self.dataset)):
            self.dataset.apply_to_row(self.objective.compute_row_loss, index)

    def _apply_update(self, gradient: list[float]) -> None:
        """Call the optimizer's `step`, and roll it back unless it completes with finite weights."""
        params, clip_factor = self.optimizer.params, 1.0
        if self.objective.clip_norm:
            squared_norm = total(derivative * derivative for derivative in gradient)
            scaled_squared_norm = total(map(compute_scaled_square, gradient)) if squared_norm == inf else 0.0
            clip_factor = self.objective.compute_clip_factor(squared_norm, scaled_squared_norm)
        # The built-in step is atomic, and checks its own results.
        restore_checkpoint = create_checkpoint(params, self.optimizer) if _overrides_step(self.optimizer) else None
        saved_grads = [parameter.grad for parameter in params]

        def restore_grads() -> None:
            for parameter, grad in zip(params, saved_grads):
                parameter.grad = grad

        try:
            for parameter, derivative in zip(params, gradient):
                parameter.grad = derivative * clip_factor
            self.optimizer.step()
            if restore_checkpoint and not all(map(isfinite, [parameter.data for parameter in params])):
                raise FloatingPointError("The optimizer's step made a weight nan or inf.")
            restore_grads()
        except BaseException:
            if restore_checkpoint:
                restore_checkpoint()
            run_to_completion(restore_grads)
            raise

    def _differentiate_batch(self, row_indices: Sequence[int]) -> list[float]:
        """Return the batch's loss, followed by its derivative with respect to each parameter."""
        losses = [self.dataset.apply_to_row(self.objective.compute_row_loss, index) for index in row_indices]
        loss = total(losses) / len(row_indices) + self.objective.compute_penalty()
        nodes = topological_order([loss])
        self._update_reachability(nodes)
        grads = backpropagate(nodes, {loss: 1.0}) if isinstance(loss, Value) else {}
        return [loss.data if isinstance(loss, Value) else loss, *[grads.get(p, 0.0) for p in self.optimizer.params]]


class CompiledGradientTrainer(EagerTrainer):
    """Compiles only the gradient, for an optimizer whose update cannot be compiled."""

    def __init__(self, objective: Objective, *args: Any) -> None:
        super().__init__(objective, *args)
        self._differentiate_rows = vmap(
            lambda *row: self._append_gradient(objective.compute_row_loss(*row)), reduce="mean", detach=True
        )
        self._differentiate_penalty = jit(lambda: self._append_gradient(objective.compute_penalty()), detach=True)

    def check_rows(self) -> None:
        self.objective.raise_row_error(self.dataset)

    def _differentiate_batch(self, row_indices: Sequence[int]) -> list[float]:
        batch = [[table[index] for index in row_indices] for table in self.dataset.tables]
        results: list[float] = self._differentiate_rows(*batch)
        return [a + b for a, b in zip(results, self._differentiate_penalty())] if self.objective.penalty else results


class CompiledTrainer(Trainer):
    """Runs whole steps in a Loop, whose memory holds the weights and optimizer state until `store_state`."""

    loop: Loop
    _compiled_settings: str | None = None

    def run_steps(self, start: int, stop: int, partial_loss: float) -> list[float]:
        # Undoing a diverged step by rollback and replay adds no cost to the other steps.
        restore_checkpoint = self.loop.checkpoint([self.steps, self.weights, *self.state])
        try:
            end_step, loss_sums = self.loop.run(start, stop, partial_loss)
            if end_step == stop:
                return loss_sums
            restore_checkpoint()
            if end_step > start:
                self.loop.run(start, end_step)
        except BaseException:  # KeyboardInterrupt is raised before end_step is checked, so the state may be nan
            run_to_completion(restore_checkpoint)
            raise
        raise DivergenceError(end_step)

    def store_state(self) -> None:
        self.loop.write_values(self.weights)
        self.optimizer.state = [self.loop[slot] for slot in self.state]
        self.optimizer.steps = int(self.loop[self.steps][0])

    def load_state(self) -> None:
        settings = repr(vars(_copy_without_state(self.optimizer)))
        if settings != self._compiled_settings or not self.loop.is_current():
            self._build_loop()
            self._compiled_settings = settings
        self.loop.read_values()
        self.loop[self.lr], self.loop[self.steps] = [self.optimizer.lr], [self.optimizer.steps]
        for slot, values in zip(self.state, self.optimizer.state, strict=True):
            self.loop[slot] = values

    def _build_loop(self) -> None:
        objective, size = self.objective, len(self.optimizer.params)
        rule = _copy_without_state(self.optimizer).rule
        previous = self.loop if self._compiled_settings else None
        self.loop = loop = Loop([table.packed for table in self.dataset.tables], self.batch_size, self.seed, previous)
        self.weights, self.state = loop.bind(self.optimizer.params), [loop.array(size) for _ in self.optimizer.slots]
        self.lr, self.steps, loss_sum, penalty, checksum = (loop.cell() for _ in range(5))
        squared_norms = [loop.cell(), loop.cell()]  # plain and scaled
        grad_sums = loop.array(size)

        loop.sum_rows(objective.compute_row_loss, self._append_gradient, into=[loss_sum, grad_sums])
        if objective.penalty:
            penalty_grads = loop.array(size)
            loop.once(objective.compute_penalty, [], into=[penalty, penalty_grads], then=self._append_gradient)
            loop.each(
                lambda grad_sum, penalty_grad, count: grad_sum + count * penalty_grad,
                [grad_sums, penalty_grads, loop.count],
                into=[grad_sums],
            )

        def compute_squares(grad_sum: Value, count: Value) -> Any:
            derivative = grad_sum * (1 / count)
            return derivative * derivative, compute_scaled_square(derivative)

        if objective.clip_norm:
            loop.each(compute_squares, [grad_sums, loop.count], into=squared_norms)

        def update_weight(count: Value, squared_norm: Value, scaled_squared_norm: Value, *operands: Value) -> Any:
            lr, steps, weight, grad_sum, *state = operands
            gradient = grad_sum * (objective.compute_clip_factor(squared_norm, scaled_squared_norm) / count)
            results = rule(weight, gradient, lr, steps + 1, *state)
            return *results, total([gradient, *results])  # the checksum is finite only if all of its terms are

        def finish_step(count: Value, loss_sum: Value, penalty: Value, checksum: Value, steps: Value) -> Any:
            return loss_sum + count * penalty + 0.0 * checksum, steps + 1

        inputs = [loop.count, *squared_norms, self.lr, self.steps, self.weights, grad_sums, *self.state]
        loop.each(update_weight, inputs, into=[self.weights, *self.state, checksum])
        loop.once(finish_step, [loop.count, loss_sum, penalty, checksum, self.steps], into=[loop.report, self.steps])


def select_trainer(dataset: Dataset, optimizer: Optimizer) -> type[Trainer]:
    """Return the fastest Trainer class that supports `dataset` and `optimizer`."""
    if not dataset.jit or dataset.contains_values():
        return EagerTrainer
    return CompiledTrainer if can_compile_rule(optimizer) else CompiledGradientTrainer


def can_compile_rule(optimizer: Optimizer) -> bool:
    """Return whether a compiled `rule` is equivalent to the optimizer's `step`."""
    cls = type(optimizer)
    if _overrides_step(optimizer) or cls.lr is not Optimizer.lr:
        return False
    if optimizer.rule.__module__ == cls.__module__ == Optimizer.__module__:
        return True
    try:
        clone = copy.deepcopy(_copy_without_state(optimizer))  # the rule may mutate its optimizer
        attributes_before = repr(vars(clone))
        results = jit(clone.rule, detach=True)(*[1.0] * (4 + len(optimizer.slots)))
    except Exception:  # `step` either runs this rule eagerly or raises the error itself
        return False
    is_pure = repr(vars(clone)) == attributes_before
    return is_pure and isinstance(results, (tuple, list)) and len(results) == 1 + len(optimizer.slots)


def _overrides_step(optimizer: Optimizer) -> bool:
    return getattr(optimizer.step, "__func__", None) is not Optimizer.step


def _copy_without_state(optimizer: Optimizer) -> Optimizer:
    """Return a copy without the attributes that training changes, so that no rule compiles them as constants."""
    clone = copy.copy(optimizer)
    for name in ("params", "state", "steps", "_lr"):
        delattr(clone, name)
    return clone
