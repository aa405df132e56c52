"""Hashes of a module's code, which leave out comments and are alike in every version of Python."""

from __future__ import annotations

import ast
import re
from functools import lru_cache

from tracking.study.records import digest

_REFLECTIVE = {"globals", "eval", "exec", "__globals__", "f_globals"}
_TYPE = re.compile(r"\w+(\[.*\])?( ?\| ?\w+)*")  # in quotes, as an annotation
_PLAIN_BASE = re.compile(r"object|(torch\.)?nn\.Module")  # Another may register its subclasses.


class Module:
    """Top-level code always runs. A definition counts only for those who can reach it."""

    def __init__(self, text: bytes) -> None:
        self._statements = ast.parse(text).body
        self._documented = b"__doc__" in text  # as for a command line that is read from one

    def whole(self) -> str:
        return self._hash(self._statements)

    def top(self) -> str:
        """What runs on import, with the definitions that it names."""
        active = (s for s in self._statements if self._documented or not _is_inert(s))
        run = [part for statement in active for part in _on_import(statement)]
        names = set().union(*map(_names, run))
        # At the top, these two are `globals` too.
        bare = (n for s in run for n in ast.walk(s) if isinstance(n, ast.Call) and not n.args)
        if any(getattr(call.func, "id", "") in ("locals", "vars") for call in bare):
            names.add("globals")
        return self._hash([*run, *self._reached(names)])

    def definition(self, name: str) -> str:
        return self._hash(self._reached({name}))

    def _reached(self, names: set[str]) -> list[ast.stmt]:
        """Within its module, code can get at a definition only by name or by reflection."""
        inert = [statement for statement in self._statements if _is_inert(statement)]
        while True:
            found = [s for s in inert if getattr(s, "name", "") in names or names & _REFLECTIVE]
            if (more := names.union(*map(_names, found))) == names:
                return found
            names = more

    def _hash(self, statements: list[ast.stmt]) -> str:
        return digest(self._outline(statements))

    def _outline(self, node: object) -> object:
        match node:
            case ast.Expr(value=ast.Constant()) if not self._documented:
                return None
            case ast.Constant(value=value):
                return ascii(value)
            case ast.JoinedStr(values=parts):  # Python 3.12 adds empty parts.
                return ["f", self._outline([p for p in parts if getattr(p, "value", 1) != ""])]
            case ast.AST():  # Later versions add fields, which are empty for earlier code.
                fields = ((key, self._outline(x)) for key, x in ast.iter_fields(node))
                return [type(node).__name__, {key: x for key, x in fields if x}]
            case list():
                return [x for item in node if (x := self._outline(item)) or item is None]
        return node


@lru_cache(maxsize=1024)
def code_hash(text: bytes, kind: str, name: str = "") -> str:
    """Of a whole `script`, of what a `module` runs on import, or of what a `name` in it reaches."""
    try:
        module = _parsed(text)
        if kind == "name":
            return module.definition(name)
        return module.top() if kind == "module" else module.whole()
    except (SyntaxError, ValueError, RecursionError):  # It may be for another Python.
        return digest(text.hex())


def strings(text: bytes) -> list[str]:
    try:
        values = (getattr(node, "value", None) for node in ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return []
    return [value for value in values if isinstance(value, str)]


_parsed = lru_cache(maxsize=8)(Module)


def _is_inert(statement: ast.stmt) -> bool:
    """Whether it only binds a name, and so changes nothing for those who never use that name."""
    match statement:
        case ast.FunctionDef(name="__getattr__") if not statement.col_offset:
            return False  # It stands for any name of its module.
        case ast.FunctionDef(decorator_list=[], args=arguments):
            return not any(isinstance(node, ast.Call) for node in ast.walk(arguments))
        case ast.ClassDef(decorator_list=[], keywords=[], bases=bases, body=body):
            plain = all(_PLAIN_BASE.fullmatch(ast.unparse(base)) for base in bases)
            return plain and all(map(_is_inert, body))
        case ast.Expr(value=ast.Constant()):
            return True
    return False


def _on_import(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
        return statement.orelse
    return [statement]


def _names(statement: ast.stmt) -> set[str]:
    nodes = list(ast.walk(statement))
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    for text in (text for text in texts if isinstance(text, str) and _TYPE.fullmatch(text)):
        names.update(re.findall(r"\w+", text))
    return names | (attributes & {"__globals__", "f_globals"})
