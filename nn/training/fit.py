"""`fit`: the epoch loop, validation, early stopping and error recovery around the training steps."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from math import inf, isfinite
from time import perf_counter
from typing import Any

from autograd import Value, is_real, mean, topological_order, vmap
from nn.interrupts import create_checkpoint, run_to_completion
from nn.losses import mse
from nn.module import Module
from nn.optimizers import Adam, Optimizer
from nn.schema import Schema
from nn.training.dataset import Dataset
from nn.training.hints import suggest_jit_false
from nn.training.objective import Objective
from nn.training.outputs import check_logits, infer_classes
from nn.training.progress import History, open_progress_bar
from nn.training.schemas import get_schema, set_schema
from nn.training.step import CompiledTrainer, DivergenceError, Trainer, select_trainer
from nn.validation import Seed, as_count, as_rng

_SIGNAL_CHECK_SECONDS = 0.05  # Python handles SIGINT only after machine code returns
_MAX_DIAGNOSIS_COST = 500_000  # rows times parameters to rerun eagerly after divergence


def fit(
    model: Callable[..., Any],
    xs: Any,
    ys: Any = None,
    *,
    loss: Callable[..., Any] = mse,
    penalty: Callable[[], Any] | None = None,
    optimizer: Optimizer | None = None,
    clip_norm: float | None = None,
    epochs: int = 100,
    batch_size: int = 32,
    shuffle: bool = True,
    seed: Seed = None,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    on_epoch: Callable[[int, History], object] | None = None,
    progress: bool | None = None,
    jit: bool = True,
) -> History:
    """Train `model` in place on the rows `xs` and `ys`, and return the loss History.

    Minimises the batch mean of loss(model(x), y), or of model(x) without `ys`, plus penalty(). `optimizer` defaults
    to Adam, and `clip_norm` bounds the gradient's norm. `validation` is a pair (xs, ys), evaluated after each epoch.
    With `patience`, training stops after that many epochs without a lower validation loss, and the best weights are
    restored. on_epoch(epoch, history) is called after each epoch. With `jit=False` the same training runs eagerly.

    The column names, class labels and threshold are recorded in `model.fit_schema`. The data is read once.

    Invalid input changes nothing. Divergence raises FloatingPointError and, like Ctrl-C, leaves the last finite
    weights.

    >>> model = nn.MLP(1, [1], seed=0)
    >>> history = nn.fit(model, [0, 1, 2], [1, 3, 5], optimizer=nn.SGD(model.parameters(), lr=0.1), epochs=500)
    >>> round(model(3).data, 3)
    7.0
    """
    epochs, batch_size = as_count(epochs, "epochs", minimum=0), as_count(batch_size, "batch_size")
    patience = None if patience is None else as_count(patience, "patience", minimum=0)
    if patience is not None and validation is None:
        raise ValueError("patience monitors the validation loss, so it needs validation=(xs, ys).")
    if clip_norm is not None and not (is_real(clip_norm) and clip_norm > 0):
        raise ValueError(f"clip_norm should be a positive number or None, but is {clip_norm!r}.")
    for name, function in {"model": model, "loss": loss, "penalty": penalty, "on_epoch": on_epoch}.items():
        if not callable(function) and (function is not None or name in ("model", "loss")):
            raise TypeError(f"{name} should be a function, but is {function!r:.60}.")
    if ys is None and loss is not mse:
        raise ValueError("loss was given but ys was not. Pass ys, or omit loss to minimise model(x) itself.")
    has_own_optimizer = optimizer is not None
    optimizer, rng = _resolve_optimizer(optimizer, model), as_rng(seed)
    objective = Objective(model, loss, penalty, clip_norm and float(clip_norm))

    with suggest_jit_false(jit):
        dataset = Dataset(xs, ys, jit=jit, columns=get_schema(model).columns)
        dataset.check_not_empty()
        schema = _infer_schema(objective, dataset)
        if has_own_optimizer:
            _check_optimizer(optimizer, objective, dataset)
        evaluate = None if validation is None else _make_evaluator(objective, dataset.read_validation(validation))

        trainer_class = select_trainer(dataset, optimizer)
        trainer = trainer_class(objective, optimizer, dataset, batch_size, rng.getrandbits(64) if shuffle else None)
        trainer.check_rows()
        if on_epoch and trainer_class is not CompiledTrainer:
            dataset.copy_rows()

        history, best = History(), _BestWeights(optimizer.params)
        finished_epochs = _run_epochs(trainer, epochs, history, bool(evaluate or on_epoch), progress)
        with _handle_training_errors(trainer, history, schema), closing(finished_epochs):
            for epoch in finished_epochs:
                if evaluate:
                    history.validation_loss.append(evaluate(epoch))
                if patience is not None:
                    best.record_loss(history.validation_loss[-1])
                if on_epoch:
                    on_epoch(epoch, history)
                if patience is not None and best.epochs_since_improvement >= max(patience, 1):
                    break
    best.restore_weights()
    return history


def _run_epochs(
    trainer: Trainer, epochs: int, history: History, yield_epochs: bool, progress: bool | None
) -> Generator[int, None, None]:
    """Train, appending to `history.loss`. If `yield_epochs`, yield each epoch's index with the model up to date."""
    steps_per_epoch, row_count = trainer.steps_per_epoch, len(trainer.dataset)
    total_steps = epochs * steps_per_epoch
    step, chunk_size, partial_loss = 0, 1, 0.0
    with open_progress_bar(history, total_steps, progress) as update_bar:
        while len(history.loss) < epochs:
            sync_step = step + steps_per_epoch if yield_epochs else total_steps
            trainer.load_state()
            try:
                while step < sync_step:
                    stop, start_time = min(step + chunk_size, sync_step), perf_counter()
                    loss_sums = trainer.run_steps(step, stop, partial_loss)
                    partial_loss = loss_sums.pop() if stop % steps_per_epoch else 0.0
                    if loss_sums and not trainer.reaches_parameters:
                        raise ValueError(
                            "The loss depends on none of the optimizer's parameters. Give the optimizer this model's "
                            "parameters(), and check for a .data or .detach() that disconnects the graph."
                        )
                    history.loss += [loss_sum / row_count for loss_sum in loss_sums]
                    update_bar(stop - step)
                    steps_per_second = (stop - step) / max(perf_counter() - start_time, 1e-9)
                    chunk_size = max(1, min(8 * chunk_size, int(steps_per_second * _SIGNAL_CHECK_SECONDS)))
                    step = stop
                trainer.store_state()
            except BaseException:  # unlike finally, this also covers an interrupt of store_state itself
                run_to_completion(trainer.store_state)
                raise
            if yield_epochs:
                yield len(history.loss) - 1


@contextmanager
def _handle_training_errors(trainer: Trainer, history: History, schema: Schema) -> Iterator[None]:
    """Record `schema`, and diagnose divergence. Roll back any other failure of the first epoch, as at a bad row."""
    restore_checkpoint = create_checkpoint(trainer.optimizer.params, trainer.optimizer)
    previous_schema = set_schema(trainer.objective.model, schema)
    try:
        try:
            yield
        except DivergenceError as error:
            if isinstance(trainer, CompiledTrainer):
                trainer.objective.raise_row_error(trainer.dataset)
            raise FloatingPointError(_diagnose_divergence(trainer, error.args[0])) from None
    except Exception as error:
        if not history.loss and not isinstance(error, FloatingPointError):
            restore_checkpoint()
            set_schema(trainer.objective.model, previous_schema)
        raise


def _diagnose_divergence(trainer: Trainer, step: int) -> str:
    """Return the error message for `step`. Its update was not applied, so its rows can be rerun."""
    epoch, batch = divmod(step, trainer.steps_per_epoch)
    max_rows = 1 + _MAX_DIAGNOSIS_COST // (1000 + len(trainer.optimizer.params))
    cause = trainer.objective.describe_first_nonfinite(trainer.dataset, trainer.get_batch_indices(step)[:max_rows])
    message = f"Training diverged in epoch {epoch}, batch {batch}: "
    message += cause or "the loss, a gradient or a weight became nan or inf"
    if cause and not step:
        return f"{message}. No update was made, so check that row and that operation's domain."
    return (
        f"{message}. The model holds the last finite weights. Lower the learning rate, scale the data (Standardize, "
        "Unstandardize) or set clip_norm; autograd.first_nonfinite finds the first non-finite operation in any loss."
    )


class _BestWeights:
    """A checkpoint of the weights at the lowest validation loss so far."""

    def __init__(self, params: list[Value]) -> None:
        self.params, self.loss, self.epochs_since_improvement = params, inf, 0
        self.restore_weights = create_checkpoint(())  # a no-op until a loss is recorded

    def record_loss(self, loss: float) -> None:
        self.epochs_since_improvement += 1
        if loss < self.loss:
            self.loss, self.epochs_since_improvement = loss, 0
            self.restore_weights = create_checkpoint(self.params)


def _infer_schema(objective: Objective, dataset: Dataset) -> Schema:
    """Run row 0, which raises if the model, the loss and the data are incompatible, and return the model's Schema."""
    outputs = []

    def record_output(x: Any) -> Any:
        outputs.append(objective.model(x))
        return outputs[0]

    dataset.apply_to_row(replace(objective, model=record_output).compute_row_loss, 0)
    schema = get_schema(objective.model)
    if len(dataset.tables) == 2:
        check_logits(outputs[0], objective.loss, dataset.tables[1][0])
        schema = infer_classes(outputs[0], objective.loss, dataset, schema)
    return replace(schema, columns=dataset.columns)


def _check_optimizer(optimizer: Optimizer, objective: Objective, dataset: Dataset) -> None:
    """Raise ValueError if the optimizer lacks some of the model's parameters, and holds unused ones instead.

    Either alone is valid: the first freezes parameters, and the second shares an optimizer between models.
    """
    if not isinstance(objective.model, Module):
        return
    model_params, optimized = set(objective.model.parameters()), set(optimizer.params)
    if model_params <= optimized or optimized <= model_params:
        return
    graph = topological_order([dataset.apply_to_row(objective.compute_row_loss, 0), objective.compute_penalty()])
    if unused := optimized.difference(model_params, graph):
        name = next(name for name, parameter in objective.model.named_parameters() if parameter not in optimized)
        raise ValueError(
            f"The optimizer holds {len(unused)} parameter(s) that the model, the loss and the penalty do not use, "
            f"and lacks the model's {name}, which would stay untrained. If you replaced a layer or loaded a model, "
            "build the optimizer again from model.parameters()."
        )


def _make_evaluator(objective: Objective, dataset: Dataset) -> Callable[[int], float]:
    """Return a function of the epoch that computes the mean loss over `dataset`. An invalid row raises here."""
    compiled_loss = vmap(objective.compute_row_loss, reduce="mean", detach=True)
    if not (is_compiled := dataset.jit and not dataset.contains_values()):
        dataset.copy_rows()

    def compute_mean_loss() -> float:
        if not is_compiled:
            return float(mean(objective.compute_row_losses(dataset)))
        if not isfinite(loss := float(compiled_loss(*dataset.tables))):
            objective.raise_row_error(dataset)
        return loss

    def evaluate(epoch: int) -> float:
        if isfinite(loss := compute_mean_loss()):
            return loss
        cause = "the sum over its rows overflows"
        if (index := objective.find_nonfinite_row(dataset)) is not None:
            cause = objective.describe_first_nonfinite(dataset, [index]) or f"on row {index}, the loss is not finite"
        raise FloatingPointError(
            f"The validation loss is {loss} after epoch {epoch}: {cause}. The model holds that epoch's weights. "
            "Check the validation data against the domain of the model and the loss."
        )

    dataset.apply_to_row(objective.compute_row_loss, 0)
    compute_mean_loss()
    return evaluate


def _resolve_optimizer(optimizer: Any, model: Any) -> Optimizer:
    if isinstance(optimizer, Optimizer):
        return optimizer
    if optimizer is not None:
        raise TypeError(
            f"optimizer should be an Optimizer instance, such as nn.Adam(model.parameters()), but is {optimizer!r:.60}."
        )
    if not isinstance(model, Module):
        raise TypeError("fit finds parameters only in a Module. For a plain function, pass optimizer=nn.Adam([...]).")
    return Adam(model.parameters())
