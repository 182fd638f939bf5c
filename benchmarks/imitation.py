"""The chapter "Your own controller", timed: labelling, and one decision in Python and in C.

With --tune it searches do-mpc's approximateMPC settings instead, which takes about five minutes.
"""

import ctypes
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import numpy as np
from timing import best_seconds, seconds

import ntkbook as nb
from ntkbook._course.exercises import shown_code

CHAPTER = Path(__file__).resolve().parents[1] / "book/beyond/own-controller.md"
DEFAULTS = dict(
    n_hidden_layers=3,
    n_neurons=50,
    act_fn="tanh",
    scaling=True,
    learning_rate=1e-3,
    batch_size=1000,
)
CHOICES = {  # tried in this order, each with the best of those before it
    "batch_size": [64, 256],
    "learning_rate": [3e-3, 1e-2, 3e-2],
    "scaling": [False],
    "act_fn": ["relu", "leaky_relu"],
    "n_hidden_layers": [1, 2, 4],
    "n_neurons": [12, 25, 100],
}
CALLER = """
void decide_all(const float *x, float *y, long n) {
    for (long i = 0; i < n; i++) policy(x + 4 * i, y + 2 * i);
}
"""


def run_chapter(until: str) -> SimpleNamespace:
    """Run the chapter's visible cells through the one that defines a name, and return its names."""
    names: dict[str, object] = {}
    for code in shown_code(CHAPTER.read_text(encoding="utf-8")):
        with redirect_stdout(StringIO()):
            exec(code.replace("plt.show()", "plt.close()"), names)
        if until in names:
            break
    return SimpleNamespace(**names)


def tune() -> None:
    """Vary one setting at a time, and judge on labels that the chapter's comparison never sees."""
    book = run_chapter(until="train_tool")
    rows = book.tight_labels
    held = nb.imitation.label(book.teacher, book.draw(1000, book.LABEL_BOX, "errors", 1))

    def error(settings: dict[str, object]) -> float:
        tool = book.train_tool(rows, **settings)
        rms = np.sqrt(np.mean((tool(held.X) - held.y) ** 2))
        print("", *settings.values(), tool.weights, f"{rms:.4f} |", sep=" | ", flush=True)
        return rms

    print("", *DEFAULTS, "weights", "RMS error |", sep=" | ")
    print(" |---" * (len(DEFAULTS) + 2) + "|")
    best, least = DEFAULTS, error(DEFAULTS)
    for name, values in CHOICES.items():
        for settings in [best | {name: value} for value in values]:
            if (rms := error(settings)) < least:
                best, least = settings, rms
    print(f"\nBest: {best}")


def time_everything() -> None:
    book = run_chapter(until="comparison")
    print(book.comparison.to_string(float_format="{:.4g}".format), end="\n\n")

    def label_with_make_step() -> None:
        for state in book.states:
            book.mpc.x0, book.mpc.u0 = state, np.zeros(2)
            book.mpc.set_initial_guess()
            book.mpc.reset_history()
            book.mpc.make_step(state)

    print(f"| Labelling {len(book.states)} states | Seconds |\n|---|---|")
    print(f"| A loop over do-mpc's `make_step` | {seconds(label_with_make_step):.2f} |")
    for name, workers in (("one core", 1), ("all cores", -1)):
        taken = best_seconds(
            lambda w=workers: nb.imitation.label(book.mpc, book.states, workers=w), 1
        )
        print(f"| `label`, {name} | {taken:.2f} |")

    Path("caller.c").write_text("void policy(const float *x, float *y);" + CALLER)
    flags = ["-std=c99", "-O2", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, book.C_FILE, "caller.c", "-o", "policy.so"], check=True)
    decide_all = ctypes.CDLL(str(Path("policy.so").resolve())).decide_all
    x = np.tile(book.trial_starts, (20, 1)).astype(np.float32)
    y = np.empty((len(x), 2), np.float32)
    in_c = best_seconds(lambda: decide_all(x.ctypes, y.ctypes, ctypes.c_long(len(x)))) / len(x)
    assert np.allclose(y, book.final.predict(x), atol=1e-4)

    print("\n| One decision | Microseconds |\n|---|---|")
    print(f"| The MPC's `make_step` | {book.mpc_time:,.0f} |")
    print(f"| approximateMPC's `make_step` | {book.theirs['microseconds']:.0f} |")
    print(f"| `Regressor.predict` | {book.ours['microseconds']:.0f} |")
    print(f"| `to_c`, compiled with `cc -O2` | {1e6 * in_c:.2f} |")


if __name__ == "__main__":
    matplotlib.use("agg")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        tune() if "--tune" in sys.argv else time_everything()
