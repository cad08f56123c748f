"""The finished GDScript of translated functions.

Its loops can pause: while `_is_sliced`, they wait for the signal `_resumed` once the clock is past
`_deadline`. The script that holds the text has to define those three.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path

from research.exporting.translator.functions import Function, Translator
from research.exporting.translator.scalars import bare
from research.exporting.translator.tidying import ASSIGNMENT, is_loop, mentions_in, renamed
from research.exporting.translator.values import Kind, terms_of
from research.exporting.translator.writer import VARIABLE, Line, every_line

# A loop inside another does not look at the clock if it has up to this many lines, and no loop or call.
MOST_LIGHT_LINES = 12
_PAUSE = Line("if _is_sliced", [Line("if Time.get_ticks_usec() > _deadline", [Line("await _resumed")])])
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

    kinds = translator.writer.kinds
    texts = [_text_of(header, _declared(bodies.pop(""), kinds, known=set()))]
    texts += [_function_text(by_name[name], lines, kinds) for name, lines in bodies.items()]
    code = _CALL.sub(lambda call: f"await {call[1]}" if call[1] in pausing else call[1], "\n\n\n".join(texts))
    used = set(re.findall(r"\b_\w+", code))
    members = [
        f"var {member.text}: {member.kind.type_name} = {bare(member.first_value())}"
        for member in translator.writer.members.values()
        if member.text in used
    ]
    members += [
        f"var {by_name[name].returned_in(term)}: {term.kind.type_name}"
        for name in bodies
        for term in terms_of(by_name[name].result)
        if by_name[name].returned_in(term) in used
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


def _function_text(function: Function, lines: list[Line], kinds: Mapping[str, Kind]) -> str:
    results = list(terms_of(function.result))
    returned = "void"
    if len(results) == 1:
        returned = results[0].kind.type_name
        ending = [] if lines[-1].text == "return" else [Line("return")]
        lines = _returning([*lines, *ending], results[0].text)
    else:
        lines = renamed(lines, {term.text: function.returned_in(term) for term in results})
        lines = lines[:-1] if lines[-1].text == "return" else lines
    parameters = ", ".join(f"{term.text}: {term.kind.type_name}" for term in function.read)
    declared = _declared(lines, kinds, known={term.text for term in function.read})
    return _text_of(f"func {function.name}({parameters}) -> {returned}", declared)


def _returning(lines: list[Line], result: str) -> list[Line]:
    """The lines with `return VALUE` in place of an assignment to the `result` and a `return`."""
    kept: list[Line] = []
    for line in lines:
        if line.text != "return":
            kept.append(Line(line.text, line.body and _returning(line.body, result)))
        elif kept and kept[-1].text.startswith(f"{result} = "):
            kept[-1] = Line(f"return {kept[-1].text.removeprefix(f'{result} = ')}")
        else:
            kept.append(Line(f"return {result}"))
    return kept


def _declared(lines: list[Line], kinds: Mapping[str, Kind], known: set[str]) -> list[Line]:
    """Declares each variable where it is first set, if that block holds all its uses, or else at the top."""
    everywhere = mentions_in(lines)
    loops = (line.text.split()[1] for line in every_line(lines) if line.text.startswith("for "))
    waiting = dict.fromkeys(everywhere.keys() - known - set(loops))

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
    parts = re.fullmatch(r"(if |while |return |.*? = )(.*)", text)
    return parts[1] + bare(parts[2]) if parts else text
