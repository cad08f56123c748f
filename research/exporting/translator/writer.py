"""Gathers lines of GDScript, and keeps track of their variables.

Until the script is finished, a local variable is written `name$number`, and a call that has effects
`@name(...)`. Such a call is a statement, or all of the right side of one.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from research.exporting.translator.scalars import converted, text_of
from research.exporting.translator.values import Kind, Member, Term, Value, matched, with_terms

VARIABLE = re.compile(r"\b[^\W\d]\w*\$\d+")


@dataclass
class Line:
    """A statement. One that opens a block has a `body`."""

    text: str
    body: "list[Line] | None" = None


def every_line(lines: list[Line]) -> Iterator[Line]:
    for line in lines:
        yield line
        yield from every_line(line.body or [])


class Writer:
    """Writes into the block that is open."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.kinds: dict[str, Kind] = {}
        self.members: dict[str, Member] = {}
        self._numbers = count(1)

    def write(self, text: str) -> None:
        self.lines.append(Line(text))

    @contextmanager
    def aside(self) -> Iterator[list[Line]]:
        """Gathers what is written inside the context, in place of the open block."""
        outer, self.lines = self.lines, []
        try:
            yield self.lines
        finally:
            self.lines = outer

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        with self.aside() as body:
            yield
        self.lines.append(Line(header, body))

    def variable(self, name: str, kind: Kind) -> Term:
        text = f"{name.strip('._') or 'value'}${next(self._numbers)}"
        self.kinds[text] = kind
        return Term(text, kind)

    def variables(self, name: str, like: Value) -> Value:
        """A new variable of a type."""
        return with_terms(like, lambda term, its_name: self.variable(its_name, term.kind), name)

    def term(self, value: Value) -> Value:
        """A member as a term, which makes it part of the script. Anything else stays as it is."""
        if not isinstance(value, Member):
            return value
        self.members[value.text] = value
        return Term(value.text, value.kind)

    def store(self, place: Term, value: Value) -> None:
        text = text_of(converted(self.term(value), place.kind))
        if text != place.text:
            self.write(f"{place.text} = {text}")

    def assign(self, variable: Value, value: Value) -> None:
        pairs = list(matched(variable, value))
        values = [part for _, part in pairs]
        # A later part may be computed from what an earlier one overwrites.
        for (place, _), part in zip(pairs, self.copied(values) if len(pairs) > 1 else values, strict=True):
            self.store(place, part)

    def copied(self, value: Value, name: str = "value") -> Value:
        """The value as it is now, in variables that nothing else changes."""

        def copy(term: Term, its_name: str) -> Term:
            variable = self.variable(its_name, term.kind)
            self.store(variable, term)
            return variable

        return with_terms(value, copy, name)

    def computed(self, value: Value, name: str = "value") -> Value:
        """The value in variables, so that using it several times costs nothing."""
        return with_terms(
            value, lambda term, its: term if VARIABLE.fullmatch(term.text) else self.copied(term, its), name
        )
