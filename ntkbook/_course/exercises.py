"""The kinds of cell in a chapter, and the parts of an exercise's solution."""

import ast
from collections.abc import Iterator

import jupytext
from nbformat import NotebookNode

# Cells that only the tests run. A "book-check" runs in the build too, and students get a "check".
TRIALS = ("other-settings", "right-answer", "wrong-answer")


def read_chapter(text: str) -> NotebookNode:
    """Parse a MyST chapter, with a cell break before and after each solution."""
    start, end = "```{solution-start}", "```{solution-end}\n```"
    text = text.replace(start, f"+++\n\n{start}").replace(end, f"{end}\n\n+++")
    return jupytext.reads(text, "myst")


def tagged(cell: NotebookNode, *tags: str) -> bool:
    """Whether the cell has one of these tags."""
    return any(tag in cell.metadata.get("tags", []) for tag in tags)


def shown_code(text: str) -> list[str]:
    """Return the code that a chapter's page shows, cell by cell. It runs as a script."""
    code = (cell for cell in read_chapter(text).cells if cell.cell_type == "code")
    return [cell.source for cell in code if not tagged(cell, "book-check", "check", *TRIALS)]


def solutions(cells: list[NotebookNode]) -> Iterator[slice]:
    """Yield the span of each solution among the cells from `read_chapter`."""
    starts = [i for i, cell in enumerate(cells) if "{solution-start}" in cell.source]
    ends = [i for i, cell in enumerate(cells) if "{solution-end}" in cell.source]
    return (slice(start, end + 1) for start, end in zip(starts, ends, strict=True))


def self_check(solution: list[NotebookNode]) -> str:
    """Return the code that checks an answer, or "" if the answer is all prose."""
    return "\n\n".join(cell.source for cell in solution if tagged(cell, "check"))


def starter(solution: list[NotebookNode]) -> str:
    """Return a blank for each answer that the solution's check passes to `nb.check`."""
    code = [c for c in solution if c.cell_type == "code" and not tagged(c, "check", *TRIALS)]
    functions = {
        statement.name: f"def {statement.name}({ast.unparse(statement.args)}):\n    ..."
        for statement in ast.parse("\n".join(cell.source for cell in code)).body
        if isinstance(statement, ast.FunctionDef)
    }
    answers = {
        name: functions.get(name, f"{name} = ...")
        for node in ast.walk(ast.parse(self_check(solution)))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "nb.check"
        for name in map(ast.unparse, node.args[1:])
    }
    return "# Your answer\n" + "\n\n".join(answers.values())
