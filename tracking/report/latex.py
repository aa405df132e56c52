"""The report as booktabs tables, in a file that compiles alone and also inside a paper."""

from __future__ import annotations

import re
import unicodedata

from tracking.report.assembly import Report
from tracking.report.tables import Best, Table, remarks, tables
from tracking.report.wording import one_line

_OPENING = r"""% Compile this file alone, or \input it in a paper that loads booktabs and graphicx.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\cptreeend{}
\else
  \documentclass{article}
  \usepackage{booktabs,graphicx}
  \def\cptreeend{\end{document}}
  \begin{document}
\fi"""

_SPECIAL = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    "[": "{[}",  # after \\ or \item these two would begin an argument
    "*": "{*}",
    "†": r"$\dagger$",
    "×": r"$\times$",
    "–": "--",
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u0327"


def as_latex(report: Report) -> str:
    blocks = [_OPENING, *map(_table, tables(report))]
    for heading, lines in remarks(report).items():
        items = "\n".join(rf"  \item[--] {escape(line)}" for line in lines)
        blocks.append(f"\\paragraph{{{heading}}}\n\\begin{{itemize}}\n{items}\n\\end{{itemize}}")
    return "\n\n".join([*blocks, r"\cptreeend"]) + "\n"


def escape(text: str) -> str:
    return "".join(map(_character, re.sub("-(?=-)", "-\0", one_line(text))))


def _character(character: str) -> str:
    if character == "\0":  # keeps two hyphens from becoming a dash
        return "{}"
    if character.isascii() or character in _SPECIAL:
        return _SPECIAL.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    accented = len(parts) == 2 and parts[0].isascii() and parts[1] in _ACCENTS
    if character in "ßæÆøØœŒ" or (accented and ord(character) < 0x180):
        return character
    # XeTeX and LuaTeX take any character; pdfTeX would stop at this one.
    return rf"\ifdefined\Umathcode {character}\else(U+{ord(character):04X})\fi{{}}"


def _entry(entry: str, side: str) -> str:
    text = escape(entry)
    if side == "r":
        text = re.sub(r"-(?=\d+\.\d\d\b)", "$-$", text)
    return rf"\textbf{{{text}}}" if isinstance(entry, Best) else text


def _table(table: Table) -> str:
    head = " & ".join(map(escape, table.header))
    body = [" & ".join(map(_entry, row, table.align)) for row in table.rows]
    title = table.title if table.title.endswith("?") else f"{table.title}."
    lines = [
        r"\begin{table}[htbp]",
        r"  \centering",
        r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"  \begin{{tabular}}{{{table.align}}}",
        r"    \toprule",
        rf"    {head} \\",
        r"    \midrule",
        *(rf"    {row} \\" for row in body),
        r"    \bottomrule",
        r"  \end{tabular}}",
        rf"  \caption{{{escape(title)} {escape(table.caption)}}}",
        rf"  \label{{tab:{table.name}}}",
        r"\end{table}",
    ]
    return "\n".join(lines)
