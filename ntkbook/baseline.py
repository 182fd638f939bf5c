"""do-mpc's own imitation tool, `approximateMPC`, as a baseline that takes plain arrays."""

import io
import pickle
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._support.arrays import Array
from ._support.extras import needs_extra
from ._support.validation import (
    as_count,
    as_inputs,
    as_positive,
    as_seed,
    as_targets,
    check_same_rows,
)


@dataclass(frozen=True, eq=False)
class ApproximateMPC:
    """A trained tool. Call it on rows of inputs for their commands, shaped as the targets were.

    Attributes:
        tool: do-mpc's own `ApproxMPC`.
        weights: How many numbers it has learned.
    """

    tool: Any
    weights: int
    _shape: tuple[int, ...]

    def __call__(self, X: ArrayLike) -> Array:
        X = as_inputs(X, d=self.tool.mpc.model.n_x)
        return self.tool.make_step(np.array(X)).reshape(len(X), *self._shape)


def approximate_mpc(
    X: ArrayLike, y: ArrayLike, *, limit: float, epochs: int, seed: int = 0, **settings: Any
) -> ApproximateMPC:
    """Train do-mpc's `approximateMPC` on the CPU. It needs the extras `mpc` and `torch`.

    Args:
        X: What the controller saw, one row a decision.
        y: Its commands.
        limit: The tool clips every command to plus or minus this.
        epochs: The most passes through the rows.
        seed: Decides the starting weights.
        settings: Changes to the defaults of its network, trainer and scheduler, under do-mpc's
            names, such as `n_neurons=20` or `learning_rate=0.01`.

    Returns:
        An :class:`~ntkbook.baseline.ApproximateMPC`.
    """
    check_same_rows(X, y)
    X, y = as_inputs(X), as_targets(y)
    limit, epochs = as_positive(limit, "limit"), as_count(epochs, "epochs")
    with _contained(as_seed(seed)), TemporaryDirectory() as folder:
        with needs_extra("mpc"):
            import do_mpc

        # The tool reads its sizes and ranges from an MPC, so every input becomes a state of one.
        model = do_mpc.model.Model("discrete")
        model.set_rhs("x", model.set_variable("_x", "x", (X.shape[1], 1)))
        model.set_variable("_u", "u", (y.size // len(y), 1))
        model.setup()
        shell, reach = do_mpc.controller.MPC(model), np.abs(X).max(axis=0)
        for side, sign in (("lower", -1), ("upper", 1)):
            shell.bounds[side, "_x", "x"] = sign * np.where(reach > 0, reach, 1)
            shell.bounds[side, "_u", "u"] = sign * limit

        tool = do_mpc.approximateMPC.ApproxMPC(shell)
        trainer = do_mpc.approximateMPC.Trainer(tool)
        own = {"device": "cpu", "n_epochs": epochs, "dataset_name": "rows"}
        own |= {"data_dir": folder, "results_dir": folder}
        if taken := sorted(own.keys() & settings.keys()):
            raise ValueError(f"approximate_mpc sets {', '.join(taken)} itself. Leave that out.")
        _configure([tool.settings, trainer.settings, trainer.scheduler_settings], own | settings)
        if len(X) * trainer.settings.val < 1:
            raise ValueError(
                f"approximateMPC sets aside the share val={trainer.settings.val} of the rows, "
                f"and of {len(X)} that is none. Give it more rows, or raise val."
            )
        file = Path(folder, "rows", "data_rows_opt.pkl")
        file.parent.mkdir()
        file.write_bytes(pickle.dumps({"x0": X, "u0": y}))
        tool.setup()
        trainer.setup()
        _unset_device()
        trainer.default_training()
    return ApproximateMPC(tool, tool.net.count_params(), y.shape[1:])


def _configure(groups: list[Any], settings: dict[str, Any]) -> None:
    owners = {name: group for group in groups for name in vars(group)}
    for name, value in settings.items():
        if name not in owners:
            raise ValueError(f"approximateMPC has no setting {name!r}. It has {', '.join(owners)}.")
        setattr(owners[name], name, value)


def _unset_device() -> None:
    """Undo the tool's choice of a default device, which slows every later call into torch."""
    import torch

    torch.set_default_device(None)


@contextmanager
def _contained(seed: int) -> Iterator[None]:
    """Seed and silence the tool, and leave torch's random state and default device as they were."""
    with needs_extra("torch"):
        import torch

    device = torch.get_default_device()
    with (
        torch.random.fork_rng(devices=[]),
        redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        torch.default_generator.manual_seed(seed)
        try:
            _unset_device()
            yield
        finally:
            torch.set_default_device(None if device.type == "cpu" else device)
