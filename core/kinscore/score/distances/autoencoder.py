"""The autoencoded average distance of McCaffrey and Chen.

One autoencoder learns both sites' rows, labels included. The distance is that between the sites' mean codes.
The network is small enough for NumPy, which keeps PyTorch out of the base install.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats
from kinscore.rows import Layout, Rows

_HIDDEN, _CODE = 64, 8
_STEPS, _BATCH, _RATE = 600, 64, 5e-3
_CODE_LAYER = 2


class Autoencoder:
    """Columns -> hidden -> code -> hidden -> columns, with tanh after all but the last layer.

    A flag (a 0 or 1) is scored by cross-entropy, and a number by half its squared error.
    """

    def __init__(self, flags: NDArray[np.bool_], random: np.random.Generator) -> None:
        self.flags = flags
        shapes = list(itertools.pairwise([len(flags), _HIDDEN, _CODE, _HIDDEN, len(flags)]))
        self.weights = [random.normal(scale=(2 / sum(shape)) ** 0.5, size=shape) for shape in shapes]
        self.biases = [np.zeros(width) for _, width in shapes]

    def encode(self, x: Floats) -> Floats:
        return self._layers(x)[_CODE_LAYER]

    def reconstruct(self, x: Floats) -> Floats:
        """Numbers, and each flag's probability."""
        return self._layers(x)[-1]

    def gradients(self, x: Floats) -> list[Floats]:
        """Of the mean loss of a row: for the weights, then for the biases."""
        layers = self._layers(x)
        # Under either loss, the gradient at the last layer is the output less the target.
        error = (layers.pop() - x) / len(x)
        weights: list[Floats] = []
        biases: list[Floats] = []
        for weight, below in zip(reversed(self.weights), reversed(layers), strict=True):
            weights.insert(0, below.T @ error)
            biases.insert(0, error.sum(axis=0))
            if below is not x:
                error = (error @ weight.T) * (1 - below**2)
        return weights + biases

    def train(self, x: Floats, random: np.random.Generator) -> None:
        """Adam, with a rate that falls to 0."""
        parameters = self.weights + self.biases
        means, squares = ([np.zeros_like(parameter) for parameter in parameters] for _ in range(2))
        for step in range(1, _STEPS + 1):
            gradients = self.gradients(x[random.integers(len(x), size=_BATCH)])
            rate = _RATE * (1 - step / _STEPS) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
            for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
                mean += 0.1 * (gradient - mean)
                square += 0.001 * (gradient**2 - square)
                parameter -= rate * mean / (np.sqrt(square) + 1e-8)

    def _layers(self, x: Floats) -> list[Floats]:
        layers = [x]
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            layers.append(np.tanh(layers[-1] @ weight + bias))
        output = layers[-1] @ self.weights[-1] + self.biases[-1]
        output[:, self.flags] = (1 + np.tanh(output[:, self.flags] / 2)) / 2
        return [*layers, output]


def average_distance(a: Rows, b: Rows, seed: int, layout: Layout | None) -> float:
    x, flags = network_input(a, b, layout)
    if not len(flags):
        return 0.0
    random = np.random.default_rng(seed)
    network = Autoencoder(flags, random)
    # Sorted, so that neither the order of the rows nor that of the sites changes what is learned.
    network.train(x[np.lexsort(x.round(9).T)], random)
    codes = network.encode(x)
    return float(np.linalg.norm(codes[: len(a.x)].mean(axis=0) - codes[len(a.x) :].mean(axis=0)))


def network_input(a: Rows, b: Rows, layout: Layout | None) -> tuple[Floats, NDArray[np.bool_]]:
    """Both sites' rows, with numbers standardised and the rest as flags; and which columns are flags.

    Constant columns are left out. Without a layout, a column of two values counts as a flag.
    """
    y = np.concatenate([a.y, b.y])
    x = np.hstack([np.vstack([a.x, b.x]), y[:, None] == np.unique(y)])
    low, high = x.min(axis=0), x.max(axis=0)
    flags = ((x == low) | (x == high)).all(axis=0)
    if layout is not None:
        flags[: a.x.shape[1]] = [feature.kind != "number" for feature in layout.features]
    varying = high > low
    centre = np.where(flags, low, x.mean(axis=0))
    scale = np.where(flags, high - low, x.std(axis=0))
    return (x - centre)[:, varying] / scale[varying], flags[varying]
