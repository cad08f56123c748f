"""Translates the statements of one function."""

import ast
import builtins
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from research.exporting.translator import library
from research.exporting.translator.arrays import Arrays, View, is_array, table
from research.exporting.translator.built_ins import BuiltIns, truth
from research.exporting.translator.expressions import SIGNS, Expressions
from research.exporting.translator.records import Record
from research.exporting.translator.scalars import bare, either, negation, text_of
from research.exporting.translator.values import (
    Bound,
    Counting,
    Instance,
    Kind,
    Term,
    TranslationError,
    Value,
    given,
    is_known,
    joined,
    kind_of,
    signature,
)
from research.exporting.translator.writer import Writer

# The name of the variable that holds what a function returns.
RESULT = "return"
# A loop over a known range of up to this length is written out, so that its index is known.
MOST_UNROLLED = 9
_CONSTANT = "only arrays that translated code has made can be changed"


@dataclass(frozen=True, eq=False)
class Source:
    """A Python function's syntax, and the names of its module."""

    node: ast.FunctionDef
    names: Mapping[str, Any]
    # Whether it is an `inlined_kernel`.
    is_short: bool = False


class Body(Expressions):
    """One pass over a function.

    A variable has one type, which holds all that it is given. If a pass `has_widened` the type of one, what
    was written before is wrong, and another pass has to follow with the same `variables`.
    """

    def __init__(
        self,
        source: Source,
        variables: dict[str, Value],
        tools: tuple[Writer, Arrays, BuiltIns],
        call: Callable[..., Value],
    ) -> None:
        super().__init__(*tools)
        self.has_widened = False
        self._source = source
        self._variables = variables
        self._call = call
        # The names of loops that have ended.
        self._stale: set[str] = set()

    def translate(self, parameters: Mapping[str, Value]) -> None:
        """Writes the function. It never assigns to its parameters' own variables."""
        node = self._source.node
        assigned = _assigned_names(node.body)
        for name, value in parameters.items():
            if name in assigned:
                self._set(name, value)
            else:
                self.items[name] = value
        if not self._run(node.body):
            self._return(self._self() if node.name == "__init__" else None)

    def call(self, function: Value, *arguments: Value, **keywords: Value) -> Value:
        if function is getattr:
            return self.attribute(*arguments)
        return self._call(function, *arguments, **keywords)

    def look_up(self, name: str) -> Value:
        if name in self._stale:
            raise TranslationError(f"{name} is read after its loop")
        if name in self._variables:
            return self._variables[name]
        return self._source.names[name] if name in self._source.names else getattr(builtins, name)

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, type) and f".{name}" in self._variables:
            return self._variables[f".{name}"]
        return super().attribute(owner, name)

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(id="_"):
                pass
            case ast.Name():
                self._set(target.id, self.settled(value))
            case ast.Tuple():
                parts = self.writer.copied(self.built_ins.items(value))
                for inner, part in zip(target.elts, parts, strict=True):
                    self.assign(inner, part)
            case ast.Attribute() if self._source.node.name == "__init__":
                self._set(f".{target.attr}", self.settled(value))
            case ast.Attribute() if isinstance(record := self.value(target.value), Record):
                self._store(record.field(target.attr, self.writer), value)
            case ast.Subscript():
                self._store_item(given(self.value(target.value)), given(self.value(target.slice)), value)
            case _:
                raise TranslationError("only __init__ may set an attribute")

    def _self(self) -> Instance:
        """What `__init__` makes. There, `self` is the class, and each attribute is a variable."""
        attributes = {name[1:]: value for name, value in self._variables.items() if name.startswith(".")}
        return Instance(self.items["self"], attributes)

    def _set(self, name: str, value: Value) -> None:
        if name in self.items:
            raise TranslationError(f"{name} is changed inside its loop")
        self._stale.discard(name)
        self._widen(name, value)
        self.writer.assign(self._variables[name], _as_tabled(value, self._variables[name]))

    def _widen(self, name: str, value: Value) -> None:
        stem = "result" if name == RESULT else name
        if name not in self._variables:
            self._variables[name] = self.writer.variables(stem, value)
            return
        held = self._variables[name]
        wider = joined(_as_tabled(held, value), _as_tabled(value, held))
        if signature(wider) != signature(held):
            self._variables[name] = self.writer.variables(stem, wider)
            self.has_widened = True

    def _store(self, place: Value, value: Value) -> None:
        """A place that is known is a record's fixed field, and is left as it is."""
        if isinstance(place, View):
            self.arrays.fill(place, value)
        elif isinstance(place, Term):
            self.writer.store(place, given(value))

    def _store_item(self, array: Value, key: Value, value: Value) -> None:
        if not isinstance(array, View):
            raise TranslationError(_CONSTANT)
        if not is_array(key):
            self._store(self.item(array, key), value)
        elif self.arrays.view(key).kind is not Kind.FLAG:
            raise TranslationError("cells are assigned to by an array of indices")
        elif is_array(value):
            self.call(library.scatter, array, key, value)
        else:
            self.arrays.fill(array, self.arrays.each(either, key, value, array))

    def _run(self, statements: Sequence[ast.stmt]) -> bool:
        """Writes statements. Returns whether they never reach their end."""
        for statement in statements:
            try:
                if self._statement(statement):
                    return True
            except Exception as error:
                error.add_note(f"in {self._source.node.name}: {ast.unparse(statement).splitlines()[0]}")
                raise
        return False

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Expr():
                self.lazy(node.value)
            case ast.Assign():
                self._assignment(node.targets, node.value)
            case ast.AnnAssign(value=ast.expr() as value):
                self._assignment([node.target], value)
            case ast.AugAssign():
                self._update(node)
            case ast.FunctionDef():
                used = sorted({name.id for name in ast.walk(node) if isinstance(name, ast.Name)})
                visible = self._variables | self.items
                enclosed = {name: visible[name] for name in used if name in visible}
                self.items[node.name] = Bound(Source(node, self._source.names), enclosed)
            case ast.If():
                return self._branch(node)
            case ast.While():
                return self._while(node)
            case ast.For():
                self._for(node)
            case ast.Return():
                self._return(self.value(node.value))
            case ast.Break() | ast.Continue():
                self.writer.write(ast.unparse(node))
            case ast.Raise():
                self.writer.write('push_error("A check of the generator has failed.")')
            case _:
                raise TranslationError(f"{type(node).__name__} is not translated")
        return isinstance(node, ast.Return | ast.Break | ast.Continue)

    def _return(self, value: Value) -> None:
        self._set(RESULT, value)
        self.writer.write("return")

    def _assignment(self, targets: Sequence[ast.expr], node: ast.expr) -> None:
        value = self.lazy(node)
        if isinstance(node, ast.List) and f"{ast.unparse(targets[0])}.pop()" in ast.unparse(
            self._source.node
        ):
            value = self.built_ins.new_stack(value)
        if len(targets) > 1:
            value = self.writer.copied(self.settled(value))
        for target in targets:
            self.assign(target, value)

    def _update(self, node: ast.AugAssign) -> None:
        place = self.value(node.target)
        result = self.operation(SIGNS[type(node.op)], place, self.lazy(node.value))
        is_cell = isinstance(node.target, ast.Subscript)
        if is_known(place) and (is_cell or is_array(place)):
            raise TranslationError(_CONSTANT)
        if is_cell or is_array(place):
            self._store(place, result)
        else:
            self.assign(node.target, result)

    def _branch(self, node: ast.If) -> bool:
        condition = truth(self.value(node.test))
        if is_known(condition):
            return self._run(node.body if condition else node.orelse)
        with self.writer.block(f"if {condition.text}"):
            leaves = self._run(node.body)
        with self.writer.block("else"):
            return self._run(node.orelse) and leaves

    def _while(self, node: ast.While) -> bool:
        self._loosen(node.body)
        with self.writer.aside() as lines:
            condition = truth(self.value(node.test))
        if condition is False:
            self.writer.lines += lines
            return False
        with self.writer.block(f"while {'true' if lines else text_of(condition)}"):
            if lines:
                self.writer.lines += lines
                with self.writer.block(f"if {text_of(negation(condition))}"):
                    self.writer.write("break")
            self._run(node.body)
        return condition is True and ast.Break not in _jumps_in(node.body)

    def _for(self, node: ast.For) -> None:
        values = given(self.value(node.iter))
        if is_known(values) and not isinstance(values, range | tuple | np.ndarray):
            values = list(values)
        jumps = _jumps_in(node.body)
        if self._is_unrolled(values, node.target, may_continue=ast.Continue in jumps):
            with ExitStack() as blocks:
                items = self.writer.computed(self.built_ins.items(values))
                if jumps and items:
                    once = self.writer.variable("once", Kind.INT)
                    blocks.enter_context(self.writer.block(f"for {once.text} in 1"))
                for item in items:
                    with self.standing_for(node.target, item):
                        self._run(node.body)
        else:
            self._loosen(node.body)
            with self._loop_over(values, node.target) as item, self.standing_for(node.target, item):
                self._run(node.body)
        self._stale |= _assigned_names([node.target]) - _assigned_names(self._source.node.body)

    def _is_unrolled(self, values: Value, target: ast.expr, *, may_continue: bool) -> bool:
        if isinstance(values, Counting):
            return False
        length = values.shape[0] if is_array(values) else len(values)
        if length in (0, 1):
            return True
        if isinstance(values, range):
            return length <= MOST_UNROLLED and not may_continue and ast.unparse(target) != "_"
        return not (may_continue or is_array(values) or (isinstance(values, list) and _is_numeric(values)))

    @contextmanager
    def _loop_over(self, values: Value, target: ast.expr) -> Iterator[Value]:
        """Opens a loop, and yields its item."""
        name = target.id if isinstance(target, ast.Name) else "item"
        if isinstance(values, range | Counting):
            index = self.writer.variable(name, Kind.INT)
            ends = [bare(text_of(end)) for end in (values.start, values.stop, values.step)]
            span = ends[1] if ends[::2] == ["0", "1"] else f"range({', '.join(ends).removesuffix(', 1')})"
            with self.writer.block(f"for {index.text} in {span}"):
                yield index
            return
        view = self.writer.copied(self.arrays.view(values), f"{name}s")
        index = self.writer.variable("i", Kind.INT)
        with self.writer.block(f"for {index.text} in {text_of(view.shape[0])}"):
            yield self.writer.copied(self.arrays.index(view, index), name)

    def _loosen(self, loop: Sequence[ast.stmt]) -> None:
        """Numbers that a loop changes are not known inside it."""
        for name in sorted(_assigned_names(loop) & self._variables.keys()):
            if kind := kind_of(self._variables[name]):
                self._widen(name, Term("", kind))


def _as_tabled(value: Value, beside: Value) -> Value:
    """A known array as a table, if it shares a variable with one that is not known."""
    return table(value) if isinstance(value, np.ndarray) and isinstance(beside, View) else value


def _is_numeric(value: Value) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_numeric, value))
    return is_known(value) and (is_array(value) or kind_of(value) is not None)


def _nodes_in(nodes: Sequence[ast.AST], enters: Callable[[ast.AST, ast.AST], bool]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        yield from _nodes_in(list(filter(partial(enters, node), ast.iter_child_nodes(node))), enters)


def _assigned_names(nodes: Sequence[ast.AST]) -> set[str]:
    """The variables that are assigned to. The items of loops have none."""

    def enters(node: ast.AST, child: ast.AST) -> bool:
        return not (isinstance(node, ast.For | ast.comprehension) and child is node.target)

    names = (node for node in _nodes_in(nodes, enters) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _jumps_in(loop: Sequence[ast.stmt]) -> set[type]:
    """Which of `break` and `continue` the body of a loop has, apart from its inner loops."""
    nodes = _nodes_in(loop, lambda node, _: not isinstance(node, ast.For | ast.While))
    return {type(node) for node in nodes} & {ast.Break, ast.Continue}
