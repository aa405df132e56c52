"""A hash of a class or function in a user's file, which ignores comments and unrelated code."""

from __future__ import annotations

import ast
import copy
import hashlib
import re
from collections.abc import Iterator
from functools import cache

_HARMLESS = re.compile(r"torch\.|functools\.|dataclass|cache|lru_cache")
_REFLECTIVE = re.compile(r"(?<![\w.])(globals|eval|exec)\(|\bsys\.modules\b")
_TYPING = ("annotation", "returns")


@cache
def fingerprint(source: str, name: str, function: bool = False) -> str:
    text = "\n".join(map(code_of if function else ast.unparse, reached(source, name, function)))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def code_of(tree: ast.AST) -> str:
    """Without comments and docstrings."""
    for node in ast.walk(tree := copy.deepcopy(tree)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    return ast.unparse(tree)


def mathematics(source: str, *names: str) -> str:
    """The same for cptree's own code: without imports, docstrings and annotations.

    It hashes the syntax tree, which unlike `ast.unparse` is alike in every version of Python.
    """
    kept = [statement for name in names for statement in reached(source, name)]
    return hashlib.sha256(repr(_outline(kept)).encode()).hexdigest()[:16]


def _outline(node: object) -> object:
    match node:
        case ast.Import() | ast.ImportFrom() | ast.Expr(value=ast.Constant()):
            return None
        case ast.Constant(value=value):
            return repr(value)
        case ast.AST():
            parts = ((k, _outline(x)) for k, x in ast.iter_fields(node) if k not in _TYPING)
            return type(node).__name__, [(k, x) for k, x in parts if x]
        case list():
            return [x for x in map(_outline, node) if x]
    return node


def reached(source: str, name: str, function: bool = False) -> list[ast.stmt]:
    """The definition of `name`, those that it reaches by name, and all other top-level code.

    For a `function`, also what it may reach without naming it. Released cells' names lack that.
    """
    statements = ast.parse(source).body
    used = {name, *(_registered(statements) if function else ())}
    kept = set[int]()
    while new := {
        k
        for k, statement in enumerate(statements)
        if k not in kept and ((names := _defined(statement)) is None or names & used)
    }:
        kept |= new
        used |= {n.id for k in new for n in ast.walk(statements[k]) if isinstance(n, ast.Name)}
    if function and any(_REFLECTIVE.search(ast.unparse(statements[k])) for k in kept):
        return [statement for statement in statements if _defined(statement) != set()]
    return [statements[k] for k in sorted(kept)]


def _registered(statements: list[ast.stmt]) -> Iterator[str]:
    """What a decorator may have filed away, and modules that are imported only for their effect."""
    named = {
        n.id for statement in statements for n in ast.walk(statement) if isinstance(n, ast.Name)
    }
    for statement in statements:
        decorators = map(ast.unparse, getattr(statement, "decorator_list", ()))
        if any(not _HARMLESS.match(decorator) for decorator in decorators):
            yield from _defined(statement) or ()
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            yield from (_defined(statement) or set()) - named


def _defined(statement: ast.stmt) -> set[str] | None:
    """The names that a plain definition binds; None for code that may affect any cell."""
    match statement:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name):
            return {name}
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases) if aliases[0].name != "*":
            return {(alias.asname or alias.name).partition(".")[0] for alias in aliases}
        case ast.Expr(value=ast.Constant()):
            return set()
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            return set()
    return None
