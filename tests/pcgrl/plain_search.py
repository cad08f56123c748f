"""A plain search of a game file's levels, written from the manual. It shares no code with the kernels.

A state holds everything, the items taken too, so this is slow for levels with many items.
"""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

LEFT, RIGHT, UP, DOWN = (-1, 0), (1, 0), (0, -1), (0, 1)


class State(NamedTuple):
    at: tuple
    # The steps that are left of a jump, and the direction of a slide.
    jump: tuple = ()
    slide: tuple | None = None
    # These hold cells: of the items and keys taken, of the locks that used up a key, and of the crates.
    taken: frozenset = frozenset()
    opened: frozenset = frozenset()
    crates: frozenset = frozenset()


@dataclass
class Result:
    playable: bool
    # The fewest moves, and the fewest jumps among the routes that are so short.
    shortest: int | None = None
    jumps: int | None = None
    dead_ends: int | None = None
    unreachable: int | None = None
    idle_locks: int | None = None


def plus(cell, step):
    return cell[0] + step[0], cell[1] + step[1]


def jumps_of(jump):
    """Each jump as its steps, to the right and to the left."""
    if not jump:
        return []
    if isinstance(jump, dict) and "arcs" not in jump:
        ways = [[UP] * rise + [RIGHT] * jump["width"] for rise in range(1, jump["height"] + 1)]
    else:
        arcs = jump["arcs"] if isinstance(jump, dict) else jump
        ways = [[(b[0] - a[0], b[1] - a[1]) for a, b in pairwise([(0, 0), *arc])] for arc in arcs]
    return [tuple((facing * dx, dy) for dx, dy in way) for way in ways for facing in (1, -1)]


class Level:
    def __init__(self, game, rows):
        """`game` is a game file as YAML gives it, and `rows` are strings of its signs."""
        self.game = game
        self.tiles = game["tiles"]
        self.side = game["view"] == "side"
        self.width, self.height = len(rows[0]), len(rows)
        by_sign = {tile["sign"]: name for name, tile in self.tiles.items()}
        self.names = {(x, y): by_sign[sign] for y, row in enumerate(rows) for x, sign in enumerate(row)}
        self.roles = {cell: self.tiles[name].get("role") for cell, name in self.names.items()}
        self.jumps = jumps_of(game.get("jump"))
        self.items, self.targets = self.cells("item"), self.cells("target")
        self.has_exit = "exit" in game or any(tile.get("role") == "exit" for tile in self.tiles.values())
        self.exits = self.edge(game["exit"]) if "exit" in game else self.cells("exit")

    def cells(self, role):
        return frozenset(cell for cell in self.roles if self.roles[cell] == role)

    def edge(self, name):
        axis, end = {
            "left": (0, 0),
            "right": (0, self.width - 1),
            "top": (1, 0),
            "bottom": (1, self.height - 1),
        }[name]
        return frozenset(cell for cell in self.roles if cell[axis] == end)

    def role(self, cell):
        if cell in self.roles:
            return self.roles[cell]
        is_pit = self.game.get("pits") and cell[1] == self.height and 0 <= cell[0] < self.width
        return "hazard" if is_pit else "wall"

    def is_solid(self, cell):
        return self.role(cell) == "wall" or (self.side and self.role(cell) == "ice")

    def key_for(self, lock):
        """The name of a lock's key, the names of all locks that it opens, and whether it is used up."""
        for name, tile in self.tiles.items():
            opens = tile.get("opens", [])
            opens = [opens] if isinstance(opens, str) else opens
            if self.names[lock] in opens:
                return name, opens, tile.get("consumed", False)
        raise ValueError("a lock without a key")

    def blocks(self, state, cell):
        if self.is_solid(cell) or cell in state.crates:
            return True
        if self.role(cell) != "lock" or cell in state.opened:
            return False
        key, locks, _ = self.key_for(cell)
        held = sum(self.names[place] == key for place in state.taken)
        return held <= sum(self.names[place] in locks for place in state.opened)

    def stands(self, state):
        below = plus(state.at, DOWN)
        return self.blocks(state, below) or self.role(below) in ("platform", "ladder")

    def is_held(self, state):
        return not self.side or self.role(state.at) in ("ladder", "rope") or self.stands(state)

    def choices(self, state):
        """Each step that the player may try, what is then left of a jump, and whether a jump begins."""
        if state.slide:
            return [(state.slide, (), False)]
        if not self.side:
            return [(step, (), False) for step in (LEFT, RIGHT, UP, DOWN)]
        options = [(DOWN, (), False)]
        if state.jump:
            options.append((state.jump[0], state.jump[1:], False))
        elif self.is_held(state):
            options += [(LEFT, (), False), (RIGHT, (), False)]
            if self.role(state.at) == "ladder":
                options.append((UP, (), False))
            elif self.stands(state):
                options += [(jump[0], jump[1:], True) for jump in self.jumps]
        return options

    def pushed(self, state, crate, step):
        """The crates after a push, or None if it cannot be made."""

        def is_free(cell):
            return not (self.is_solid(cell) or cell in state.crates or self.role(cell) in ("lock", "hazard"))

        place = plus(crate, step)
        if not is_free(place):
            return None
        if self.side:
            if step not in (LEFT, RIGHT) or state.jump or plus(crate, UP) in state.crates:
                return None
            while is_free(below := plus(place, DOWN)) and self.role(below) not in ("platform", "ladder"):
                place = below
            if self.game.get("pits") and place[1] == self.height - 1:
                return state.crates - {crate}
        return state.crates - {crate} | {place}

    def entered(self, state, cell):
        state = state._replace(at=cell)
        if self.role(cell) in ("item", "key"):
            return state._replace(taken=state.taken | {cell})
        if self.role(cell) == "lock" and self.key_for(cell)[2]:
            return state._replace(opened=state.opened | {cell})
        return state

    def after(self, state, step, rest):
        """The state after a step, or None if it is blocked or deadly."""
        to = plus(state.at, step)
        if self.role(to) == "hazard" or (step[1] > 0 and self.role(to) == "platform"):
            return None
        corners = plus(state.at, (step[0], 0)), plus(state.at, (0, step[1]))
        if all(step) and all(self.blocks(state, corner) for corner in corners):
            return None
        if to in state.crates:
            crates = self.pushed(state, to, step)
            if crates is None:
                return None
            state = state._replace(crates=crates)
        elif self.blocks(state, to):
            return None
        state = self.entered(state, to)
        if self.side:
            on_ice = step in (LEFT, RIGHT) and self.role(plus(to, DOWN)) == "ice"
        else:
            on_ice = self.role(to) == "ice"
        slides = on_ice and not self.blocks(state, plus(to, step))
        return state._replace(jump=() if self.is_held(state) else rest, slide=step if slides else None)

    def successors(self, state):
        moves = ((self.after(state, step, rest), jumps) for step, rest, jumps in self.choices(state))
        return [(after, jumps) for after, jumps in moves if after is not None]

    def starts(self):
        empty = State((0, 0), crates=self.cells("crate"))
        if "start" not in self.game:
            cells = self.cells("start")
            return [self.entered(empty, cell) for cell in cells] if len(cells) == 1 else []
        cells = [cell for cell in self.edge(self.game["start"]) if not self.blocks(empty, cell)]
        states = [self.entered(empty, cell) for cell in cells if self.role(cell) != "hazard"]
        return [state for state in states if self.game["start"] == "top" or self.is_held(state)]

    def is_won(self, state):
        if not (self.items <= state.taken and self.targets <= state.crates):
            return False
        if self.has_exit:
            return state.at in self.exits
        return bool(self.targets) or not self.items or state.at in self.items

    def is_floor(self, cell):
        if self.is_solid(cell) or self.role(cell) in ("hazard", "crate", "platform"):
            return False
        below = plus(cell, DOWN)
        on_ground = self.is_solid(below) or self.role(below) in ("platform", "ladder")
        return not self.side or self.role(cell) in ("ladder", "rope") or on_ground

    def can_win(self, barred=None):
        """Whether some route finishes without entering the cell `barred`. The richest states go first."""
        seen = set(self.starts())
        waiting = {0: deque(seen)}
        while any(waiting.values()):
            state = waiting[max(count for count in waiting if waiting[count])].popleft()
            if self.is_won(state):
                return True
            for after, _ in self.successors(state):
                if after.at != barred and after not in seen:
                    seen.add(after)
                    waiting.setdefault(len(after.taken), deque()).append(after)
        return False

    def follows(self, route):
        """Whether a player can take these cells in turn, and has then won."""
        states = {state for state in self.starts() if state.at == route[0]}
        for cell in route[1:]:
            states = {after for state in states for after, _ in self.successors(state) if after.at == cell}
        return any(map(self.is_won, states))


def play(game, rows):
    """Searches every state of a level. For a level with many items, use `Level(game, rows).can_win()`."""
    level = Level(game, rows)
    cost = dict.fromkeys(level.starts(), (0, 0))
    parents = {state: [] for state in cost}
    queue = deque(cost)
    while queue:
        state = queue.popleft()
        for after, jumps in level.successors(state):
            arrival = cost[state][0] + 1, cost[state][1] + jumps
            if after not in cost:
                queue.append(after)
            cost[after] = min(cost.get(after, arrival), arrival)
            parents.setdefault(after, []).append(state)
    reached = {state.at for state in cost}
    unreachable = sum(level.is_floor(cell) and cell not in reached for cell in level.roles)
    hopeful = {state for state in cost if level.is_won(state)}
    if not hopeful:
        return Result(False, unreachable=unreachable)

    shortest, jumps = min(cost[state] for state in hopeful)
    queue = deque(hopeful)
    while queue:
        earlier = set(parents[queue.popleft()]) - hopeful
        hopeful |= earlier
        queue.extend(earlier)
    places = {state.at for state in cost if not state.jump and not state.slide and level.is_held(state)}
    return Result(
        playable=True,
        shortest=shortest,
        jumps=jumps,
        dead_ends=len(places - {state.at for state in hopeful}),
        unreachable=unreachable,
        idle_locks=sum(level.can_win(barred=lock) for lock in level.cells("lock")),
    )
