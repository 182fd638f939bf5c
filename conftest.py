"""Make each code cell of each chapter a test, by feeding jupytext's notebook to nbval."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partialmethod
from pathlib import Path

import pytest
from jupyter_client import KernelManager
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell
from nbval.plugin import IPyNbCell, IPyNbFile

import ntkbook
from ntkbook._course import exercises

os.environ["TQDM_DISABLE"] = "1"

# Run in the chapter's kernel, on a copy of its names, so that one answer cannot affect the next.
TRY_AN_ANSWER = """
from IPython.utils.capture import capture_output as _capture

with _capture() as _printed:
    exec({code!r}, dict(globals()))
_parts = _printed.stdout.splitlines()
assert _parts and {quantifier}(": {verdict}" in _line for _line in _parts), _printed.stdout
"""


def pytest_configure(config: pytest.Config) -> None:
    """Give each process's kernels socket files, since two that start at once may pick one port."""
    if os.name == "posix":
        folder, patch = tempfile.TemporaryDirectory(), pytest.MonkeyPatch()
        private = partialmethod(KernelManager.__init__, transport="ipc", ip=f"{folder.name}/kernel")
        patch.setattr(KernelManager, "__init__", private)
        config.add_cleanup(folder.cleanup)
        config.add_cleanup(patch.undo)


@pytest.fixture(autouse=True)
def _names_for_docstring_examples(doctest_namespace: dict[str, object]) -> None:
    doctest_namespace["nb"] = ntkbook


class ChapterFile(IPyNbFile):
    """nbval has no stored outputs to compare here, so a chapter's claims are its asserts."""

    def collect(self) -> Iterator[IPyNbCell]:
        self.nb = exercises.read_chapter(self.path.read_text(encoding="utf-8"))
        cells = list(self.nb.cells)
        for span in reversed(list(exercises.solutions(cells))):
            cells[span.stop : span.stop] = _trials(cells[span])
        code = [cell for cell in cells if cell.cell_type == "code"]
        run = [cell for cell in code if not exercises.tagged(cell, "check", *exercises.TRIALS)]
        for number, cell in enumerate(run):
            yield IPyNbCell.from_parent(
                self, name=f"Cell {number}", cell_num=number, cell=cell, options=defaultdict(bool)
            )


def _trials(solution: list[NotebookNode]) -> list[NotebookNode]:
    """Return cells that try the self-check on the solution, the blanks, and other answers."""
    if not (check := exercises.self_check(solution)):
        return []
    trials = [("", "all", "correct"), (exercises.starter(solution), "all", "not solved yet")]
    for cell in solution:
        if exercises.tagged(cell, "right-answer"):
            trials.append((cell.source, "all", "correct"))
        if exercises.tagged(cell, "wrong-answer"):
            trials.append((cell.source, "any", "not right yet"))
    return [
        new_code_cell(
            TRY_AN_ANSWER.format(code=f"{answer}\n{check}", quantifier=quantifier, verdict=verdict)
        )
        for answer, quantifier, verdict in trials
    ]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> ChapterFile | None:
    if file_path.suffix == ".md" and "\nkernelspec:" in file_path.read_text(encoding="utf-8"):
        return ChapterFile.from_parent(parent, path=file_path)
    return None
