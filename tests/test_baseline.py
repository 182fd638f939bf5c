import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import ntkbook as nb

X = np.random.default_rng(0).uniform(-1, 1, (200, 3)) * [1, 50, 0]
LAW = np.column_stack([X[:, 0], X[:, 1] / 100])


def train(y=LAW, **options):
    return nb.baseline.approximate_mpc(X, y, **{"limit": 2, "epochs": 2} | options)


def test_it_learns_a_linear_law_in_any_units_and_clips():
    small = dict(n_hidden_layers=1, n_neurons=8, act_fn="relu")
    policy = train(epochs=300, learning_rate=0.02, **small)
    assert policy.weights == (3 + 1) * 8 + (8 + 1) * 2
    assert_allclose(policy(X), LAW, atol=0.1)
    assert np.abs(policy(100 * X)).max() == 2


def test_the_seed_decides_and_nothing_else_is_touched(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    before = torch.get_rng_state()
    torch.set_default_device("meta")
    try:
        first = train(LAW[:, 0])
        assert torch.get_default_device().type == "meta"
    finally:
        torch.set_default_device(None)
    again, other = (train(LAW[:, 0], seed=seed) for seed in (0, 1))
    assert first(X).shape == (200,) and not np.allclose(first(X), other(X))
    assert_array_equal(first(X), again(X))
    assert torch.equal(before, torch.get_rng_state()) and torch.zeros(1).device.type == "cpu"
    assert not list(tmp_path.iterdir()) and capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neurons": 5}, "no setting 'neurons'.*n_neurons"),
        ({"n_epochs": 5}, "sets n_epochs itself"),
        ({"val": 0.004}, "of 200 that is none.*more rows"),
        ({"limit": 0}, "limit"),
        ({"y": LAW[1:]}, "rows"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        train(**options)
