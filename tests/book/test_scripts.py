"""The pages that readers copy, run as plain scripts on files that the book has not seen."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ntkbook as nb
from ntkbook._course.exercises import shown_code

BOOK = Path(__file__).parents[2] / "book"
pytestmark = pytest.mark.slow


def run_as_script(page, folder, *, until=None, **settings):
    """Run a page's visible code in a new process, with other settings; return what it prints."""
    text = (BOOK / page).read_text(encoding="utf-8")
    code = "\n\n".join(shown_code(text[: text.index(until)] if until else text))
    for name, value in settings.items():
        code, count = re.subn(rf"^{name} = .*$", f"{name} = {value}", code, flags=re.MULTILINE)
        assert count == 1
    (folder / "script.py").write_text(code, encoding="utf-8")
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def printed(output, label):
    return float(re.search(rf"{re.escape(label)}:\s+([\d.e-]+)", output)[1])


def test_your_own_data_on_independent_rows(tmp_path):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.uniform(0, [40, 3000, 1], (600, 3)), columns=["temp", "rpm", "load"])
    table["wear"] = (table.temp - 20).abs() + table.rpm / 300 + rng.normal(0, 0.2, 600)
    table.assign(serial=[f"unit {i}" for i in table.index]).to_csv(tmp_path / "a.csv", index=False)
    output = run_as_script(
        "beyond/own-data.md",
        tmp_path,
        FILE='"a.csv"',
        TARGET='"wear"',
        IGNORE=["serial"],
        GROUP=None,
        Y_RANGE=(-2, 32),
        FOLDER="Path()",
    )
    assert printed(output, "test error (RMS)") < 0.5 < printed(output, "95% guarantee") < 34
    assert (nb.Regressor.load(tmp_path / "network.npz").predict(table) - table.wear).std() < 0.5
    assert "void network(" in (tmp_path / "network.c").read_text(encoding="utf-8")


def test_your_own_data_on_a_time_series_with_two_targets(tmp_path):
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(420, 2)), columns=["a", "b"]).rolling(20).sum().dropna()
    table = table.assign(up=table.a.abs(), down=table.b + rng.normal(size=len(table)))
    table.to_csv(tmp_path / "b.csv", index=False)
    output = run_as_script(
        "beyond/own-data.md",
        tmp_path,
        until="## What shuffling",
        FILE='"b.csv"',
        TARGET=["up", "down"],
        GROUP=None,
        BLOCK=40,
        Y_RANGE=None,
    )
    assert "target 'down'" in output and "No guarantee" in output and "network.c" in output


def test_the_page_of_errors_and_its_cluster(tmp_path):
    pytest.importorskip("distributed")
    assert "results equal" in run_as_script("appendix/troubleshooting.md", tmp_path)
