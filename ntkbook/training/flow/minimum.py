"""A test, from the weights alone, that they are a local minimum of the loss.

For a small move δ the loss changes by vᵀΔf + ½‖Δf‖², and vᵀΔf is linear between the edges of each
neuron's face. So the point is a local minimum if the loss is level along each face and does not
fall along any edge. For independent kinks the two edges of a kink say that its s_ir lies in [0, 1].
"""

import numpy as np

from ..._support.arrays import EPS, Array, Integers
from .neurons import Neuron
from .problem import Problem
from .state import NULL, State

_ON_KINK = 1e-11  # of |w||x|: above the round-off of a solve, and below a dead neuron's overshoot
_AT_REST = 1e-9  # the share of the predictions' size that the face may still be able to remove
_ZERO_ERROR = 2**12 * EPS  # the round-off of a prediction, with room for that of the solve
_PRIME = 2_147_483_629  # the product of two residues fits in 64 bits


def is_local_minimum(problem: Problem, W: Array) -> bool:
    """Return whether the m × d weights are, to round-off, at a local minimum of the loss.

    It is False whenever round-off could decide the answer.
    """
    kinks, c, y = problem.kinks, problem.c, problem.y
    W = W * (c != 0)[:, None]
    Z, scale = W @ kinks.X.T, np.outer(np.abs(W) @ kinks.units, kinks.lengths)
    v, size = c @ np.maximum(Z, 0) - y, np.abs(y) + np.abs(c) @ scale
    own_terms = np.abs(y) + np.abs(c) @ np.abs(W) @ np.abs(kinks.X).T
    negligible = np.minimum(_ZERO_ERROR * own_terms, _AT_REST * (np.abs(y).max() or np.inf))
    if (np.abs(v) <= negligible).all():
        return True

    faces = [kinks.face_of(row) for row in (np.abs(Z) <= _ON_KINK * scale) & (c != 0)[:, None]]
    if any(face.crowded for face in faces):
        return False
    neurons = [Neuron(face, (z > 0) & ~face.tight) for face, z in zip(faces, Z, strict=True)]
    state = State(kinks, c, y, neurons)
    units = state.column_sizes()[state.used, None]
    V, sigma, Ut = np.linalg.svd(state.blocks[state.used] / units, full_matrices=False)
    rank = int(np.count_nonzero(sigma > NULL * sigma[:1]))
    V, sigma, Ut = V[:, :rank], sigma[:rank], Ut[:rank]

    # The exact stationary point of these faces has the errors `settled`, give or take `doubt`.
    removable, settled = np.linalg.norm(Ut @ v), v - (Ut @ v) @ Ut
    condition = sigma[0] / sigma[-1] if rank else 1
    doubt = 8 * EPS * np.sqrt(len(y) + W.size) * np.linalg.norm(size + condition * np.abs(v))
    if not removable <= _AT_REST * np.linalg.norm(size):
        return False
    travel = np.zeros(state.used.shape)
    travel[state.used] = np.linalg.norm(V / units / sigma, axis=1) * (removable + doubt)
    for face, z, moves, weight in zip(faces, Z, travel, c, strict=True):
        if weight and (np.abs(z) < np.abs(face.inputs) @ moves)[~face.tight].any():
            return False

    # A level edge is common: its rows may be fitted exactly, or another neuron may cover it. It is
    # exactly level if moving along it adds nothing to what the faces can already do.
    level = []
    for neuron, gains in zip(neurons, state.gains, strict=True):
        slopes, unsure = gains @ settled, doubt * np.linalg.norm(gains, axis=1)
        if not (slopes >= -unsure).all():
            return False
        level += [neuron.leave(kinks, edge) for edge in np.flatnonzero(slopes <= unsure).tolist()]
    return _exact_rank(problem.X, neurons + level) == rank


def _exact_rank(X: Array, neurons: list[Neuron]) -> int | None:
    """Return the rank of the restricted Jacobian, or None if some kinks only seem to meet.

    A float is an integer times a power of two, so it has a residue modulo a prime, and elimination
    in residues is exact. The rank that it finds is too low about once in 10⁹ matrices.
    """
    mantissas, exponents = np.frexp(X)
    distinct, which = np.unique(exponents, return_inverse=True)
    powers = np.array([pow(2, exponent, _PRIME) for exponent in distinct.tolist()])
    residues = (mantissas * 2**53).astype(np.int64) % _PRIME * powers[which] % _PRIME

    blocks = []
    for face, on in neurons:
        kinks = residues[face.tight]
        rank, block = _eliminate(np.vstack([kinks, residues * on[:, None]]), len(kinks))
        if rank != len(face.rows):
            return None
        blocks.append(block)
    J = np.hstack(blocks)
    return _eliminate(J[:, J.any(axis=0)], len(J))[0]


def _eliminate(matrix: Integers, count: int) -> tuple[int, Integers]:
    """Clear the first `count` rows by column operations; return their rank and the other rows."""
    rank = 0
    for _ in range(count):
        row, matrix = matrix[0], matrix[1:]
        if row.any():
            pivot = row.argmax()
            matrix = (matrix * row[pivot] - np.outer(matrix[:, pivot], row)) % _PRIME
            rank += 1
    return rank, matrix
