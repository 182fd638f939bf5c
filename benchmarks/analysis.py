"""`ntk` and `decompose` beside the usual ways, and how the public calls grow with the rows."""

import os
import resource
import subprocess
import sys
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import numpy as np
import torch
from timing import best_seconds, seconds
from torch import nn
from torch.func import functional_call, jacrev, vmap

import ntkbook as nb
from ntkbook._support.arrays import Array


def problem(n: int, d: int = 3, m: int = 100) -> tuple[nb.Network, Array, Array]:
    X = np.random.default_rng(1).normal(size=(n, d))
    return nb.Network.random(d, m), X, np.sin(X[:, 0])


def contraction(module: nn.Module, X: Array) -> torch.Tensor:
    weights = {name: p.detach() for name, p in module.named_parameters() if p.requires_grad}
    one = jacrev(lambda w, x: functional_call(module, w, (x,)).squeeze())
    parts = [J.flatten(1) for J in vmap(one, (None, 0))(weights, torch.tensor(X)).values()]
    return sum((J @ J.T for J in parts[1:]), parts[0] @ parts[0].T)


def as_module(net: nb.Network) -> nn.Module:
    first, second = nn.Linear(net.d, net.m, bias=False), nn.Linear(net.m, 1, bias=False)
    first.weight = nn.Parameter(torch.tensor(net.W.T))
    second.weight = nn.Parameter(torch.tensor(net.output_weights[None]), requires_grad=False)
    return nn.Sequential(first, nn.ReLU(), second)


def mlp(width: int) -> nn.Module:
    layers = nn.Linear(3, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
    return nn.Sequential(*layers).double()


def peak_megabytes(kernel: Callable[[nn.Module, Array], object], n: int, width: int) -> float:
    module, X = mlp(width), problem(n)[1]
    kernel(module, X[:2])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    kernel(module, X)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def report(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    fast, slow = best_seconds(ours, 7), best_seconds(theirs, 7)
    print(f"| {name} | {1e3 * fast:,.2f} ms | {1e3 * slow:,.2f} ms | {slow / fast:.1f} |")


def cost(call: Callable[..., object], n: int) -> tuple[float, float]:
    arguments = problem(n)
    time = best_seconds(lambda: call(*arguments), 2)
    tracemalloc.start()
    call(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return time, peak / 1e6


def compare_network(n: int, d: int, m: int) -> None:
    net, X, _ = problem(n, d, m)
    module = as_module(net)
    np.testing.assert_allclose(nb.ntk(net, X), contraction(module, X), atol=1e-10)
    report(
        f"ntk, Network, {n=}, {d=}, {m=}", lambda: nb.ntk(net, X), lambda: contraction(module, X)
    )


def compare_mlp(n: int, width: int) -> None:
    module, X = mlp(width), problem(n)[1]
    report(f"ntk, MLP, {n=}, {width=}", lambda: nb.ntk(module, X), lambda: contraction(module, X))


def main() -> None:
    for kernel in (nb.ntk, contraction):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            peak = fresh.submit(peak_megabytes, kernel, 1000, 256).result()
        print(f"{kernel.__name__}, MLP, n=1000, width=256: {peak:.0f} MB")
    for shape in ((400, 3, 100), (2160, 3, 100), (1000, 10, 500)):
        compare_network(*shape)
    for n, width in ((50, 16), (400, 64), (1000, 256), (2000, 32)):
        compare_mlp(n, width)
    net, X, y = problem(2160)
    report("decompose", lambda: nb.decompose(net, X, y), lambda: np.linalg.eigh(nb.ntk(net, X)))

    calls: dict[str, Callable[..., object]] = {
        "train": lambda net, X, y: nb.train(net, X, y, steps=200),
        "decompose": nb.decompose,
        "certify_floor": nb.certify_floor,
        "analyze": lambda _, X, y: nb.analyze(X, y, steps=200),
    }
    for name, call in calls.items():
        costs = [cost(call, n) for n in (1000, 10_000, 100_000)]
        print(f"| {name} |", " | ".join(f"{t:.3f} s, {mb:.1f} MB" for t, mb in costs), "|")
    single_calls()


def single_calls() -> None:
    first_run = "import ntkbook as nb; nb.train(*nb.datasets.example(), steps=200_000)"
    with TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache}
        for name, code in (
            ("import", "import ntkbook"),
            ("Example 1, compiling", first_run),
            ("Example 1, cached", first_run),
        ):
            new_process = partial(subprocess.run, [sys.executable, "-c", code], check=True, env=env)
            print(f"| {name} | {seconds(new_process):.2f} s |")
    _, X, y = problem(1000, d=8)
    big_X, big_y, W = nb.shallow.teacher_data(50, 1000, 25)
    for name, call in {
        "analyze, 1000 × 8": lambda: nb.analyze(X, y),
        "gradient_flow": lambda: nb.gradient_flow(*nb.datasets.example(), steps=200_000, lr=0.01),
        "holdout_bound": lambda: nb.holdout_bound(np.zeros(10**6), max_loss=4),
        "optimality_gap": lambda: nb.quadratic.optimality_gap(W, big_X, big_y),
    }.items():
        print(f"| {name} | {best_seconds(call):.3f} s |")


if __name__ == "__main__":
    main()
