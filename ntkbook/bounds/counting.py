"""A bound on the population loss from the training rows alone, by counting a network's bits."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from .._support.arrays import Array
from .._support.extremes import check_range
from .._support.memory import check_memory
from .._support.validation import as_count, as_data, as_probability, as_range
from ..network import Network, check_network, outputs_of
from .grid import NOTCHES, Grid, Rows, column_scales, improve, round_to_grid, unit_outputs, units_of
from .holdout import betting_share

_MOST_WEIGHT_BITS = 16  # finer rounding changes the loss by less than a bit costs on 10⁹ rows
_SEARCH_ROWS = 2000  # enough to tell two moves apart; the bound itself uses every row


@dataclass(frozen=True, eq=False)
class Counted:
    """A network on a grid, and the guarantee that its bits buy.

    Attributes:
        network: The network that the bound is about. It is not the one that was passed in.
        bound: With probability 1 − δ, at least the mean squared error on new rows of
            `np.clip(network(X), *clipped_to)`.
        train_loss: That error on the rows given.
        bits: The length of the network's whole description.
        weight_bits: Each weight takes one of 2^weight_bits levels, which lie evenly around zero.
        spacings: For each input, the distance between two levels of W/√m.
        mirrored: Whether the first two neurons are a pair (w, +1), (−w, −1), described as one.
        clipped_to: The stated range.
    """

    network: Network
    bound: float
    train_loss: float
    bits: float
    weight_bits: int
    spacings: tuple[float, ...]
    mirrored: bool
    clipped_to: tuple[float, float]


def counting_bound(
    net: Network,
    X: ArrayLike,
    y: ArrayLike,
    *,
    y_range: tuple[float, float],
    delta: float = 0.05,
    weight_bits: int | None = None,
) -> Counted:
    """Move a trained network onto a grid, and bound its population loss with no held-out data.

    The count pays for the width, the bits of a weight, the spacings, the signs and the weights.
    So `net` may come from these very rows in any way, and you may try any number of starts and
    widths and keep the lowest bound: all hold together, with one `delta`.

    It does not pay for what was done to `X` and `y`, and no test of the arguments can confirm the
    following. The rows are independent draws, which the steps of one episode are not. And the
    columns, their preprocessing, `y_range` and `delta` were fixed without looking at the rows. So
    centre with round numbers known beforehand, not with the sample's means. Columns may be in any
    units, and a bias is a column of ones.

    Args:
        net: Where the search on the grid starts. The result has the same width.
        X: The n × d inputs.
        y: The n targets.
        y_range: The least and greatest values that the target can ever take.
        delta: The probability that the bound fails.
        weight_bits: The bits of one weight, at most 16. By default, those with the lowest bound.

    Returns:
        A :class:`~ntkbook.bounds.Counted`. A `bound` of (highest − lowest)² says nothing.

    >>> rows = nb.datasets.van_der_pol().samples
    >>> net = nb.train(nb.Network.random(3, 2), rows.X, rows.y, steps=1000).network
    >>> counted = nb.bounds.counting_bound(net, rows.X, rows.y, y_range=(-1, 1))
    >>> counted.train_loss < counted.bound < 0.02
    True
    """
    check_network(net)
    X, y = as_data(X, y, d=net.d)
    y_range, delta = as_range(y_range, y), as_probability(delta, "delta")
    check_range({"X": X, "y_range": np.array(y_range), "W": net.W, "a": net.a})
    choices = range(1, _MOST_WEIGHT_BITS + 1)
    if weight_bits is not None:
        if (weight_bits := as_count(weight_bits, "weight_bits")) not in choices:
            raise ValueError(f"weight_bits must be at most {choices[-1]}, not {weight_bits}.")
        choices = range(weight_bits, weight_bits + 1)
    check_memory(4 * net.m * min(len(X), _SEARCH_ROWS), "The search", "Use fewer neurons")
    with np.errstate(over="ignore", invalid="ignore"):
        check_range({"the network's output": outputs_of(net, X)})
    return _best_of(net, Rows(X, np.clip(y, *y_range), y_range), choices, delta)


def _best_of(net: Network, rows: Rows, choices: range, delta: float) -> Counted:
    """Search each kind of grid that could repay its bits, and return the lowest bound."""
    X, y, y_range = rows
    stride = -(-len(X) // _SEARCH_ROWS)
    few = Rows(X[::stride].copy(), y[::stride].copy(), y_range)
    starts = [units_of(net, few, mirrored) for mirrored in (False, True)[: net.m]]
    least = min(few.losses(unit_outputs(*start, few.X).sum(axis=0)).mean() for start in starts)
    found: list[Counted] = []
    for weight_bits in choices:
        before = len(found)
        for scales, start in product((np.ones(net.d), column_scales(X)), starts):
            grid = round_to_grid(*start, few, weight_bits, scales)
            hope = betting_bound(np.full(len(X), least), count_bits(grid), y_range, delta)
            if all(hope < counted.bound for counted in found):
                found.append(_certify(improve(grid, few), rows, delta))
                least = min(least, found[-1].train_loss)
        if len(found) == before:  # finer grids cost still more
            break
    return min(found, key=lambda counted: counted.bound)


def count_bits(grid: Grid) -> float:
    """Return the length of a network's description. Over all networks, Σ 2^−bits is at most 1."""
    (units, d), mirrored = grid.levels.shape, int((grid.signs == 0).sum())
    shared = len(set(grid.notches.tolist())) == 1
    spacings = sum(map(_spacing_bits, grid.notches[: 1 if shared else d].tolist()))
    # The order of the neurons does not matter, so they are a multiset of the possible kinds.
    neurons, kinds = units - mirrored, 2 ** (d * grid.weight_bits + 1)
    weights = math.log2(math.comb(kinds + neurons - 1, neurons)) + mirrored * d * grid.weight_bits
    flags = 2  # whether there is a mirrored pair, and whether the inputs share a spacing
    sizes = _whole_number_bits(units + mirrored) + _whole_number_bits(grid.weight_bits)
    return sizes + flags + spacings + weights


def betting_bound(losses: Array, bits: float, y_range: tuple[float, float], delta: float) -> float:
    """Return the betting bound at the level δ·2^−bits, which may be too small for a float."""
    largest = (y_range[1] - y_range[0]) ** 2
    price = (bits * math.log(2) - math.log(delta)) / len(losses)
    return float(largest * betting_share(losses / largest, price))  # another bet would cost bits


def _certify(grid: Grid, rows: Rows, delta: float) -> Counted:
    network, bits = grid.network(), count_bits(grid)
    losses = rows.losses(outputs_of(network, rows.X))
    return Counted(
        network=network,
        bound=betting_bound(losses, bits, rows.y_range, delta),
        train_loss=float(losses.mean()),
        bits=bits,
        weight_bits=grid.weight_bits,
        spacings=tuple(grid.spacings.tolist()),
        mirrored=bool((grid.signs == 0).any()),
        clipped_to=rows.y_range,
    )


def _whole_number_bits(number: int) -> float:
    """Give 1, 2, 3, … the shares 1/2, 1/6, 1/12, …, which add up to 1."""
    return math.log2(number * (number + 1))


def _spacing_bits(notch: int) -> float:
    """Number the powers of two 1, ½, 2, ¼, …, and then name the notch within one."""
    power = notch // NOTCHES
    return _whole_number_bits(2 * power + 1 if power >= 0 else -2 * power) + math.log2(NOTCHES)
