"""The page's edits of a game file, in the layouts that people write."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from research.designing.game_edits import editable_rules, edited
from research.designing.messages import RulesEdit
from research.pcgrl.game.file import parse_game

FLOW = """\
# My game
view: side   # for now
jump: {height: 3, width: 4}  # tuned
tiles:
  sky:    {sign: "."}
  ground: {sign: "#", role: wall}   # solid
  no:     {role: item, sign: 'o', count: [4, 8]}
  "a, b": {sign: ",", count: 2,}
  hero:   {sign: "@", role: start}
"""
BLOCK = """\
view: side
jump:
    # in cells
    height: 3  # up
    width: 4
goals:
    Path-Length:
    - 30  # at least
    - null
    # more to come
tiles:
    sky:
        sign: "."
        role:
    ground:
        role: wall  # solid
        sign: "#"
    no:
        sign: o
        count: 3

    # the last ones
    "a, b": {
        sign: ",",  # a comma
        role: hazard
    }
    hero:
        sign: "@"
        role: start  # only one"""
LAYOUTS = [FLOW, BLOCK, BLOCK.replace("\n", "\r\n"), FLOW + "goals:\n# none yet\n", FLOW + "goals: {}\n"]
ENDS = st.sampled_from([None, (0, 5), (2, 2), (3, None)])
EDITS = st.fixed_dictionaries(
    {
        "roles": st.dictionaries(
            st.sampled_from(["ground", "no", "a, b"]),
            st.fixed_dictionaries({"role": st.sampled_from(["none", "wall", "ladder", "item"])}),
        ),
        "goals": st.dictionaries(st.sampled_from(["sky", "no", "a, b", "path-length", "jumps"]), ENDS),
    },
    optional={"jump": st.sampled_from([None, {"height": 2, "width": 5}])},
)


def after(text, **changes):
    return edited(text, parse_game(Path("game.yaml"), text), RulesEdit(**changes))


def rules_in(text):
    return editable_rules(parse_game(Path("game.yaml"), text))


def comments_in(text):
    return sorted(line.partition("# ")[2] for line in text.splitlines() if "# " in line)


def test_only_the_changed_values_change():
    text = after(
        FLOW,
        roles={"ground": {"role": "platform"}, "no": {"role": "none"}},
        jump={"height": 2, "width": 4},
        goals={"no": (1, None), "jumps": (2, 2)},
    )
    expected = FLOW.replace("wall", "platform").replace("role: item, ", "").replace("[4, 8]", "[1, null]")
    assert text == expected.replace("height: 3", "height: 2") + "goals: {jumps: 2}\n"


def test_a_key_is_given_its_lock():
    roles = {"no": {"role": "key", "opens": ["a, b"], "consumed": True}, "a, b": {"role": "lock"}}
    assert rules_in(after(BLOCK, roles=roles))["roles"]["no"] == roles["no"]


@given(st.sampled_from(LAYOUTS), st.lists(EDITS, min_size=1, max_size=2))
def test_edits_do_what_they_say_and_keep_every_comment(text, edits):
    before = text
    expected = rules_in(text)
    for edit in edits:
        text = after(text, **edit)
        expected["jump"] = edit.get("jump", expected["jump"])
        expected["goals"] |= {name: ends and list(ends) for name, ends in edit["goals"].items()}
        for name, role in edit["roles"].items():
            expected["roles"][name] |= role
    assert rules_in(text) == expected
    assert comments_in(text) == comments_in(before)
    assert text.count("\r\n") in (0, text.count("\n"))


@pytest.mark.parametrize(
    ("jump", "is_listed"), [("[[[0, -1], [1, -2]]]", True), ("{height: 2, width: 0}", False)]
)
def test_listed_arcs_are_not_offered_as_a_height_and_a_width(jump, is_listed):
    assert rules_in(FLOW.replace("{height: 3, width: 4}", jump))["listsArcs"] == is_listed
