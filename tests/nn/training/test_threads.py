"""Large layers are split with a worker thread, which must not change the results."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nn


def train_model(sizes, batch_size, jit=True):
    rng = np.random.default_rng(0)
    xs, ys = rng.normal(size=(45, sizes[0])), rng.normal(size=(45, sizes[-1]))
    model = nn.MLP(sizes[0], sizes[1:], "tanh", seed=0)
    history = nn.fit(model, xs, ys, epochs=3, batch_size=batch_size, clip_norm=0.5, seed=0, jit=jit)
    return [*history.loss, *(parameter.data for parameter in model.parameters())]


@pytest.fixture
def started_threads(monkeypatch):
    """A list that records each started thread."""
    threads, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (threads.append(thread), start(thread)))
    return threads


def mock_core_count(monkeypatch, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(count), raising=False)


def test_large_model_is_bit_identical_on_any_core_count(monkeypatch, started_threads):
    mock_core_count(monkeypatch, 1)
    single_threaded = train_model((301, 87, 2), 40)
    assert not started_threads
    mock_core_count(monkeypatch, 2)
    assert train_model((301, 87, 2), 40) == single_threaded
    assert started_threads
    assert not any(thread.is_alive() for thread in started_threads)


def test_small_model_starts_no_thread(monkeypatch, started_threads):
    mock_core_count(monkeypatch, 2)
    train_model((8, 8, 2), 32)
    assert not started_threads


@pytest.mark.parametrize(("sizes", "batch_size"), [((9, 7, 3), 1), ((13, 11, 9, 1), 7), ((17, 2, 25), 33)])
def test_work_split_at_any_size_matches_eager_training(monkeypatch, sizes, batch_size):
    monkeypatch.setattr("autograd.compiler.threads._WORTH_SHARING", 1)
    mock_core_count(monkeypatch, 2)
    np.testing.assert_allclose(train_model(sizes, batch_size), train_model(sizes, batch_size, jit=False), rtol=1e-9)


def test_more_threads_than_cores(monkeypatch):
    monkeypatch.setattr("autograd.compiler.threads._WORTH_SHARING", 1)
    mock_core_count(monkeypatch, 2)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(train_model, [(13, 11, 9, 1)] * 6, [7] * 6))
    assert results == [train_model((13, 11, 9, 1), 7)] * 6
