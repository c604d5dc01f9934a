"""Results that print as tables, in a terminal and in a notebook."""

import html
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np


def _on_one_line(cell: str) -> str:
    """Line breaks and tabs, which a spreadsheet's headers often hold, would put the columns out of line."""
    return " ".join(cell.replace("\t", " ").splitlines())


class Table(NamedTuple):
    caption: str
    head: Sequence[str]
    rows: Iterable[Sequence[object]]

    def cells(self) -> list[list[str]]:
        return [
            [f"{cell:.5g}" if isinstance(cell, float | np.floating) else str(cell) for cell in row]
            for row in [self.head, *self.rows]
        ]

    def text(self) -> str:
        cells = [[_on_one_line(cell) for cell in row] for row in self.cells()]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]
        return "\n".join([self.caption, *lines])

    def markup(self) -> str:
        rows = "".join(
            "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for index, row in enumerate(self.cells())
            for tag in ["td" if index else "th"]
        )
        return f"<table><caption>{html.escape(self.caption)}</caption>{rows}</table>"


class Report:
    def _parts(self) -> Iterable[Table | str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(part if isinstance(part, str) else part.text() for part in self._parts())

    def _repr_html_(self) -> str:
        parts = (f"<p>{html.escape(part)}</p>" if isinstance(part, str) else part.markup() for part in self._parts())
        # MathJax would typeset a name between dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
