import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import ntkbook as nb
from ntkbook import torch_models


class Reused(nn.Module):
    """Uses a layer's weight a second time, outside the layer."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def forward(self, x):
        return (self.layer(x).tanh() @ self.layer.weight).sum(1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTM(1, 2, batch_first=True)

    def forward(self, x):
        return self.cell(x[..., None])[0][:, -1]


def partly_frozen():
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
    model[0].requires_grad_(False)
    model[2].weight.requires_grad_(False)
    return model


MODELS = {
    "in place": lambda: nn.Sequential(nn.Linear(3, 4), nn.ReLU(inplace=True), nn.Linear(4, 2)),
    "frozen": partly_frozen,
    "stateful": lambda: nn.Sequential(
        nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1)
    ),
    "convolution": lambda: nn.Sequential(nn.Unflatten(1, (1, 3)), nn.Conv1d(1, 2, 2), nn.Tanh()),
    "layer twice": lambda: nn.Sequential(*[nn.Linear(3, 3), nn.Tanh()] * 2),
    "reused": Reused,
    "recurrent": Recurrent,
}
X = np.random.default_rng(0).normal(size=(30, 3))


@pytest.mark.parametrize("name", MODELS)
def test_kernel_and_floor_match_one_backward_pass_for_each_output(name, monkeypatch):
    monkeypatch.setattr(torch_models, "_BLOCK_FLOATS", 400)
    torch.manual_seed(0)
    model = MODELS[name]()
    reference = copy.deepcopy(model).double().eval()
    weights = [p for p in reference.parameters() if p.requires_grad]
    outputs = reference(torch.tensor(X))
    rows = [torch.autograd.grad(o, weights, retain_graph=True) for o in outputs.flatten()]
    J = np.array([torch.cat([part.flatten() for part in row]).numpy() for row in rows])
    y = np.random.default_rng(1).normal(size=outputs.shape)
    v = (outputs.detach().numpy() - y).ravel()

    with torch.no_grad():
        assert_allclose(nb.ntk(model, X), J @ J.T, atol=1e-12)
    split = nb.decompose(model, X, y)
    assert split.linearized
    assert_allclose(split.floor, np.linalg.norm(J @ np.linalg.lstsq(J, v)[0] - v), atol=1e-8)


def test_the_model_is_left_as_it_was():
    model = MODELS["stateful"]()
    model[2].eval()
    model(torch.randn(5, 3)).sum().backward()
    before = copy.deepcopy(model.state_dict())
    gradients = [p.grad.clone() for p in model.parameters()]
    random_state = torch.get_rng_state()
    nb.ntk(model, X), nb.decompose(model, X, X[:, 0])
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    torch.testing.assert_close([p.grad for p in model.parameters()], gradients, rtol=0, atol=0)
    assert [part.training for part in model] == [True, True, False, True]
    assert torch.equal(random_state, torch.get_rng_state())


def test_embeddings_take_integers():
    assert_allclose(nb.ntk(nn.Embedding(3, 1), [0, 2, 0]), [[1, 0, 1], [0, 1, 0], [1, 0, 1]])


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (nn.Linear(3, 2), X[:, 0], "2 output"),
        (nn.Linear(3, 2), X[:, :2].T, "30 rows"),
        (nn.Linear(4, 1), X[:, 0], "must map X"),
        (nn.Linear(3, 1).requires_grad_(False), X[:, 0], "no trainable"),
    ],
)
def test_mismatches_are_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        nb.decompose(model, X, y)
