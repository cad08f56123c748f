"""What the translations into GDScript and C# share: a script's constants, and the text of a formula."""

from collections.abc import Callable, Iterator, Sequence
from textwrap import wrap

from research.exporting.program import Each

LINE_LETTERS = 110


class Definitions:
    """The weights and other constants of a script, as its text. Equal ones share a name."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._names: dict[str, str] = {}

    def name_for(self, stem: str, text: str) -> str:
        """Adds a definition, whose `text` has `{name}` in the place of its name."""
        return self._names.setdefault(text, f"{self._prefix}{stem}_{len(self._names)}")

    def __iter__(self) -> Iterator[str]:
        return (text.replace("{name}", name) for text, name in self._names.items())


def listed(values: Sequence[str]) -> list[str]:
    """Lays the values of an array out in lines."""
    return wrap(", ".join(values), LINE_LETTERS, break_on_hyphens=False)


def expression_of(step: Each, formula: str, sources: Sequence[str], literal: Callable[[float], str]) -> str:
    """Fills in a step's formula for the number at the place `i`."""
    terms = {key: f"{source}[i]" for key, source in zip(step.keys, sources, strict=True)}
    terms |= {key: literal(value) for key, value in step.numbers.items()}
    return formula.format_map(terms).replace(" 1.0 * ", " ")
