import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ntkbook as nb
from ntkbook.training._loop import Descent
from ntkbook.training._stretches import LongDescent

STEPS = 6000


def problem(n, d, m, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return nb.Network(rng.normal(size=(d, m)), rng.normal(size=m)), X, np.sin(X[:, 0])


def both_loops(net, X, y, lr):
    """Check that the two loops agree, and return whether the shortcut took the last step."""
    plain, long = (loop(net, X, y, lr, None) for loop in (Descent, LongDescent))
    for _ in range(2):
        assert_allclose(long.advance(STEPS // 2, 1e9, 1e99), plain.advance(STEPS // 2, 1e9, 1e99))
    assert_allclose(long.weights(), plain.weights(), rtol=1e-9, atol=1e-11)
    return long._lists is not None


@pytest.mark.parametrize(
    "shape",
    [
        (200, 1, 11),
        (101, 2, 37),
        (150, 3, 40),
        (400, 4, 30),
        (900, 3, 2),
        (999, 5, 9),
        (3000, 6, 3),
    ],
)
def test_the_shortcut_takes_the_steps_of_the_plain_loop(shape):
    net, X, y = problem(*shape)
    assert both_loops(net, X, y, nb.stable_lr(net, X))


def test_eight_inputs_take_the_shortcut_if_the_rows_lie_near_a_plane():
    net, X, y = problem(100, 8, 30)
    assert not both_loops(net, X, y, nb.stable_lr(net, X))
    X[:, 2:] = X[:, :2] @ np.ones((2, 6)) + 0.01 * X[:, 2:]
    assert both_loops(net, X, y, nb.stable_lr(net, X))


def test_each_step_follows_the_gradient_while_pairs_flip():
    net, X, y = nb.datasets.example(100, 50)
    run = nb.train(net, X, y, steps=3000, record=np.arange(1990, 3000), snapshots=True)
    nets = run.networks[1:]
    for before, after, error in zip(nets, nets[1:], run.errors[1:], strict=False):
        assert_allclose(before.W - after.W, run.lr * before.gradient(X, y), atol=1e-14)
        assert_allclose(error, np.linalg.norm(before(X) - y))
    assert (nets[0].pattern(X) != nets[-1].pattern(X)).sum() > 10


def test_zero_equal_and_opposite_rows_and_neurons_at_the_origin():
    net, X, y = problem(300, 2, 40)
    X[:10], X[10:30], X[30:50] = 0, X[50:70], -X[50:70]
    net = nb.Network(net.W * (np.arange(40) > 0), net.a * (np.arange(40) != 1))
    assert both_loops(net, X, y, nb.stable_lr(net, X))


def test_a_huge_term_is_kept_out_of_the_running_sums():
    net, X, y = problem(100, 3, 30)
    X[:, 0] = np.abs(X[:, 0]) + 1
    net = nb.Network(np.vstack([np.full(30, 3.0), net.W[1:]]), net.a)
    X[0], y[0] = (-1, 0, 0), 1e12  # no neuron is on for this row
    assert not both_loops(net, X, y, nb.stable_lr(net, X) / 10)


def test_so_is_the_larger_of_two_very_unequal_neurons():
    net, X, _ = problem(900, 3, 2)
    net = nb.Network(net.W * [1, 1e9], net.a)
    assert not both_loops(net, X, net(X) + np.sin(X[:, 0]), 0.0)


def test_the_plain_loop_takes_over_when_the_lists_grow_long():
    net, X, y = problem(24, 4, 100)
    W = net.W.copy()
    X[:, 3], W[3] = (
        1e-9 * X[:, 3],
        1e4,
    )  # the margin follows the largest weight, and holds all pairs
    assert not both_loops(nb.Network(W, net.a), X, y, nb.stable_lr(net, X))


def test_the_record_does_not_change_the_result():
    net, X, y = nb.datasets.example(60, 50)
    long = nb.train(net, X, y, steps=STEPS, record=[7, 1999, 2000, 2001, 4321], snapshots=True)
    for step in long.steps:
        assert_array_equal(long.at(step).W, nb.train(net, X, y, steps=step, record=1).network.W)


def test_a_blow_up_that_starts_under_the_shortcut_stops_at_the_same_step():
    rng = np.random.default_rng(0)
    X = np.column_stack([1 + rng.random(100), np.zeros(100)])
    net = nb.Network(np.full((2, 30), 1e3), np.ones(30))
    y = net(X) + 1e-9 * X[:, 0]  # it grows by 0.4% a step, from far below what the others leave
    y += np.linalg.svd(X)[0][:, -1]
    lr = 2.004 * nb.stable_lr(net, X)
    plain, long = (loop(net, X, y, lr, None) for loop in (Descent, LongDescent))
    taken = plain.advance(20_000, 100.0, 1e99)[1]
    assert 2000 < taken < 20_000
    assert abs(long.advance(20_000, 100.0, 1e99)[1] - taken) <= 2
    assert long.was_unstable
