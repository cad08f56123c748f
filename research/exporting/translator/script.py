"""The finished GDScript of translated functions.

Its loops can pause. While `_is_sliced`, one that finds the clock past `_deadline` sets `_is_paused`, and
waits for the signal `_resumed`. So does each of its callers in turn, and the signal wakes them in that order.
The script that holds the text defines those four, and clears `_is_paused` before it emits the signal.

No function awaits another, since Godot never frees such a chain if it is dropped before its end.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import count
from pathlib import Path

from research.exporting.translator.functions import Translator
from research.exporting.translator.scalars import bare
from research.exporting.translator.tidying import ASSIGNMENT, is_loop, mentions_in
from research.exporting.translator.values import Kind, Term
from research.exporting.translator.writer import VARIABLE, Line, every_line

# A loop inside another does not look at the clock if it has up to this many lines, and no loop or call.
MOST_LIGHT_LINES = 12
_WAIT = Line("await _resumed")
_PAUSE = Line(
    "if _is_sliced", [Line("if Time.get_ticks_usec() > _deadline", [Line("_is_paused = true"), _WAIT])]
)
_HELPERS = Path(__file__).with_name("helpers.gd")
_CALL = re.compile(r"@(\w+)")
_SHORT_LOOP = re.compile(r"for \S+ in \d\d?")
_UPDATE = re.compile(r"(.+?) = \(\1 ([-+*&|^]) (.*)\)")


def script_of(translator: Translator, header: str) -> str:
    """The function `header`, which holds what the translator has written, and all that it needs."""
    by_name = {function.name: function for function in translator.functions.values()}
    entry = translator.writer.lines
    bodies = {"": _with_pauses(entry)}
    waiting = _callees(entry)
    while waiting:
        name = waiting.pop(0)
        if name in by_name and name not in bodies:
            bodies[name] = _with_pauses(by_name[name].lines)
            waiting += _callees(bodies[name])
    pausing = {name for name, lines in bodies.items() if _PAUSE in every_line(lines)}
    while callers := {name for name in bodies.keys() - pausing if pausing & set(_callees(bodies[name]))}:
        pausing |= callers

    texts = []
    for name, lines in bodies.items():
        function = by_name.get(name)
        parameters = function.read if function else []
        listed = ", ".join(f"{term.text}: {term.kind.type_name}" for term in parameters)
        lines = _declared(_with_waits(lines, pausing), translator.writer.kinds, parameters)
        texts.append(_text_of(f"func {name}({listed}) -> void" if function else header, lines))
    code = _CALL.sub(r"\1", "\n\n\n".join(texts))
    used = set(re.findall(r"\b_\w+", code))
    members = [
        f"var {member.text}: {member.kind.type_name}"
        + (f" = {bare(member.first_value())}" if member.first_value else "")
        for member in translator.writer.members.values()
        if member.text in used
    ]
    return "\n\n\n".join([code, _HELPERS.read_text("utf-8").rstrip(), "\n".join(members)])


def _callees(lines: list[Line]) -> list[str]:
    return [name for line in every_line(lines) for name in _CALL.findall(line.text)]


def _with_pauses(lines: list[Line], *, is_in_loop: bool = False) -> list[Line]:
    result = []
    for line in lines:
        body = line.body and _with_pauses(line.body, is_in_loop=is_in_loop or is_loop(line))
        if body and is_loop(line):
            inner = list(every_line(line.body or []))
            is_light = len(inner) <= MOST_LIGHT_LINES and not any(map(is_loop, inner)) and not _callees(body)
            if not (is_light and (is_in_loop or _SHORT_LOOP.fullmatch(line.text))):
                body.insert(0, _PAUSE)
        result.append(Line(line.text, body))
    return result


def _with_waits(lines: list[Line], pausing: Collection[str]) -> list[Line]:
    result = []
    for line in lines:
        result.append(Line(line.text, line.body and _with_waits(line.body, pausing)))
        if any(name in pausing for name in _CALL.findall(line.text)):
            result.append(Line("while _is_paused", [_WAIT]))
    return result


def _declared(lines: list[Line], kinds: Mapping[str, Kind], parameters: list[Term]) -> list[Line]:
    """Declares each variable where it is first set, if that block holds all its uses, or else at the top."""
    everywhere = mentions_in(lines)
    loops = (line.text.split()[1] for line in every_line(lines) if line.text.startswith("for "))
    waiting = dict.fromkeys(everywhere.keys() - {*loops, *(term.text for term in parameters)})

    def declare(block: list[Line]) -> None:
        from_here: Counter[str] = Counter()
        for line in reversed(block):
            from_here += mentions_in([line])
            declare(line.body or [])
            found = ASSIGNMENT.fullmatch(line.text)
            is_first = found and found[1] in waiting and from_here[found[1]] == everywhere[found[1]]
            if found and is_first and found[1] not in VARIABLE.findall(found[2]):
                line.text = f"var {found[1]}: {kinds[found[1]].type_name} = {found[2]}"
                del waiting[found[1]]

    declare(lines)
    at_top = [name for name in everywhere if name in waiting]
    return [*(Line(f"var {name}: {kinds[name].type_name}") for name in at_top), *lines]


def _text_of(header: str, lines: list[Line]) -> str:
    """A function's text. A variable's number sets it apart from GDScript's own words."""
    text = "\n".join(_indented([Line(header, lines)], 0))
    numbers: dict[str, Iterator[int]] = {}
    names = {}
    for name in dict.fromkeys(VARIABLE.findall(text)):
        stem = name.partition("$")[0]
        names[name] = f"{stem}_{next(numbers.setdefault(stem, count(1)))}"
    return VARIABLE.sub(lambda name: names[name[0]], text)


def _indented(lines: list[Line], depth: int) -> Iterator[str]:
    for line in lines or [Line("pass")]:
        yield "\t" * depth + _plainly(line.text) + ":" * (line.body is not None)
        if line.body is not None:
            yield from _indented(line.body, depth + 1)


def _plainly(text: str) -> str:
    """A statement without needless brackets, and with `+=` and its like."""
    if update := _UPDATE.fullmatch(text):
        return f"{update[1]} {update[2]}= {bare(update[3])}"
    parts = re.fullmatch(r"(if |while |.*? = )(.*)", text)
    return parts[1] + bare(parts[2]) if parts else text
