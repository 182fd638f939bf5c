"""The build runs chapters side by side, runs them again only when it must, and stays strict."""

import re

import joblib
import pytest
from bs4 import BeautifulSoup

pytestmark = pytest.mark.slow

CONTENTS = "chapters:\n- file: one\n- file: two\n"
CHAPTER = """# {name}

```{{code-cell}}
import time
from pathlib import Path

with open("runs.txt", "a") as runs:
    print("{name}", file=runs)
x = 1
```

First {{eval}}`f"{{x}}"`.

```{{code-cell}}
:tags: [other-settings]

x = 100
```

```{{code-cell}}
x += 1
```

```{{code-cell}}
:tags: [book-check]

assert x == 2
```

Then {{eval}}`f"{{x}}"`.
"""
CORES = '\n```{code-cell}\nimport joblib\n```\n\nCores: {eval}`f"{joblib.cpu_count()}"`.'
WAIT_FOR_THE_OTHER = """
```{code-cell}
for _ in range(600):
    if len(Path("runs.txt").read_text().split()) == 2:
        break
    time.sleep(0.1)
else:
    raise TimeoutError("The other chapter did not start.")
```
"""

# A kernel starts in its chapter's folder, so this file stands in for its launcher.
LOSE_A_PORT = """
import json, socket, sys
from pathlib import Path
from ipykernel.kernelapp import launch_new_instance

with open("starts.txt", "a") as starts:
    starts.write("x")
if len(Path("starts.txt").read_text()) <= {times}:
    ports = json.loads(Path(sys.argv[sys.argv.index("-f") + 1]).read_text())
    rival = socket.create_server(("127.0.0.1", ports["shell_port"]))
launch_new_instance()
"""


def chapter(name):
    return CHAPTER.format(name=name)


def new_runs(book):
    """Return the chapters that ran since the last call."""
    path = book.folder / "runs.txt"
    names = sorted(path.read_text().split())
    path.write_text("")
    return names


def prose(book, page):
    html = BeautifulSoup(book.read(f"html/{page}.html"), "html.parser")
    return " ".join(paragraph.get_text() for paragraph in html.select("article p"))


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
def test_two_chapters_run_at_once_and_share_the_cores(small_book):
    pages = {name: chapter(name) + WAIT_FOR_THE_OTHER + CORES for name in ("one", "two")}
    book = small_book(pages | {"front": "# Front"}, CONTENTS)
    succeeded, log = book.build()
    assert succeeded, log
    assert prose(book, "one") == f"First 1. Then 2. Cores: {joblib.cpu_count() // 2}."


def test_a_long_chapter_runs_last_and_alone_on_every_core(small_book):
    long = "book/generalization/learning-curves"
    pages = {name: chapter(name) + CORES for name in ("one", "two", long)}
    book = small_book(pages | {"front": "# Front"}, f"{CONTENTS}- file: {long}\n")
    succeeded, log = book.build()
    assert succeeded, log
    assert re.findall(r"(\S+): executed in", log)[2:] == [long]
    assert prose(book, long).endswith(f"Cores: {joblib.cpu_count()}.")


@pytest.mark.parametrize("times", [1, 100])
def test_a_kernel_that_loses_its_port_starts_again_but_not_for_ever(small_book, times):
    book = small_book({"front": chapter("front")}, "")
    (book.folder / "ipykernel_launcher.py").write_text(LOSE_A_PORT.format(times=times))
    succeeded, log = book.build()
    if times == 1:
        assert succeeded and new_runs(book) == ["front"], log
    else:
        assert not succeeded and "front: FAILED" in log and "Kernel died" in log, log


def test_quoted_values_show_powers_of_ten(small_book):
    values = ' {eval}`f"{2e14:.0e}, {-3.6e-5:.2g}, {1e-9:g} and {0.25}"`, but 2e+14 as typed.'
    book = small_book({"front": chapter("one") + values}, "")
    succeeded, log = book.build()
    assert succeeded, log
    shown = prose(book, "front").replace("\N{NBSP}", " ")
    assert shown.endswith("2 × 10¹⁴, -3.6 × 10⁻⁵, 10⁻⁹ and 0.25, but 2e+14 as typed.")


def test_a_chapter_runs_again_only_when_its_results_can_change(small_book):
    failing = chapter("two") + "\n```{code-cell}\n:tags: [book-check]\n\nassert x == 3, 'Why?'\n```"
    book = small_book({"front": "# Front", "one": chapter("one"), "two": failing}, CONTENTS)
    succeeded, log = book.build()
    assert not succeeded and "a cell failed in two" in log and "Why?" in log
    assert new_runs(book) == ["one", "two"]

    book.write("two", chapter("two"))
    book.write("one", chapter("one").replace("Then", "Later"))
    assert book.build("latex")[0]
    assert new_runs(book) == ["two"]
    assert book.build()[0]
    assert new_runs(book) == []
    assert prose(book, "one") == "First 1. Later 2."

    (book.folder / "ntkbook").mkdir()
    (book.folder / "ntkbook" / "new.py").write_text("# The package has changed.")
    (book.folder / "requirements.lock").touch()
    book.write("one", chapter("one") + '\nLast {eval}`f"{missing}"`.')
    succeeded, log = book.build()
    assert not succeeded and "NameError" in log
    assert new_runs(book) == ["one", "two"]
