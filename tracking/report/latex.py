"""The report as booktabs tables, in a file that compiles alone and also inside a document."""

from __future__ import annotations

import re
import unicodedata

from tracking.report import appendix
from tracking.report.assembly import StudyReport
from tracking.report.tables import Entry, Table, remarks, tables
from tracking.terminal import one_line

_OPENING = r"""% Compile this file alone, or \input it in one that loads booktabs and graphicx.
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
    "±": r"$\pm$",
    "ρ": r"$\rho$",
    "↓": r"$\downarrow$",
    "↑": r"$\uparrow$",
    "–": "--",
    "…": r"\ldots{}",
    '"': r"\texttt{\char34}",
}
_LONGEST_ENTRY = 60  # characters on one line of a table
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def as_latex(report: StudyReport) -> str:
    blocks = [_OPENING, *map(_table, tables(report))]
    blocks += [_list(heading, lines) for heading, lines in remarks(report, advise=False).items()]
    if report.layout.shows("appendix"):
        blocks.append(_list(appendix.HEADING, appendix.lines(report)))
        blocks += map(_table, appendix.tables(report))
    return "\n\n".join([*blocks, r"\cptreeend"]) + "\n"


def _list(heading: str, lines: list[str]) -> str:
    items = (rf"  \item[--] {escape(line)}" for line in lines)
    opening = [rf"\paragraph{{{heading}}}", r"\begin{itemize}\raggedright"]
    return "\n".join([*opening, *items, r"\end{itemize}"])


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


def _entry(entry: Entry, side: str) -> str:
    text = escape(entry.text)
    if side == "r":
        text = re.sub(r"(?<!\w)(?<!\{\})-(?=\d)", "$-$", text)
    elif len(entry.text) > _LONGEST_ENTRY and max(map(len, entry.text.split()), default=0) < 30:
        text = rf"\parbox[t]{{24em}}{{\raggedright {text}\strut}}"
    text = rf"\textbf{{{text}}}" if entry.best else text
    return rf"{text}\rlap{{\,{escape(entry.marks)}}}" if entry.marks else text


def _table(table: Table) -> str:
    head = " & ".join(map(escape, table.header))
    # Marks hang to the right of the digits, in room that their column leaves for them.
    columns = "".join(
        rf"{side}@{{\hspace{{{0.6 * (room + 1):.1f}em}}}}" if room else side
        for side, room in zip(table.align, table.room, strict=True)
    )
    body = [" & ".join(map(_entry, row, table.align)) for row in table.entries]
    title = table.title if table.title.endswith("?") else f"{table.title}."
    lines = [
        r"\begin{table}[htbp]",
        r"  \centering",
        r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"  \begin{{tabular}}{{{columns}}}",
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
