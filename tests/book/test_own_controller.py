"""The chapter "Your own controller" as a reader uses it: a script, with other settings."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ntkbook as nb
from ntkbook._course import exercises

pytestmark = pytest.mark.slow

CHAPTER = Path(__file__).parents[2] / "book/beyond/own-controller.md"
SETTINGS = {
    "MAX_FORCE": 1.5,
    "MAX_SPEED": 0.75,
    "TIGHT_SPEED": 0.7,
    "SAMPLING_TIME": 0.25,
    "HORIZON": 6,
    "STEPS": 10,
    "WIDTH": 12,
    "LABELS": 200,
    "ROUNDS": 1,
    "RELABELS": 30,
    "TEST_LABELS": 30,
    "EPISODES": 500,
    "MPC_EPISODES": 15,
    "TOOL_EPOCHS": 10,
    "C_FILE": 'Path("mine.c")',
    "SEED": 7,
}
KEEP_RESULTS = """
final.save("final.npz")
np.savez("loop.npz", A=by_state, B=by_force, states=verdict.states, commands=verdict.commands)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the chapter and its solutions ran, with what they printed in output.txt."""
    script = "\n\n".join(exercises.shown_code(CHAPTER.read_text(encoding="utf-8")))
    for name, value in SETTINGS.items():
        script, found = re.subn(f"^{name} = .*", f"{name} = {value}", script, flags=re.MULTILINE)
        assert found == 1, name
    folder = tmp_path_factory.mktemp("reader")
    (folder / "script.py").write_text(script + KEEP_RESULTS, encoding="utf-8")
    with (folder / "output.txt").open("w") as output:
        environment = os.environ | {"MPLBACKEND": "agg"}
        subprocess.run(
            [sys.executable, "script.py"], cwd=folder, env=environment, stdout=output, check=True
        )
    return folder


def test_the_script_prints_its_results(folder):
    printed = (folder / "output.txt").read_text(encoding="utf-8")
    assert "The MPC's top speed: 0.750000" in printed
    assert re.search(r"Violations: \d+ of 500", printed)
    assert re.search(r"weights +86 ", printed)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_function_drives_the_plant_as_the_network_does(folder):
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-O2", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "mine.c", "-o", "mine.so"], cwd=folder, check=True)
    compiled = ctypes.CDLL(str(folder / "mine.so")).policy

    def policy(states):
        forces = np.empty((len(states), 2), np.float32)
        for x, u in zip(states.astype(np.float32), forces, strict=True):
            compiled(x.ctypes, u.ctypes)
        return forces

    with np.load(folder / "loop.npz") as loop:
        A, B, states, commands = (loop[name] for name in ("A", "B", "states", "commands"))
    run = nb.imitation.rollout(policy, lambda x, u: x @ A.T + u @ B.T, states[:, 0], steps=10)
    assert_allclose(run.states, states, atol=1e-4)
    assert_allclose(run.commands, commands, atol=1e-4)
    assert np.abs(run.commands).max() == SETTINGS["MAX_FORCE"]
    saved = nb.Regressor.load(folder / "final.npz")
    assert_allclose(saved.predict(states[:, 0]), commands[:, 0], atol=1e-12)
