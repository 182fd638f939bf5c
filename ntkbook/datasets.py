"""The MPC data that the chapters share. `python -m ntkbook.datasets` regenerates the file."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import mpc
from ._support.arrays import Array, frozen
from ._support.sweeps import sweep
from ._support.validation import as_seed
from .network import Network
from .oscillator import Decisions

FILE = Path(__file__).parent / "data" / "van_der_pol.npz"
RECIPES = {  # name: generator, size, seed
    "loop": (mpc.closed_loop, 3600, 0),
    "episodes": (mpc.episodes, 1000, 1),
    "samples": (mpc.independent_samples, 5000, 2),
}

# Each neuron's slope and height, and the targets.
_PENCIL_RUNS: dict[str, tuple[list[tuple[float, float]], tuple[float, ...]]] = {
    "line": ([(-1, 2), (-1, 3)], (3, 1, 5)),
    "escape": ([(-2, 4), (3, 4)], (3, 1, 5)),
    "slide": ([(-4, -1), (0, 2)], (3, -1, 5)),
    "trap": ([(1.8, 1.4)], (-2, 3, 1)),
}


@dataclass(frozen=True, eq=False)
class VanDerPol:
    """Decisions of the MPC, stored to single precision.

    Attributes:
        train: The first 2160 steps of one closed-loop run.
        test: The next 1440 steps of that run.
        episodes: 1000 independent episodes of 20 steps.
        samples: 5000 independent rows, each from an episode of its own.
    """

    train: Decisions
    test: Decisions
    episodes: Decisions
    samples: Decisions


@cache
def van_der_pol() -> VanDerPol:
    """Load the data, which needs no extra.

    Returns:
        A :class:`~ntkbook.datasets.VanDerPol`, whose arrays are read-only.

    >>> nb.datasets.van_der_pol().train.X.shape
    (2160, 3)
    """
    with np.load(FILE) as stored:
        tables = [frozen(stored[name].astype(np.float64)) for name in RECIPES]
    loop, episodes, samples = (Decisions(table[..., :4], table[..., 4]) for table in tables)
    return VanDerPol(loop[:2160], loop[2160:], episodes, samples)


def example(n: int = 15, m: int = 10, *, seed: int = 0) -> tuple[Network, Array, Array]:
    """Draw a random network of m neurons, and n training rows.

    The defaults are the sizes of the paper's Example 1.

    Returns:
        The triple `net, X, y` of a :class:`~ntkbook.Network`, n × 3 inputs and n targets.

    >>> net, X, y = nb.datasets.example()
    >>> X.shape
    (15, 3)
    """
    seed = as_seed(seed)
    rows = van_der_pol().train.draw(n, seed=seed)
    return Network.random(3, m, seed=seed + 1_000_000), rows.X, rows.y  # two unrelated streams


def pencil(run: str = "line") -> tuple[Network, Array, Array]:
    """Return the book's pencil-and-paper problem: three samples and two neurons.

    The inputs are (ξ, 1) for ξ = −1, 0, 1, the targets are 3, 1, 5, and both output signs are +1.

    Args:
        run: "line" starts where nothing flips, and stops at the best straight line. "escape"
            starts where two flips open the way to zero error. "slide" lowers the middle target
            to −1, and ends on that sample's kink. "trap" has one neuron and the targets −2, 3, 1,
            and descent hops across its last kink for ever.

    Returns:
        The triple `net, X, y`, as from :func:`example`.

    >>> net, X, y = nb.datasets.pencil("line")
    >>> net(X).round(6)
    array([7., 5., 3.])
    """
    if run not in list(_PENCIL_RUNS):
        raise ValueError(f"run must be one of {', '.join(_PENCIL_RUNS)}, not {run!r}.")
    neurons, targets = _PENCIL_RUNS[run]
    X = np.array([[-1.0, 1.0], [0.0, 1.0], [1.0, 1.0]])
    W = np.sqrt(len(neurons)) * np.transpose(neurons)  # which cancels the network's 1/√m
    return Network(W, np.ones(len(neurons))), X, np.array(targets, float)


def _generate(name: str) -> NDArray[np.float32]:
    generator, size, seed = RECIPES[name]
    decisions = generator(size, seed=seed)
    return np.concatenate([decisions.situations, decisions.y[..., None]], axis=-1, dtype=np.float32)


if __name__ == "__main__":
    loop, episodes, samples = sweep(_generate, RECIPES)
    np.savez_compressed(FILE, loop=loop, episodes=episodes, samples=samples)
