"""The states of all the neurons, and the closed form of the flow while they hold."""

from typing import NamedTuple

import numpy as np

from ..._support.arrays import Array
from .faces import Kinks
from .neurons import Neuron

NULL = 1e-13  # a singular value of JP below this share of the largest is taken for zero


class Segment(NamedTuple):
    """The flow while no neuron changes its state. Arrays have one row a neuron.

    Attributes:
        W: m × d, the weights at its start.
        v: The errors at its start.
        rates: The positive eigenvalues of the restricted kernel, largest first.
        modes: rates × n, each row the part of v along one eigenvector.
        moves: m × d × rates, how far each mode moves the weights in all time.
    """

    W: Array
    v: Array
    rates: Array
    modes: Array
    moves: Array

    def after(self, time: float) -> tuple[Array, Array]:
        """Return the weights and the errors some time into the segment."""
        done = -np.expm1(-self.rates * time)
        return self.W + self.moves @ done, self.v - done @ self.modes

    @classmethod
    def instant(cls, W: Array, v: Array) -> "Segment":
        """Return a segment between two events at the same time, which needs no modes."""
        return cls(W, v, np.empty(0), np.empty((0, len(v))), np.empty((*W.shape, 0)))


class State:
    """The states of all the neurons, with the arrays that a segment is computed from.

    Neurons in the same state are *twins*, if they have the same sign or slide on no kink. Twins
    move in parallel, so that a wide network's flow has far fewer unknowns than weights.

    Attributes:
        blocks: m × d × n, (JP)ᵀ in each face's own coordinates, without the factors c_r.
        used: m × d, which rows of the blocks are not zero.
        gains: For each neuron, edges × n: how fast the predictions change along its edges.
    """

    def __init__(self, kinks: Kinks, c: Array, y: Array, neurons: list[Neuron]) -> None:
        (n, d), m = kinks.X.shape, len(c)
        self.kinks, self.c, self.y, self.neurons = kinks, c, y, list(neurons)
        self.on, self.sides = np.empty((m, n)), np.empty((m, n))
        self.bases, self.blocks = np.empty((m, d, d)), np.empty((m, d, n))
        self.used = np.empty((m, d), bool)
        self.gains: list[Array] = [np.empty(0)] * m
        self._names = [b""] * m  # twins have the same
        for r, neuron in enumerate(neurons):
            self.set(r, neuron)

    def set(self, r: int, neuron: Neuron) -> None:
        """Change one neuron's state."""
        face, on = self.neurons[r] = neuron
        self.on[r], self.bases[r], c = on, face.basis, float(self.c[r])
        self.blocks[r] = block = face.inputs.T * (on if c else 0)
        self.used[r] = block.any(axis=1)
        self.sides[r] = np.where(on, face.movable, -face.movable)  # other rows need no guard
        self.gains[r] = c * neuron.edge_gains()
        kind = b"0" if not c else b"-" if c < 0 and face.rows else b"+"
        self._names[r] = kind + face.tight.tobytes() + on.tobytes()

    def twins(self, r: int) -> list[int]:
        """Return the twins of one neuron."""
        own = self._names[r]
        return [other for other, name in enumerate(self._names) if name == own and other != r]

    def column_sizes(self) -> Array:
        """Return m × d: the size that the features' units give each row of the blocks."""
        return self.kinks.units @ np.abs(self.bases)

    def rank_without_units(self) -> int:
        """Return the rank of JP with its rows and columns scaled alike."""
        lengths = np.where(self.kinks.lengths > 0, self.kinks.lengths, 1)
        balanced = self.blocks[self.used] / self.column_sizes()[self.used, None] / lengths
        return int(np.linalg.matrix_rank(balanced, rtol=NULL))

    def segment(self, W: Array, Z: Array) -> Segment:
        """Return the segment that starts at the weights W, with pre-activations Z."""
        v = self.c @ (Z * self.on) - self.y
        # Twins act on the errors as one neuron, whose c is the length of theirs.
        first: dict[bytes, int] = {}
        leaders = np.array([first.setdefault(name, r) for r, name in enumerate(self._names)])
        joint = np.sqrt(np.bincount(leaders, self.c * self.c, len(W)))[:, None]
        r, j = (self.used * joint).nonzero()
        joint = joint[r]
        V, sigma, Ut = _svd(self.blocks[r, j] * joint)
        rank = np.count_nonzero(sigma > NULL * sigma[:1])
        sigma, Ut = sigma[:rank], Ut[:rank]
        sizes = Ut @ v
        moves = np.zeros((*self.used.shape, rank))
        moves[r, j] = V[:, :rank] * (-sizes / sigma) / joint
        moves = self.c[:, None, None] * (self.bases @ moves).take(leaders, axis=0)
        return Segment(W, v, sigma * sigma, sizes[:, None] * Ut, moves)


def _svd(A: Array) -> tuple[Array, Array, Array]:
    """Return the thin SVD. LAPACK is faster on a tall matrix than on its transpose."""
    if len(A) >= A.shape[1]:
        return np.linalg.svd(A, full_matrices=False)
    U, sigma, Vt = np.linalg.svd(A.T, full_matrices=False)
    return Vt.T, sigma, U.T
