"""Neural networks built from autograd Values: modules, losses, optimizers, training and serialization."""

from nn.layers import MLP, Layer, Neuron, Sequential
from nn.losses import binary_cross_entropy, cross_entropy, hinge, huber, mae, mse
from nn.module import Module
from nn.optimizers import SGD, Adam, AdamW, Optimizer
from nn.scaling import Standardize, Unstandardize
from nn.schema import Schema
from nn.serialization import load, save
from nn.training.fit import fit
from nn.training.predict import classify, predict
from nn.training.progress import History

__all__ = [
    "MLP",
    "SGD",
    "Adam",
    "AdamW",
    "History",
    "Layer",
    "Module",
    "Neuron",
    "Optimizer",
    "Schema",
    "Sequential",
    "Standardize",
    "Unstandardize",
    "binary_cross_entropy",
    "classify",
    "cross_entropy",
    "fit",
    "hinge",
    "huber",
    "load",
    "mae",
    "mse",
    "predict",
    "save",
]
