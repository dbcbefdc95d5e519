"""A comparison as Markdown or LaTeX."""

import re

from jaxts.reports.sweeps.comparison import Comparison
from jaxts.reports.sweeps.text_tables import LEGEND, TextTable, iterate_tables

_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "±": r"$\pm$",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def format_markdown(comparison: Comparison) -> str:
    """Return the tables of `comparison` and their legend as Markdown."""
    return "\n".join([*map(_format_markdown_table, iterate_tables(comparison)), LEGEND + "\n"])


def format_latex(comparison: Comparison) -> str:
    """Return a `tabular` environment for each table of `comparison`. They need no package."""
    return f"% {LEGEND}\n" + "\n\\medskip\n".join(map(_format_latex_table, iterate_tables(comparison)))


def format_latex_document(comparison: Comparison) -> str:
    """Return `format_latex` and the legend as a complete document."""
    return (
        "\\documentclass{article}\n\\usepackage[landscape,margin=1cm]{geometry}\n\\setlength{\\parindent}{0pt}\n"
        f"\\begin{{document}}\n{format_latex(comparison)}\n\\medskip\n{_escape_latex(LEGEND)}\n\\end{{document}}\n"
    )


def _format_markdown_table(table: TextTable) -> str:
    lines = [f"**{_escape_markdown(table.title)}**", ""] if table.title else []
    lines.append(_format_markdown_row(table.headings))
    lines.append("|---|" + "--:|" * (len(table.headings) - 1))
    lines += map(_format_markdown_row, table.rows)
    return "\n".join(lines) + "\n"


def _format_markdown_row(cells: list[str]) -> str:
    return f"| {' | '.join(map(_escape_markdown, cells))} |"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_|\[\]&$~]|<(?!0\.))", r"\\\1", " ".join(text.split()))


def _format_latex_table(table: TextTable) -> str:
    column_count = len(table.headings)
    lines = [f"\\begin{{tabular}}{{l{'r' * (column_count - 1)}}}"]
    if table.title:
        lines.append(f"\\multicolumn{{{column_count}}}{{l}}{{{_escape_latex(table.title)}}} \\\\")
    lines += ["\\hline", _format_latex_row(table.headings), "\\hline"]
    lines += map(_format_latex_row, table.rows)
    lines += ["\\hline", "\\end{tabular}"]
    return "\n".join(lines) + "\n"


def _format_latex_row(cells: list[str]) -> str:
    """After the first cell, a hyphen that starts a number becomes a minus sign."""
    numbers = [re.sub(r"(?<!\w)-(?=\d)", "$-$", _escape_latex(cell)) for cell in cells[1:]]
    return " & ".join([_escape_latex(cells[0]), *numbers]) + " \\\\"


def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX_ESCAPES))
