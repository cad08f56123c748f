"""Functions give the same numbers in Python and, translated, in real Godot."""

import base64
import json
from dataclasses import dataclass

import numpy as np
import pytest

from research.compute.random_generators import below, restart
from research.exporting.gdscript.trial import answers_from_godot
from research.exporting.translator.arrays import View
from research.exporting.translator.functions import Native, Translator
from research.exporting.translator.script import script_of
from research.exporting.translator.values import Kind, Term, TranslationError

SQUARES = np.arange(40) ** 2
SCRIPT = """extends SceneTree
signal _resumed
var _is_sliced := false
var _is_paused := false
var _deadline := 0
var answers := []

func _note(numbers: PackedFloat64Array) -> void:
	answers.append(Marshalls.raw_to_base64(numbers.to_byte_array()))

func _initialize() -> void:
	quit()
	for question: Array in %s:
		for is_sliced: bool in [false, true]:
			_is_sliced = is_sliced
			_run(PackedInt64Array(question[0]), question[1], question[2], question[3], question[4])
			while _is_paused:
				_is_paused = false
				_resumed.emit()
	FileAccess.open("res://answers.json", FileAccess.WRITE).store_string(JSON.stringify(answers))

"""


def arithmetic(cells, a, b):
    shifted = (a * 2**40 >> 7) & 0xFFFF
    return (
        a // b,
        a % b,
        a // 4,
        a % 8,
        a // -3,
        a / b,
        int(a / 3),
        -a,
        ~a,
        shifted,
        abs(a) ** 3,
        a * 0.1 / 3e-9,
    )


def constants(cells, a, b):
    return a + 0.1 + 0.2, b * (1 / 3), b * 2.0**-53, b * 1e-9, b * 1.2345678901234567e-25, min(a, b, 0.5)


def swaps(cells, a, b):
    pair = (a, b)
    for _ in range(3):
        a, b = b, a + b
        pair = pair[1], pair[0] - pair[1]
    row = cells[0].copy()
    row[0], row[1] = row[1], row[0]
    before = row[0]
    row[0] += 5
    return a, b, *pair, before, row[0], row[1]


def first_above(cells, least):
    for y, x in np.argwhere(cells > least):
        if (y + x) % 2:
            continue
        return y, x
    return None


def none_and_jumps(cells, a, b):
    found = first_above(cells, a)
    count = 0
    for step in (1, b, 3):
        if step > 4:
            break
        count += step
    while count < 40 and (cell := first_above(cells, count)):
        count += cells[cell]
    return found is None, -1 if found is None else cells[found], count


def streams(cells, a, b):
    generators = np.zeros(1, np.uint64)
    restart(generators, 0, np.uint64(b), a)
    # The second draw is made only if the first is even.
    both = below(generators, 0, 100) % 2 == 0 and below(generators, 0, 100) > 30
    return both, below(generators, 0, 2**40), below(generators, 0, b) - below(generators, 0, 1000)


def views(cells, a, b):
    level = cells.copy()
    level[1:, : b + 1] += level[0, 0]
    level[:, -1][level[:, 0] > 10] = 3
    turned = level.T.copy()
    turned[level.T % 2 == 1] = SQUARES[cells.T][level.T % 2 == 1]
    weights = np.where(turned > a, turned / b, 0.5) * np.arange(len(turned))[:, None]
    sums = np.bincount(cells.ravel(), np.cumsum(weights))
    flags = np.isin(cells, (1, 2, 3)) | ~(cells < 15)
    counts = (flags.sum(), flags.any(), flags.all(), cells[flags].max(initial=0), cells.min(), cells.argmax())
    return *counts, turned.sum(), turned[-1, 1], sums.max(), len(sums), level[2 : b + 2, 1:].size


@dataclass(frozen=True)
class Scale:
    cells: np.ndarray
    factor: int

    def of(self, y):
        return self.factor * self.cells[y].sum()


def objects(cells, a, b):
    scale = Scale(cells, a) if a > 0 else Scale(cells * 2, b)
    by_name = {name: scale.of(y) for y, name in enumerate("ab")} | {"c": 7}
    stack = [(a, 1)]
    total = 0
    while stack:
        number, depth = stack.pop()
        total += number * depth
        if depth < 3:
            stack.append((number + 1, depth + 1))
            stack.append((number * 2, depth + 1))
    return by_name["a"], by_name["b"], by_name["c"], total


FUNCTIONS = (arithmetic, constants, swaps, none_and_jumps, streams, views, objects)


def each_function(note, cells, a, b):
    for function in FUNCTIONS:
        note(as_floats(function(cells, a, b)))


def as_floats(numbers):
    floats = np.zeros(len(numbers))
    floats[:] = numbers
    return floats


def translated(function, *first):
    translator = Translator({}, {})
    height, width, a, b = (Term(name, Kind.INT) for name in ("height", "width", "a", "b"))
    translator.call(function, *first, View(Term("cells", Kind.INTS), Kind.INT, (height, width)), a, b)
    return script_of(
        translator, "func _run(cells: PackedInt64Array, height: int, width: int, a: int, b: int) -> void"
    )


def test_random_arguments_give_the_same_bits_at_once_and_pausing_in_every_loop(godot):
    generator = np.random.default_rng(0)
    wanted = []
    questions = []
    for _ in range(40):
        cells = generator.integers(1, 20, generator.integers(2, 6, 2))
        a, b = generator.integers((-20, 1), (20, 7)).tolist()
        questions.append([cells.ravel().tolist(), *cells.shape, a, b])
        each_function(wanted.append, cells, a, b)
        wanted += wanted[-len(FUNCTIONS) :]
    script = SCRIPT % json.dumps(questions) + translated(each_function, Native("_note"))
    answers = answers_from_godot(godot, {"check.gd": script})
    assert [np.frombuffer(base64.b64decode(text)).tolist() for text in answers] == [
        numbers.tolist() for numbers in wanted
    ]


def reads_after_its_loop(cells, a, b):
    for place in range(a):
        cells[0, 0] += place
    return place


def changes_a_constant(cells, a, b):
    SQUARES[a] = b


def mixes_types(cells, a, b):
    return cells if a else b


def steps_through(cells, a, b):
    return cells[::2]


def tries(cells, a, b):
    try:
        return a
    finally:
        cells[0, 0] = b


@pytest.mark.parametrize(
    "function", [reads_after_its_loop, changes_a_constant, mixes_types, steps_through, tries]
)
def test_what_cannot_be_translated_is_refused_with_its_place(function):
    with pytest.raises(TranslationError) as error:
        translated(function)
    assert error.value.__notes__[0].startswith(f"in {function.__name__}: ")
