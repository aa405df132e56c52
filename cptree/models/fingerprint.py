"""A hash of a model's class, which ignores comments and unrelated code."""

from __future__ import annotations

import ast
import hashlib
import inspect
import sys
from functools import cache

from cptree.cells import base

_TYPING = ("annotation", "returns")


@cache
def of_own(source: str, name: str) -> str:
    """Of the class `name` in a user's file."""
    return _hash("\n".join(map(ast.unparse, _reached(source, name))))


@cache
def of_built_in(definition: type) -> str:
    """Of its mathematics, a cell's leaf included: without imports, docstrings and annotations.

    It hashes the syntax tree, which unlike `ast.unparse` is alike in every version of Python.
    """
    source = "\n".join(map(inspect.getsource, (base, sys.modules[definition.__module__])))
    kept = _reached(source, definition.__name__)
    if issubclass(definition, base.Cell):
        kept += _reached(source, "Leaf")
    return _hash(repr(_outline(kept)))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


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


def _reached(source: str, name: str) -> list[ast.stmt]:
    """The definition of `name`, those that it reaches by name, and all other top-level code."""
    statements = ast.parse(source).body
    used = {name}
    kept = set[int]()
    while new := {
        k
        for k, statement in enumerate(statements)
        if k not in kept and ((names := _defined(statement)) is None or names & used)
    }:
        kept |= new
        used |= {n.id for k in new for n in ast.walk(statements[k]) if isinstance(n, ast.Name)}
    return [statements[k] for k in sorted(kept)]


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
