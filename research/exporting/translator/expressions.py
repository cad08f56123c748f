"""Evaluates a function's expressions. The statements that one needs first are written on the way."""

import ast
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from research.exporting.translator import library
from research.exporting.translator.arrays import Arrays, Formula, View, is_array
from research.exporting.translator.built_ins import BuiltIns, Method, is_among, truth
from research.exporting.translator.records import Record
from research.exporting.translator.scalars import (
    OPERATIONS,
    binary,
    converted,
    either,
    inverse,
    logical,
    negation,
)
from research.exporting.translator.values import (
    Bound,
    Instance,
    Kind,
    Stack,
    TranslationError,
    Value,
    given,
    is_given,
    is_known,
    joined,
    kind_of,
)
from research.exporting.translator.writer import Writer

_NODES = "Add Sub Mult Div FloorDiv Mod Pow BitAnd BitOr BitXor LShift RShift Eq NotEq Lt LtE Gt GtE"
SIGNS = {getattr(ast, name): sign for name, sign in zip(_NODES.split(), OPERATIONS, strict=True)}


class Expressions:
    """The expressions of one function. A subclass knows its variables, and makes its calls."""

    def __init__(self, writer: Writer, arrays: Arrays, built_ins: BuiltIns) -> None:
        self.writer = writer
        self.arrays = arrays
        self.built_ins = built_ins
        # The names that stand for a loop's present item.
        self.items: dict[str, Value] = {}

    def look_up(self, name: str) -> Value:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Value) -> None:
        raise NotImplementedError

    def call(self, function: Value, *arguments: Value, **keywords: Value) -> Value:
        raise NotImplementedError

    def value(self, node: ast.expr | None) -> Value:
        """An expression's value, which is no formula."""
        return None if node is None else self.settled(self.lazy(node))

    def settled(self, value: Value) -> Value:
        return self.arrays.view(value) if isinstance(value, Formula) else value

    def lazy(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.items[node.id] if node.id in self.items else self.look_up(node.id)
            case ast.Tuple():
                return tuple(self._listed(node.elts, self.value))
            case ast.List():
                return self._listed(node.elts, self.value)
            case ast.Dict():
                return dict(zip(map(self.value, node.keys), map(self.value, node.values), strict=True))
            case ast.Slice():
                return slice(*map(self.value, (node.lower, node.upper, node.step)))
            case ast.ListComp() | ast.GeneratorExp():
                return [self.value(node.elt) for _ in self._turns(node.generators)]
            case ast.DictComp():
                return {self.value(node.key): self.value(node.value) for _ in self._turns(node.generators)}
            case ast.NamedExpr():
                self.assign(node.target, self.value(node.value))
                return self.look_up(node.target.id)
            case ast.Attribute():
                return self.attribute(given(self.lazy(node.value)), node.attr)
            case ast.Subscript():
                return self.item(given(self.value(node.value)), given(self.lazy(node.slice)))
            case ast.BinOp():
                return self.operation(SIGNS[type(node.op)], self.lazy(node.left), self.lazy(node.right))
            case ast.UnaryOp():
                return self._unary(node.op, self.lazy(node.operand))
            case ast.BoolOp():
                return self._short_circuit(isinstance(node.op, ast.And), node.values)
            case ast.Compare():
                return self._comparison(node)
            case ast.IfExp():
                return self._choice(node)
            case ast.Call():
                function = self.value(node.func)
                arguments = self._listed(node.args, self.lazy)
                keywords = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
                return self.call(function, *arguments, **keywords)
        raise TranslationError(f"{type(node).__name__} is not translated")

    def operation(self, sign: str, left: Value, right: Value) -> Value:
        left, right = given(left), given(right)
        if isinstance(left, dict) or (is_known(left) and is_known(right)):
            return OPERATIONS[sign](left, right)
        return self.arrays.each(partial(binary, sign), left, right)

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Record):
            return owner.field(name, self.writer)
        if isinstance(owner, Stack):
            return self.built_ins.of_stack(owner, name)
        if isinstance(owner, Instance):
            return self._of_instance(owner, name)
        if isinstance(owner, View | Formula) and name in library.METHODS:
            return Bound(library.METHODS[name], self.settled(owner))
        # A copy is made to be changed.
        if isinstance(owner, View | Formula) or (isinstance(owner, np.ndarray) and name == "copy"):
            return self.built_ins.of_array(owner, name)
        found = getattr(owner, name)
        return Method(found) if isinstance(owner, dict) else found

    def item(self, container: Value, key: Value) -> Value:
        if isinstance(container, Record):
            return container.moved(key)
        if is_known(key) and not isinstance(container, View):
            found = container[key]
            # NumPy's narrow numbers would wrap around.
            return found.item() if isinstance(found, np.generic) and found.dtype != np.uint64 else found
        view = self.arrays.view(container)
        if not is_array(key):
            return self.arrays.index(view, key)
        indices = self.arrays.view(key)
        if indices.kind is Kind.FLAG:
            return self.call(library.selected, view, indices)
        return self.arrays.each(partial(self.arrays.index, self.writer.computed(view)), indices)

    @contextmanager
    def standing_for(self, target: ast.expr, item: Value) -> Iterator[None]:
        """Lets the names of a loop's target stand for an item, without a variable."""
        outer = dict(self.items)
        self._bind(target, item)
        try:
            yield
        finally:
            self.items = outer

    def _bind(self, target: ast.expr, item: Value) -> None:
        if isinstance(target, ast.Name):
            self.items[target.id] = item
            return
        assert isinstance(target, ast.Tuple)
        for inner, part in zip(target.elts, self.built_ins.items(item), strict=True):
            self._bind(inner, self.writer.computed(part))

    def _turns(self, generators: Sequence[ast.comprehension]) -> Iterator[None]:
        (generator,) = generators
        for item in self.built_ins.items(self.value(generator.iter)):
            with self.standing_for(generator.target, item):
                if all(truth(self.value(condition)) for condition in generator.ifs):
                    yield

    def _listed(self, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], Value]) -> list[Value]:
        values = []
        for node in nodes:
            is_starred = isinstance(node, ast.Starred)
            values += self.built_ins.items(self.value(node.value)) if is_starred else [evaluate(node)]  # type: ignore[attr-defined]
        return values

    def _of_instance(self, instance: Instance, name: str) -> Value:
        if name in instance.attributes:
            return instance.attributes[name]
        found = inspect.getattr_static(instance.base, name)
        if isinstance(found, property):
            return self.call(found.fget, instance)
        return Bound(found, instance) if inspect.isfunction(found) else getattr(instance.base, name)

    def _unary(self, operator: ast.unaryop, operand: Value) -> Value:
        if isinstance(operator, ast.Not):
            return negation(truth(operand))
        if isinstance(operator, ast.USub):
            return -operand if is_known(operand) else self.operation("-", 0, operand)
        return inverse(operand) if is_known(operand) else self.arrays.each(inverse, operand)

    def _short_circuit(self, is_and: bool, nodes: Sequence[ast.expr]) -> Value:
        first = self.value(nodes[0])
        if len(nodes) == 1:
            return first
        holds = truth(first)
        if is_known(holds):
            return self._short_circuit(is_and, nodes[1:]) if holds == is_and else first
        with self.writer.aside() as lines:
            rest = truth(self._short_circuit(is_and, nodes[1:]))
        if not lines:
            return logical(is_and, holds, rest)
        result = self.writer.copied(converted(holds, Kind.BOOL), "holds")
        with self.writer.block(f"if {(result if is_and else negation(result)).text}"):
            self.writer.lines += lines
            self.writer.store(result, rest)
        return rest if is_known(rest) and rest != is_and else result

    def _comparison(self, node: ast.Compare) -> Value:
        left = self.lazy(node.left)
        if len(node.ops) == 1:
            return self._compared(node.ops[0], left, self.lazy(node.comparators[0]))
        result: Value = True
        for operator, comparator in zip(node.ops, node.comparators, strict=True):
            right = self.value(comparator)
            result = logical(True, result, self._compared(operator, left, right))
            left = right
        return result

    def _compared(self, operator: ast.cmpop, left: Value, right: Value) -> Value:
        match operator:
            case ast.IsNot():
                return is_given(left) if right is None else left is not right
            case ast.Is():
                return negation(self._compared(ast.IsNot(), left, right))
            case ast.NotIn():
                return negation(self._compared(ast.In(), left, right))
            case ast.In() if isinstance(right, dict) or is_known((left, right)):
                return left in right
            case ast.In() if is_array(right):
                return self.call(library.has_any, self.operation("==", left, right))
            case ast.In():
                return is_among(self.writer.computed(given(left)), right)
        return self.operation(SIGNS[type(operator)], left, right)

    def _choice(self, node: ast.IfExp) -> Value:
        condition = truth(self.value(node.test))
        if is_known(condition):
            return self.lazy(node.body if condition else node.orelse)
        branches: list[tuple[Any, Value]] = []
        for branch in (node.body, node.orelse):
            with self.writer.aside() as lines:
                branches.append((lines, self.value(branch)))
        (_, one), (_, other) = branches
        if all(not lines and kind_of(value) for lines, value in branches):
            return either(condition, one, other)
        result = self.writer.variables("chosen", joined(one, other))
        for header, (lines, value) in zip((f"if {condition.text}", "else"), branches, strict=True):
            with self.writer.block(header):
                self.writer.lines += lines
                self.writer.assign(result, value)
        return result
