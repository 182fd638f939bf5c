"""Upper bounds on the population loss from held-out data."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import rel_entr

from .._support.arrays import Array
from .._support.validation import as_positive, as_probability, as_vector

BET = 0.9
_ALMOST_ONE = 1 - 1e-15  # kl is infinite at 1, where a root finder cannot start


def holdout_bound(
    losses: ArrayLike,
    *,
    max_loss: float,
    delta: float = 0.05,
    method: Literal["betting", "kl", "hoeffding"] = "betting",
    bet: float = BET,
) -> float:
    """Return a number that is at least the population loss with probability 1 − `delta`.

    The losses must be independent draws from that population, on data that played no part in
    training or choosing the model. For rows that come in runs, such as the steps of an episode,
    pass the mean loss of each run. `max_loss`, `method` and `bet` must be fixed before seeing them.

    Args:
        losses: One loss for each held-out sample.
        max_loss: The largest loss that is possible, not the largest seen.
        delta: The probability that the bound fails.
        method: "betting" is the tightest when all the losses are far below `max_loss`, and "kl"
            when they are near 0 or `max_loss`, as with a failure rate.
        bet: The share of its capital that the betting bound stakes on each sample.

    Returns:
        The bound, in the units of the losses and at most `max_loss`.

    >>> round(nb.holdout_bound([0.0] * 1000, max_loss=4.0), 4)
    0.0133
    """
    values, max_loss = as_vector(losses, "losses"), as_positive(max_loss, "max_loss")
    delta, bet = as_probability(delta, "delta"), as_probability(bet, "bet")
    if (outside := np.flatnonzero((values < 0) | (values > max_loss))).size:
        raise ValueError(
            f"losses holds {values[outside[0]]} in row {outside[0]}, outside [0, max_loss] = "
            f"[0, {max_loss}]. Clip the predictions, or state the largest possible loss."
        )
    scaled, price = values / max_loss, -np.log(delta) / len(values)
    mean = scaled.mean()
    if method == "betting":
        bound = betting_share(scaled, price, bet)
    elif method == "hoeffding":
        bound = mean + np.sqrt(price / 2)
    elif method == "kl":
        bound = _kl_inverse(mean, price)
    else:
        raise ValueError(f"method must be 'betting', 'kl' or 'hoeffding', not {method!r}.")
    return float(max_loss * min(bound, 1))


def betting_share(scaled: Array, price: float, bet: float = BET) -> float:
    """Return the betting bound for n losses in [0, 1], where `price` is log(1/δ)/n."""
    return min(-np.expm1(np.log1p(-bet * scaled).mean() - price) / bet, 1)


def _kl_inverse(mean: float, price: float) -> float:
    """Return the largest p with kl(mean ‖ p) ≤ price."""

    def excess(p: float) -> float:
        return rel_entr(mean, p) + rel_entr(1 - mean, 1 - p) - price

    if mean >= _ALMOST_ONE or excess(_ALMOST_ONE) <= 0:
        return 1.0
    return brentq(excess, mean, _ALMOST_ONE, xtol=np.finfo(float).eps)
