"""Changes roles, the jump and goals in the text of a game file, and leaves the rest of it letter for letter.

A YAML library that writes the whole document anew would lose its layout, so only the changed values are cut.
"""

import re
from collections.abc import Iterator
from math import inf
from typing import Any, cast
from unicodedata import normalize

import yaml
from yaml import MappingNode, Node, ScalarNode

from research.core.errors import UserError
from research.designing.messages import RulesEdit
from research.pcgrl.game.file import ROLES, Game
from research.pcgrl.game.judge import STATISTICS
from research.pcgrl.game.moves import box_arcs
from research.pcgrl.game.problem import stated_goals

Keys = tuple[str, ...]


def editable_rules(game: Game) -> dict[str, Any]:
    """What the page's form shows of a game, in the shapes of a `RulesEdit`."""
    stated = {name: [low, None if high == inf else high] for name, (low, high) in stated_goals(game).items()}
    height = max((-y for arc in game.arcs for _, y in arc), default=0)
    width = max((x for arc in game.arcs for x, _ in arc), default=0)
    return {
        "roleNames": list(ROLES),
        "sideView": game.side_view,
        "listsArcs": game.arcs != tuple(box_arcs(height, width)),
        "jump": {"height": height, "width": width} if game.arcs else None,
        "roles": {
            tile.name: {
                "role": tile.role.name.lower(),
                "opens": [game.tiles[lock].name for lock in tile.opens],
                "consumed": tile.consumed,
            }
            for tile in game.tiles
        },
        "statistics": STATISTICS[1:],
        "goals": {name: stated.get(name) for name in (*game.palette, *STATISTICS[1:])},
    }


def edited(text: str, game: Game, edit: RulesEdit) -> str:
    """The text of the file that describes `game`, with the changes of `edit`."""
    for keys, value in _changes(game, edit):
        before = _other_values(text, keys)
        text = _with_value(text, keys, value)
        try:
            is_intact = _other_values(text, keys) == before
        except yaml.YAMLError:
            is_intact = False
        if not is_intact:
            raise UserError(f"{'.'.join(keys)} is laid out so that the page cannot change it. Edit the file.")
    return text


def _changes(game: Game, edit: RulesEdit) -> Iterator[tuple[Keys, Any]]:
    """Each place in the file with its new value, which is None to remove it."""
    for name, role in edit.roles.items():
        yield ("tiles", name, "role"), None if role.role == "none" else role.role
        yield ("tiles", name, "opens"), role.opens[0] if len(role.opens) == 1 else role.opens or None
        yield ("tiles", name, "consumed"), role.consumed or None
    if edit.jump is not None:
        yield ("jump", "height"), edit.jump.height
        yield ("jump", "width"), edit.jump.width
    elif "jump" in edit.model_fields_set:
        yield ("jump",), None
    for name, ends in edit.goals.items():
        is_count = name in game.palette and name not in dict(game.goals)
        value = ends and (ends[0] if ends[0] == ends[1] else list(ends))
        yield ("tiles", name, "count") if is_count else ("goals", name), value


def _with_value(text: str, keys: Keys, value: Any) -> str:
    mapping = _composed(text)
    for depth, key in enumerate(keys):
        names = [_folded(name.value) for name, _ in mapping.value]
        index = names.index(_folded(key)) if _folded(key) in names else None
        is_last = depth == len(keys) - 1
        if index is not None and not is_last and isinstance(mapping.value[index][1], MappingNode):
            mapping = mapping.value[index][1]
            continue
        if value is None:
            return _without_entry(text, mapping, index) if index is not None and is_last else text
        for inner in reversed(keys[depth + 1 :]):
            value = {inner: value}
        if index is None:
            return _with_entry(text, mapping, f"{_in_one_line(key)}: {_in_one_line(value)}")
        name, old = mapping.value[index]
        return _replaced(text, name, old, _in_one_line(value))
    return text


def _composed(text: str) -> MappingNode:
    """The text's tree, in which each node knows its place."""
    return cast(MappingNode, yaml.compose(text, yaml.BaseLoader))


def _replaced(text: str, key: Node, old: Node, value: str) -> str:
    if old.start_mark.line == key.end_mark.line and old.value:
        return _spliced(text, old.start_mark.index, _end_of(old), value)
    return _spliced(text, key.end_mark.index, _end_of(old), f": {value}")


def _with_entry(text: str, mapping: MappingNode, entry: str) -> str:
    if not mapping.value:
        return _spliced(text, mapping.end_mark.index - 1, mapping.end_mark.index - 1, entry)
    end = _end_of(mapping.value[-1][1])
    if mapping.flow_style:
        return _spliced(text, end, end, f", {entry}")
    end = _line_end(text, end)
    return _spliced(text, end, end, f"{_newline(text)}{' ' * mapping.value[0][0].start_mark.column}{entry}")


def _without_entry(text: str, mapping: MappingNode, index: int) -> str:
    key, value = mapping.value[index]
    start, end = key.start_mark.index, _end_of(value)
    if mapping.flow_style:
        if index > 0:
            return _spliced(text, _end_of(mapping.value[index - 1][1]), end, "")
        following = mapping.value[1][0].start_mark.index if mapping.value[1:] else mapping.end_mark.index - 1
        return _spliced(text, start, following, "")
    return _spliced(text, _line_start(text, start), _line_end(text, end) + len(_newline(text)), "")


def _spliced(text: str, start: int, end: int, new: str) -> str:
    """Replaces a stretch of the text. The comments in it move to lines of their own above it."""
    bare = list(text)
    for token in yaml.scan(text, yaml.BaseLoader):
        if isinstance(token, yaml.ScalarToken):
            first, last = token.start_mark.index, token.end_mark.index
            bare[first:last] = " " * (last - first)
    line = _line_start(text, start)
    indent = text[line:].removesuffix(text[line:].lstrip(" "))
    comments = re.findall(r"#[^\r\n]*", "".join(bare[start:end]))
    moved = "".join(f"{indent}{comment}{_newline(text)}" for comment in comments)
    return text[:line] + moved + text[line:start] + new + text[end:]


def _other_values(text: str, keys: Keys) -> dict[Keys, str]:
    """Every value of the text that lies neither at `keys`, nor above or below that."""
    place = tuple(map(_folded, keys))
    values = _values(_composed(text), ())
    return {at: value for at, value in values if at[: len(place)] != place[: len(at)]}


def _values(node: Node, keys: Keys) -> Iterator[tuple[Keys, str]]:
    if isinstance(node, ScalarNode):
        yield keys, node.value
    elif isinstance(node, MappingNode):
        for key, value in node.value:
            yield from _values(value, (*keys, _folded(key.value)))
    else:
        for index, value in enumerate(node.value):
            yield from _values(value, (*keys, str(index)))


def _end_of(node: Node) -> int:
    """Where a value ends. The parser's own mark for a block takes in the comments after it."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", None):
        return node.end_mark.index
    return _end_of(node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])


def _in_one_line(value: Any) -> str:
    listed = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=inf)
    return listed.strip()[1:-1]


def _folded(key: str) -> str:
    return normalize("NFC", key).casefold()


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1


def _line_end(text: str, index: int) -> int:
    return index + len(re.split(r"[\r\n]", text[index:], maxsplit=1)[0])
