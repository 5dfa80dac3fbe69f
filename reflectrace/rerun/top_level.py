"""What importing a module would do, read from its source without running it."""

import ast
import symtable
from collections.abc import Iterable, Iterator
from pathlib import Path

from reflectrace.journal.launch import MAIN

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class TopLevel:
    """Raises `OSError`, `SyntaxError` or `ValueError` for a file that Python could not run either."""

    def __init__(self, file: Path) -> None:
        statements = ast.parse(file.read_bytes(), str(file)).body
        guards = [statement for statement in statements if _is_guard(statement)]
        self._statements = statements
        self.has_guard = bool(guards)
        self._imported = [statement for statement in statements if statement not in guards]
        self._imported += [line for guard in guards if isinstance(guard, ast.If) for line in guard.orelse]
        self._guarded = [line for guard in guards if isinstance(guard, ast.If) for line in guard.body]
        self._table = _symbols(self._imported)
        self._bodies = {body.get_name(): body for body in self._table.get_children()}

    def defines_only_as_main(self, name: str) -> bool:
        """Whether the function, or the call of `episode` that decorates it, is only in the main block."""
        on_import, as_main = _words(self._imported), _words(self._guarded)
        return any(word in as_main and word not in on_import for word in (name, "episode"))

    def calls_only_later(self, name: str) -> bool:
        """Whether the main block or a function has a call of something with this name."""
        on_import = set(_calls_on_import(self._imported))
        nodes = (node for statement in self._statements for node in ast.walk(statement))
        later = (node for node in nodes if isinstance(node, ast.Call) and node not in on_import)
        return name in _words(call.func for call in later)

    def line_that_runs(self, name: str) -> int | None:
        """Of a call on import of the function, or of another that leads to it."""
        return next(
            (
                call.lineno
                for call in _calls_on_import(self._imported)
                if isinstance(call.func, ast.Name)
                # Making an object runs few of its class's methods.
                and not isinstance(self._bodies.get(call.func.id), symtable.Class)
                and name in self._reached_from(call.func.id)
            ),
            None,
        )

    def missing_on_import(self, name: str) -> list[str]:
        """The globals that the function uses, directly or through others, and that only the main block sets."""
        needed = self._reached_from(name)
        set_by_functions = {
            function: {symbol.get_name() for symbol in _globals_in(body) if symbol.is_assigned()}
            for function, body in self._bodies.items()
        }
        calls = (call.func for call in _calls_on_import(self._imported))
        running = needed.union(*(self._reached_from(func.id) for func in calls if isinstance(func, ast.Name)))
        present = _bound(self._table).union(*(set_by_functions.get(function, ()) for function in running))
        as_main = _bound(_symbols(self._guarded)).union(*set_by_functions.values())
        return sorted((needed & as_main) - present)

    def _reached_from(self, name: str) -> set[str]:
        reached, waiting = {name}, [name]
        while waiting:
            if body := self._bodies.get(waiting.pop()):
                new = {symbol.get_name() for symbol in _globals_in(body)} - reached
                reached |= new
                waiting += new
        return reached


def _is_guard(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If):
        return False
    test = statement.test
    for condition in test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]:
        if isinstance(condition, ast.Compare) and isinstance(condition.ops[0], ast.Eq | ast.In):
            texts = {node.value for node in ast.walk(condition) if isinstance(node, ast.Constant)}
            if texts == {MAIN} and "__name__" in _words([condition]):
                return True
    return False


def _calls_on_import(nodes: Iterable[ast.AST]) -> Iterator[ast.Call]:
    for node in nodes:
        if isinstance(node, ast.Call):
            yield node
        if not isinstance(node, _FUNCTIONS):
            yield from _calls_on_import(ast.iter_child_nodes(node))


def _words(nodes: Iterable[ast.AST]) -> set[object]:
    """Every name that is defined, imported or used, attributes included."""
    inside = (inner for node in nodes for inner in ast.walk(node))
    return {getattr(inner, field, None) for inner in inside for field in ("id", "name", "attr")}


def _symbols(statements: list[ast.stmt]) -> symtable.SymbolTable:
    return symtable.symtable("\n".join(map(ast.unparse, statements)), "<top level>", "exec")


def _bound(table: symtable.SymbolTable) -> set[str]:
    return {
        symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned() or symbol.is_imported()
    }


def _globals_in(body: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    yield from (symbol for symbol in body.get_symbols() if symbol.is_global())
    for inner in body.get_children():
        yield from _globals_in(inner)
