"""Translates calls. A function is translated once for each set of known arguments and types of the others."""

import ast
import inspect
from collections import ChainMap
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, is_dataclass
from functools import cache
from textwrap import dedent
from typing import Any

from numba.extending import is_jitted

from research.exporting.translator import library
from research.exporting.translator.arrays import Arrays, Formula, View, is_array
from research.exporting.translator.built_ins import BuiltIns, Method
from research.exporting.translator.scalars import bare, text_of
from research.exporting.translator.statements import RESULT, Body, Source
from research.exporting.translator.tidying import ASSIGNMENT, is_loop, renamed, tidied, without_returns
from research.exporting.translator.values import (
    Bound,
    Compound,
    Instance,
    Kind,
    Member,
    Term,
    TranslationError,
    Value,
    is_known,
    signature,
    terms_of,
    with_terms,
)
from research.exporting.translator.writer import VARIABLE, Line, Writer, every_line

# A call costs as much as some ten lines. Functions of up to this many are pasted into their callers.
MOST_PASTED_LINES = 30


@dataclass(frozen=True)
class Function:
    """A translated function. If it `is_pasted` into its callers, its lines have no `return`."""

    name: str
    parameters: dict[str, Value]
    # What its lines set before they return: variables if it is pasted, and else members of the script.
    result: Value
    lines: list[Line]
    # The variables among the parameters that the lines read.
    read: list[Term]
    is_pasted: bool


@dataclass(frozen=True)
class Native(Compound):
    """A function that is written in GDScript, and may return so many floats. It gets copies of arrays."""

    name: str
    n_floats: int | None = None


class Translator:
    """Translates functions, and all that they call.

    `stand_ins` are called in place of other functions, and `constants` replace the modules' own by name.
    """

    def __init__(self, stand_ins: Mapping[Any, Any], constants: Mapping[str, Any]) -> None:
        self.writer = Writer()
        self.functions: dict[Hashable, Function] = {}
        self._arrays = Arrays(self.writer)
        self._built_ins = BuiltIns(self.writer, self._arrays)
        self._stand_ins = stand_ins
        self._constants = constants
        self._source_of = cache(self._read_source)

    def call(self, function: Value, *arguments: Value, **keywords: Value) -> Value:
        """Writes a call, and returns its value. Python makes it if it can."""
        if isinstance(function, Bound):
            return self.call(function.function, function.receiver, *arguments, **keywords)
        if isinstance(function, Method):
            return function.translate(*arguments, **keywords)
        if isinstance(function, Native):
            return self._call_native(function, *arguments)
        if inspect.ismethod(function):
            return self.call(function.__func__, function.__self__, *arguments, **keywords)
        function = self._stand_ins.get(function, function)
        if function in self._built_ins.makers:
            return self._built_ins.makers[function](*arguments, **keywords)
        # A kernel would have to be compiled.
        if is_known((arguments, keywords)) and not is_jitted(function) and not isinstance(function, Source):
            return function(*arguments, **keywords)
        if function in self._built_ins.functions:
            return self._built_ins.functions[function](*arguments, **keywords)
        values: list[Value] = [
            self._arrays.view(each) if isinstance(each, Formula) else each for each in arguments
        ]
        if isinstance(function, Source):
            enclosed, *rest = values
            names = [argument.arg for argument in function.node.args.args]
            return self._enter(function, enclosed | dict(zip(names, rest, strict=True)))
        if isinstance(function, type):
            if is_dataclass(function) or issubclass(function, tuple):
                return Instance(function, _by_name(function, *values, **keywords))
            function, values = function.__init__, [function, *values]
        function = library.FUNCTIONS.get(function, function)
        return self._enter(self._source_of(function), _by_name(inspect.unwrap(function), *values, **keywords))

    def _read_source(self, function: Callable[..., Any]) -> Source:
        options = getattr(function, "targetoptions", {})
        plain = inspect.unwrap(function)
        if not inspect.isfunction(plain):
            raise TranslationError(f"{function} is not translated")
        (node,) = ast.parse(dedent(inspect.getsource(plain))).body
        assert isinstance(node, ast.FunctionDef)
        is_short = options.get("forceinline", False) and not options.get("_nrt", True)
        return Source(node, ChainMap(dict(self._constants), plain.__globals__), is_short)

    def _enter(self, source: Source, arguments: dict[str, Value]) -> Value:
        key = (source.node, id(source.names), signature(arguments))
        if key not in self.functions:
            self.functions[key] = self._translated(source, arguments)
        function = self.functions[key]
        by_parameter = dict(zip(terms_of(function.parameters), terms_of(arguments), strict=True))
        passed = [by_parameter[parameter] for parameter in function.read]
        if function.is_pasted:
            return self._paste(function, passed)
        self.writer.write(f"@{function.name}({', '.join(bare(term.text) for term in passed)})")
        return self.writer.copied(function.result)

    def _translated(self, source: Source, arguments: dict[str, Value]) -> Function:
        parameters = {name: self.writer.variables(name, value) for name, value in arguments.items()}
        variables: dict[str, Value] = {}
        while True:
            body = Body(source, variables, (self.writer, self._arrays, self._built_ins), self.call)
            with self.writer.aside() as lines:
                body.translate(parameters)
            if not body.has_widened:
                break
        result = variables.get(RESULT)
        lines = tidied(lines, {term.text for term in terms_of(result)}, self.writer.kinds)
        every = list(every_line(lines))
        mentioned = {name for line in every for name in VARIABLE.findall(line.text)}
        read = [term for term in terms_of(parameters) if term.text in mentioned]
        is_short = len(every) <= MOST_PASTED_LINES and (source.is_short or not any(map(is_loop, every)))
        name = f"_{source.node.name.strip('_')}_{len(self.functions)}"
        if is_short and (pasted := without_returns(lines)) is not None:
            return Function(name, parameters, result, pasted, read, is_pasted=True)
        members = {
            term.text: self.writer.term(Member(f"{name}_{number}", term.kind))
            for number, term in enumerate(terms_of(result))
        }
        lines = renamed(lines, {text: member.text for text, member in members.items()})
        result = with_terms(result, lambda term, _: members[term.text])
        return Function(name, parameters, result, lines, read, is_pasted=False)

    def _paste(self, function: Function, passed: list[Term]) -> Value:
        lines = function.lines
        mentions = [name for line in every_line(lines) for name in VARIABLE.findall(line.text)]
        results = list(terms_of(function.result))
        # A function that is one expression stays one.
        expression = (
            len(lines) == len(results) == 1
            and "@" not in lines[0].text
            and ASSIGNMENT.fullmatch(lines[0].text)
        )
        names = {}
        for parameter, term in zip(function.read, passed, strict=True):
            is_used_once = expression and mentions.count(parameter.text) == 1
            names[parameter.text] = (term if is_used_once else self.writer.computed(term)).text
        for name in dict.fromkeys([*mentions, *(term.text for term in results)]):
            if name not in names:
                names[name] = self.writer.variable(name.partition("$")[0], self.writer.kinds[name]).text
        if expression:
            names[results[0].text] = renamed([Line(expression[2])], names)[0].text
        else:
            self.writer.lines += renamed(lines, names)
        return with_terms(function.result, lambda term, _: Term(names[term.text], term.kind))

    def _call_native(self, native: Native, *arguments: Value) -> View | None:
        values = [self._arrays.copy(value).buffer if is_array(value) else value for value in arguments]
        call = f"@{native.name}({', '.join(bare(text_of(value)) for value in values)})"
        if native.n_floats is None:
            self.writer.write(call)
            return None
        return View(self.writer.copied(Term(call, Kind.FLOATS), "floats"), Kind.FLOAT, (native.n_floats,))


def _by_name(function: Callable[..., Any], /, *arguments: Value, **keywords: Value) -> dict[str, Value]:
    bound = inspect.signature(function).bind(*arguments, **keywords)
    bound.apply_defaults()
    return dict(bound.arguments)
