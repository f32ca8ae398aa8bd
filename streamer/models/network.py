"""A small network that gives each row a logit, learnt online with Adam."""

from typing import NamedTuple

import numpy as np

from streamer.models.kernels import Array, kernel, single, step
from streamer.models.matrices import product

WEIGHTS, AVERAGE, MOMENTUM, POWER = range(4)
# The learning rate falls from about the first to the last, and stays there to follow the stream.
FIRST_RATE, LAST_RATE = 0.002, 0.0005
AVERAGING = 0.003


class Network(NamedTuple):
    """Two hidden layers. A layer's last input is always 1, which gives it a bias."""

    first: Array  # (4, inputs, units): the weights, their running average, and Adam's moments.
    second: Array
    last: Array
    moments: Array  # (2, inputs): the running mean and variance that standardise the inputs.
    steps: Array


class Activations(NamedTuple):
    inputs: Array
    first: Array
    second: Array
    logits: Array


def new_network(inputs: int, first: int, second: int) -> Network:
    random, layers = np.random.default_rng(0), []
    for shape in (inputs, first), (first, second), (second, 1):
        layer = np.zeros((4, *shape), np.float32)
        layer[:2] = random.standard_normal(shape) / np.sqrt(shape[0])
        layers.append(layer)
    layers[-1][:2, -1] = -2.5  # Most candidates are wrong.
    moments = np.zeros((2, inputs), np.float32)
    return Network(layers[0], layers[1], layers[2], moments, np.zeros(1, np.int64))


@step
def _rectify(units: Array) -> None:
    flat = units.reshape(-1)
    for k in range(len(flat)):
        flat[k] = max(flat[k], single(0))
    units[:, -1] = 1


@kernel
def standardise(network: Network, rows: Array) -> Array:
    mean, scale = network.moments[0], 1 / np.sqrt(network.moments[1] + single(0.05))
    inputs = np.empty_like(rows)
    for r in range(len(rows)):
        for k in range(rows.shape[1]):
            inputs[r, k] = min(max((rows[r, k] - mean[k]) * scale[k], single(-8)), single(8))
    inputs[:, -1] = 1
    return inputs


@kernel
def forward(network: Network, inputs: Array, which: int) -> Activations:
    first = product(inputs, network.first[which])
    _rectify(first)
    second = product(first, network.second[which])
    _rectify(second)
    return Activations(inputs, first, second, product(second, network.last[which]))


@step
def _adam(layer: Array, gradients: Array, rate: float, averaging: float) -> None:
    weights, average = layer[WEIGHTS].reshape(-1), layer[AVERAGE].reshape(-1)
    momentum, power = layer[MOMENTUM].reshape(-1), layer[POWER].reshape(-1)
    slope, speed, share = gradients.reshape(-1), single(rate), single(averaging)
    for k in range(len(weights)):
        # The tiny constants keep the moments of a dead unit from becoming slow subnormals.
        momentum[k] = single(0.9) * momentum[k] + (single(0.1) * slope[k] + single(1e-20))
        power[k] = single(0.999) * power[k] + (single(0.001) * slope[k] * slope[k] + single(1e-9))
        weights[k] -= speed * momentum[k] / np.sqrt(power[k])
        average[k] += share * (weights[k] - average[k])


@kernel
def _back(layer: Array, units: Array, errors: Array) -> Array:
    below = product(errors, layer[WEIGHTS].T)
    flat, active = below.reshape(-1), units.reshape(-1)
    for k in range(len(flat)):
        flat[k] = flat[k] if active[k] > 0 else single(0)
    below[:, -1] = 0
    return below


@kernel
def backward(network: Network, seen: Activations, errors: Array) -> None:
    """One step against `errors`, the loss's slope in each logit."""
    network.steps[0] += 1
    steps = network.steps[0]
    rate = (LAST_RATE + FIRST_RATE / (1 + steps / 3000)) * np.sqrt(1 - 0.999**steps)
    rate *= min(1, steps / 10)
    averaging = max(AVERAGING, 10 / (steps + 10))
    second = _back(network.last, seen.second, errors)
    first = _back(network.second, seen.first, second)
    _adam(network.last, product(errors.T, seen.second), rate, averaging)
    _adam(network.second, product(seen.first.T, second), rate, averaging)
    _adam(network.first, product(seen.inputs.T, first), rate, averaging)


@step
def track(network: Network, rows: Array) -> None:
    """Moves the inputs' mean and variance toward those of some rows."""
    mean, variance = network.moments[0], network.moments[1]
    share = single(max(1 / (network.steps[0] + 1), 1e-3) / len(rows))
    for r in range(len(rows)):
        for k in range(rows.shape[1]):
            off = rows[r, k] - mean[k]
            mean[k] += share * off
            variance[k] += share * (off * off - variance[k] + single(1e-9))
