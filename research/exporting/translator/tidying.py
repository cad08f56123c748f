"""Makes a function's lines fewer. GDScript has no optimiser, and each line takes its time."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from research.exporting.translator.values import Kind
from research.exporting.translator.writer import VARIABLE, Line, every_line

ASSIGNMENT = re.compile(rf"({VARIABLE.pattern}) = (.*)")


def is_loop(line: Line) -> bool:
    return line.text.startswith(("for ", "while ")) and not line.text.endswith(" in 1")


def mentions_in(lines: list[Line]) -> Counter[str]:
    return Counter(VARIABLE.findall("\n".join(line.text for line in every_line(lines))))


def renamed(lines: list[Line], names: Mapping[str, str]) -> list[Line]:
    return [
        Line(
            VARIABLE.sub(lambda name: names.get(name[0], name[0]), line.text),
            line.body and renamed(line.body, names),
        )
        for line in lines
    ]


def without_returns(lines: list[Line]) -> list[Line] | None:
    """The same lines with `else` in place of `return`, or None if that is not enough."""
    for place, line in enumerate(lines):
        if line.text == "return":
            return lines[:place]
        if not any(inner.text == "return" for inner in every_line([line])):
            continue
        rest = lines[place + 1 :]
        if not line.text.startswith("if ") or line.body is None or line.body[-1].text != "return":
            return None
        if rest and rest[0].text == "else":
            rest = [*(rest[0].body or []), *rest[1:]]
        one, other = without_returns(line.body), without_returns(rest)
        if one is None or other is None:
            return None
        return [*lines[:place], Line(line.text, one), Line("else", other)]
    return lines


def tidied(lines: list[Line], outputs: Collection[str], kinds: Mapping[str, Kind]) -> list[Line]:
    """The lines without what nothing reads, and without the variables that are read only once."""
    size = None
    while size != (size := sum(1 for _ in every_line(lines))):
        assignments = (ASSIGNMENT.fullmatch(line.text) for line in every_line(lines))
        writes = Counter(found[1] for found in assignments if found and found[1] not in outputs)
        once = {name for name, count in writes.items() if count == 1}
        _drop_copies(lines, once)
        lines = _without_dead(lines, writes.keys() - (mentions_in(lines) - writes).keys())
        mentions = mentions_in(lines)
        _substitute(lines, {name for name in once if mentions[name] == 2}, kinds)
    return lines


def _without_dead(lines: list[Line], unread: Collection[str]) -> list[Line]:
    kept = []
    for line in lines:
        assignment = ASSIGNMENT.fullmatch(line.text)
        if line.body is not None:
            kept.append(Line(line.text, _without_dead(line.body, unread)))
        elif not assignment or (assignment[1] not in unread and assignment[1] != assignment[2]):
            kept.append(line)
        elif assignment[2].startswith("@"):
            kept.append(Line(assignment[2]))
    filled = []
    for line, following in zip(kept, [*kept[1:], Line("")], strict=False):
        if line.body == [] and following.text == "else" and following.body:
            following.text = f"if (not {line.text.removeprefix('if ')})"
        if line.body != []:
            filled.append(line)
    return filled


def _drop_copies(lines: list[Line], once: Collection[str]) -> None:
    """After `one = other`, the rest of the block reads `other`, unless that is changed there."""
    for place, line in enumerate(lines):
        _drop_copies(line.body or [], once)
        copy = ASSIGNMENT.fullmatch(line.text)
        if copy and copy[1] in once and VARIABLE.fullmatch(copy[2]):
            rest = list(every_line(lines[place + 1 :]))
            if not any(later.text.startswith(f"{copy[2]} = ") for later in rest):
                for later in rest:
                    later.text = _replaced(later.text, copy[1], copy[2])


def _substitute(lines: list[Line], read_once: Collection[str], kinds: Mapping[str, Kind]) -> None:
    """Puts a value in place of its variable's only use, if nothing in between can change it."""
    for place in reversed(range(len(lines))):
        _substitute(lines[place].body or [], read_once, kinds)
        assignment = ASSIGNMENT.fullmatch(lines[place].text)
        if not assignment or assignment[1] not in read_once:
            continue
        name, value = assignment.groups()
        # A call stays a statement, and a new array has to be in a variable before it is filled.
        stays_whole = value.startswith("@") or kinds[name] in (Kind.INTS, Kind.FLOATS)
        for later in lines[place + 1 : place + 2 if stays_whole else None]:
            if name in VARIABLE.findall(later.text):
                is_copy = ASSIGNMENT.fullmatch(later.text) and later.text.endswith(f" = {name}")
                if is_copy or not (stays_whole or later.text.startswith("while ")):
                    later.text = _replaced(later.text, name, value)
                    del lines[place]
                break
            if _may_change(later, value):
                break


def _may_change(line: Line, value: str) -> bool:
    place, is_store, _ = line.text.partition(" = ")
    if line.body is not None or not is_store or "@" in line.text:
        return True
    # Two names may stand for one array.
    return "[" in value if "[" in place else place in value


def _replaced(text: str, name: str, value: str) -> str:
    return VARIABLE.sub(lambda found: value if found[0] == name else found[0], text) if name in text else text
