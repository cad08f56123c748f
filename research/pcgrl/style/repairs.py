"""The repairs by which a draft comes to meet its goals. The judge's marks say where each is tried."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from research.core.rows import Array
from research.pcgrl.game import judge
from research.pcgrl.game.judge import BLAMED, DEAD_END, FINISHES, IDLE, ON_ROUTE, REACHED, RESTED, UNREACHABLE
from research.pcgrl.game.moves import Role
from research.pcgrl.representations import REPAIRS
from research.pcgrl.rules import FREE
from research.pcgrl.style.drafts import (
    LAST_RESORT,
    LEAST_NOVELTY,
    PUZZLE_ROLES,
    REPAIR_PATCHES,
    Cell,
    Drafter,
    Style,
)
from research.pcgrl.style.things import distances_from

# The loss of a level that cannot be finished, and that of each unit by which a statistic misses its aim.
UNPLAYABLE_LOSS = 6.0
STATISTIC_LOSSES = dict(zip(judge.STATISTICS, (1.5, 0.2, 0.7, 0.3, 0.3, 2.0), strict=True))
THING_LOSS, PUZZLE_LOSS, TERRAIN_LOSS = 1.0, 3.0, 0.6
# These count even within the goals: a pattern that no example has, and a cell of floor that nobody gets to.
UNSEEN_LOSS, WASTE_LOSS = 0.25, 0.03
# For each step between the exit and the nearest place that the player gets to.
EXIT_GAP_LOSS = 0.1
LINK_CANDIDATES, LOCK_CANDIDATES = 4, 4
SMALLEST_BOX, LARGEST_BOX = 4, 9
LARGEST_POCKET = 20
# So much of a level lies before a lock.
NEAR_SHARE = 0.2
# Now and then any needed lock will do, since some maps allow no better.
LENIENCE = 0.05
# Things are moved into reach once the terrain is sound, or else after so many repairs in vain.
PATIENCE = 12


@dataclass(frozen=True)
class Judged:
    level: Array
    stats: Array
    playable: bool
    # The judge's bits for each cell.
    marks: Array

    def marked(self, bits: int) -> Array:
        return self.marks & bits != 0

    def meets(self, goals: Array) -> bool:
        """Whether it is playable, and each statistic lies between the low and the high of its row."""
        return self.playable and bool(((goals[:, 0] <= self.stats) & (self.stats <= goals[:, 1])).all())


@dataclass(frozen=True)
class Repairer(Drafter):
    """Proposes repairs of the level `now`. Each method that REPAIRS names returns an edited copy, or None."""

    judge: Callable[[Array], Judged]
    now: Judged

    def propose(self, repair: int) -> Judged | None:
        level = None
        for number, name in enumerate(REPAIRS):
            if number == repair:
                level = getattr(self, name)()
        if level is None or np.array_equal(level, self.now.level):
            return None
        before, after = (self.style.novelty(self.style.terrain_of(each)) for each in (self.now.level, level))
        drifts_into_a_copy = after < LEAST_NOVELTY / 2 <= before
        return None if drifts_into_a_copy else self.judge(level)

    def misses(self, judged: Judged) -> Array:
        """By how much each statistic is above its aim or, if negative, below it."""
        return judged.stats - np.clip(judged.stats, self.aims[:, 0], self.aims[:, 1])

    def loss(self, judged: Judged) -> float:
        style = self.style
        # Ties decide what is kept, so the terms are added in their order, which BLAS would not keep to.
        loss = np.cumsum(_loss_weights(style, len(self.aims)) * np.abs(self.misses(judged)))[-1]
        loss += UNSEEN_LOSS * style.painter.count_unseen(style.terrain_of(judged.level))
        loss += WASTE_LOSS * np.count_nonzero(judged.marked(UNREACHABLE))
        if judged.playable:
            return float(loss)
        exits = judged.marked(BLAMED) & ~np.isin(style.roles[judged.level], (Role.ITEM, Role.TARGET))
        if exits.any():
            loss += EXIT_GAP_LOSS * distances_from(judged.marked(RESTED))[exits].min()
        # Without a route there is nothing else to count against a level.
        return float(loss) + UNPLAYABLE_LOSS + (0 if judged.marked(REACHED).any() else judged.level.size)

    def miss(self, statistic: str) -> float:
        return self.misses(self.now)[len(self.style.roles) + judge.STATISTICS.index(statistic)]

    def worth_trying(self, stalled: int) -> list[bool]:
        """Which of the REPAIRS have something to work on, after so many have been `stalled`."""
        now = self.now
        style = self.style
        counts = self.misses(now)[: len(style.roles)]
        is_lock = np.isin(style.roles, (Role.KEY, Role.LOCK))
        is_cut_off = not now.playable or self.miss("unreachable") > 0
        has_dead_ends = self.miss("dead-ends") > 0
        is_stuck = stalled >= PATIENCE
        route_is_wrong = now.playable and bool(self.miss("path-length") or self.miss("jumps"))
        has_gap = is_cut_off and now.marked(UNREACHABLE | BLAMED).any()
        worth = {
            "move_start": Role.START in style.roles and (is_cut_off or has_dead_ends or route_is_wrong),
            "move_exit": Role.EXIT in style.roles and (route_is_wrong or has_dead_ends or is_stuck),
            "move_thing": route_is_wrong or has_dead_ends or is_stuck,
            "gather": not now.playable and (is_stuck or self.miss("unreachable") <= 0),
            "add_thing": (counts[style.is_thing & ~is_lock] < 0).any(),
            "remove_thing": (counts[style.is_thing] > 0).any() or (is_stuck and not now.playable),
            "lock": now.playable and ((counts[is_lock] < 0).any() or self.miss("idle-locks") > 0),
            "link": has_gap,
            "escape": has_dead_ends or (not now.playable and now.marked(DEAD_END).any()),
            "add_ledge": bool(style.game.arcs) and (has_gap or has_dead_ends),
            "erase": self.miss("unreachable") > 0,
            "redraw_fault": is_cut_off or has_dead_ends,
            "redraw_route": True,
        }
        return [bool(worth[name]) for name in REPAIRS]

    def move_start(self) -> Array | None:
        """Moves the start. Things that it then cannot reach follow it, or this would seldom gain."""
        level = self.now.level.copy()
        tile = self._lift(level, Role.START)
        if tile is None:
            return None
        elsewhere = 1 + 20 * self.now.marked(UNREACHABLE) * self.chance(0.5)
        weights = self.start_weights(level) if self.chance(0.7) else np.ones(level.shape)
        self.place(level, tile, weights * elsewhere)
        return self._gathered(self.judge(level))

    def move_exit(self) -> Array | None:
        level = self.now.level.copy()
        was_exit = self.style.roles[level] == Role.EXIT
        tile = self._lift(level, Role.EXIT)
        if tile is None:
            return None
        steps = self._steps_from_start(self.now)
        miss = self.miss("path-length")
        aim = steps[was_exit].max(initial=0) - miss if miss and self.now.playable else steps.max()
        self.place(level, tile, self.now.marked(REACHED) / (1 + np.square(steps - aim)))
        return level

    def move_thing(self) -> Array | None:
        """Moves a thing that the route depends on: away from the route if that is too short."""
        level = self.now.level.copy()
        matters = np.isin(self.style.roles[level], (Role.ITEM, Role.KEY, Role.CRATE, Role.TARGET))
        cell = self.draw_cell(matters & (self.pins == FREE))
        if cell is None:
            return None
        self.take(level, cell)
        detours = 1.0 + np.square(distances_from(self.now.marked(ON_ROUTE)))
        miss = self.miss("path-length")
        weights = detours if miss < 0 else 1 / detours if miss > 0 else np.ones(level.shape)
        self.place(level, self.now.level[cell], self.now.marked(FINISHES) * weights)
        return level

    def gather(self) -> Array:
        return self._gathered(self.now)

    def add_thing(self) -> Array | None:
        """Adds a thing that is lacking. A crate and a target come together."""
        level = self.now.level.copy()
        roles = self.style.roles
        lacks = self.style.is_thing & (self.misses(self.now)[: len(roles)] < 0)
        thing = self.draw_index(lacks & ~np.isin(roles, (Role.KEY, Role.LOCK)))
        if thing is None:
            return None
        companion = None
        if roles[thing] in (Role.CRATE, Role.TARGET):
            thing = self.draw_index(lacks & (roles == Role.CRATE))
            companion = self.draw_index(lacks & (roles == Role.TARGET))
        for each in (thing, companion):
            if each is not None:
                self.place(level, each, self.now.marked(FINISHES) + LAST_RESORT)
        return level

    def remove_thing(self) -> Array | None:
        """Takes away one too many, or else one that may keep the level from being finished."""
        level = self.now.level.copy()
        roles = self.style.roles
        is_surplus = self.style.is_thing & (self.misses(self.now)[: len(roles)] > 0)
        suspects = np.isin(roles, (Role.LOCK, Role.CRATE, Role.TARGET))[level] | self.now.marked(BLAMED)
        cells = is_surplus[level] if is_surplus.any() else suspects & (roles[level] != Role.EXIT)
        cell = self.draw_cell(cells & self.style.is_thing[level] & (self.pins == FREE))
        if cell is None:
            return None
        self.take(level, cell)
        if roles[self.now.level[cell]] == Role.CRATE:
            target = self.draw_cell((roles[level] == Role.TARGET) & (self.pins == FREE))
            if target is not None:
                self.take(level, target)
        return level

    def lock(self) -> Array | None:
        """Puts a lacking or idle lock where it bars the way, and its key on the near side."""
        level = self.now.level.copy()
        roles = self.style.roles
        is_free = self.pins == FREE
        lacks = self.misses(self.now)[: len(roles)] < 0
        idle = self.draw_cell(self.now.marked(IDLE) & is_free)
        lock = self.draw_index(lacks & (roles == Role.LOCK)) if idle is None else int(level[idle])
        if lock is None:
            key = self.draw_index(lacks & (roles == Role.KEY))
            if key is not None:
                self.place(level, key, self.now.marked(FINISHES))
            return level
        if idle is not None:
            self.take(level, idle)
        key = self.style.keys[lock]
        for _ in range(LOCK_CANDIDATES):
            barred = level.copy()
            cell = self._bar_route(barred, lock)
            if cell is None:
                return None
            shut = self.judge(barred)
            if self._is_well_barred(shut):
                barred[cell] = lock
                self._hide_key(barred, key, shut, lacks[key])
                return barred
        return None

    def link(self) -> Array | None:
        return self._linked(self.now.marked(RESTED), self.now.marked(UNREACHABLE | BLAMED))

    def escape(self) -> Array | None:
        return self._linked(
            self.now.marks & (RESTED | FINISHES) == RESTED | FINISHES, self.now.marked(DEAD_END)
        )

    def add_ledge(self) -> Array | None:
        """Puts ground under a cell that jumps pass through, near a place that they fall short of."""
        now = self.now
        roles = self.style.roles
        fault = self._draw_fault()
        ledge = self.style.commonest(Role.PLATFORM) or self.style.commonest(Role.WALL)
        if fault is None or ledge is None:
            return None
        in_air = (now.marks & (REACHED | RESTED) == REACHED)[:-1] & (roles[now.level[1:]] == Role.NONE)
        cell = self.draw_cell(in_air * self._nearness(fault)[:-1])
        if cell is None:
            return None
        y, x = cell
        columns = slice(max(x - self.below(3), 0), x + 1 + self.below(3))
        level = now.level.copy()
        is_kept = np.zeros(now.level.shape, bool)
        level[y + 1, columns] = ledge
        is_kept[y : y + 2, x] = True
        return self._healed(level, is_kept)

    def erase(self) -> Array | None:
        """Fills a pocket that the player never enters, or clears away a rope or ledge out of reach."""
        level = self.now.level.copy()
        unreachable = self.now.marked(UNREACHABLE)
        cell = self.draw_cell(unreachable)
        wall = self.style.commonest(Role.WALL)
        if cell is None:
            return None
        cells = distances_from(self._only(cell), ~self.style.is_solid[level]) >= 0
        if not self.now.marked(REACHED)[cells].any():
            # A large pocket is worth a corridor.
            if wall is None or np.count_nonzero(cells) > LARGEST_POCKET:
                return None
            level[cells] = wall
        elif self.style.game.side_view:
            cells = distances_from(self._only(cell), unreachable) >= 0
            cells[1:] |= (cells & (self.style.roles[level] != Role.ROPE))[:-1]
            level[cells] = self.style.game.floor
        return self._healed(level, cells)

    def redraw_fault(self) -> Array | None:
        return self._redrawn(self._draw_fault())

    def redraw_route(self) -> Array | None:
        """Redraws a part of the route, or else one with terrain of which there is too much or too little."""
        is_miscounted = ~self.style.is_thing & (self.misses(self.now)[: len(self.style.roles)] != 0)
        return self._redrawn(
            self.draw_cell(0.1 + self.now.marked(ON_ROUTE) + 10 * is_miscounted[self.now.level])
        )

    def _lift(self, level: Array, role: Role) -> int | None:
        """Takes away the unpinned tiles of a role, and returns one to put back unless one is pinned."""
        if role not in self.style.roles:
            return None
        cells = self.style.roles[level] == role
        tile = level[cells][0] if cells.any() else self.style.game.ids(role)[0]
        self.take(level, cells & (self.pins == FREE))
        return None if (cells & (self.pins != FREE)).any() else int(tile)

    def _steps_from_start(self, judged: Judged) -> Array:
        return distances_from(self.style.roles[judged.level] == Role.START, judged.marked(REACHED))

    def _gathered(self, judged: Judged) -> Array:
        """The level with what its best route misses moved into reach."""
        level = judged.level.copy()
        missed = judged.marked(BLAMED) & self.style.is_thing[level] & (self.pins == FREE)
        self.take(level, missed)
        for thing in judged.level[missed].tolist():
            weights = judged.marked(FINISHES).astype(float)
            if self.style.roles[thing] == Role.EXIT:
                weights *= np.square(np.square(self._steps_from_start(judged)))
            self.place(level, thing, weights)
        return level

    def _bar_route(self, level: Array, lock: int) -> Cell | None:
        """Walls off a narrow place on the route, and returns the cell for the lock."""
        style = self.style
        wall = self.style.commonest(Role.WALL)
        if wall is None:
            return None
        terrain = style.terrain_of(level)
        stops = style.is_solid[level] | (style.roles[level] == Role.PLATFORM)
        # A wall never covers things, pins, ladders or ropes.
        is_bare = (level == terrain) & (self.pins == FREE) & style.habits.bears_things[level]
        widths = np.where(is_bare, 1, level.size)
        across, along = _run_lengths(widths, stops), _run_lengths(widths.T, stops.T).T
        if style.game.side_view:
            across[:] = level.size
            along[:-1][~stops[1:]] = along[-1] = level.size
        lengths = np.minimum(across, along).astype(float)
        rates = style.habits.rates(lock, terrain, style.habits.contexts(terrain))
        fits = 0.05 + rates / max(rates.max(), LAST_RESORT)
        steps = self._steps_from_start(self.now)
        lateness = self.now.marked(ON_ROUTE) * (lengths < level.size) * np.square(steps)
        room = style.habits.room_for(lock, level, terrain)
        cell = self.draw_cell(lateness * room * fits / np.square(lengths + stops))
        if cell is not None:
            line = np.zeros(level.shape, bool)
            if across[cell] < along[cell]:
                line[cell[0]] = True
            else:
                line[:, cell[1]] = True
            level[distances_from(self._only(cell), line & ~stops) >= 0] = wall
        return cell

    def _is_well_barred(self, shut: Judged) -> bool:
        """Whether a wall in a lock's place leaves room to look for the key, and guards the exit or a key."""
        roles = self.style.roles[shut.level]
        is_near = shut.marked(REACHED)
        if shut.playable:
            return False
        is_guarded = (shut.marked(BLAMED) & (roles != Role.ITEM)) | (roles == Role.KEY)
        guards_much = (is_guarded & ~is_near).any() or not self.style.game.has_exit
        leaves_room = is_near.sum() >= NEAR_SHARE * self.now.marked(REACHED).sum()
        return (guards_much and leaves_room) or self.chance(LENIENCE)

    def _hide_key(self, level: Array, key: int, shut: Judged, is_lacking: bool) -> None:
        """Sees to a key on the near side of a lock that was `shut`, off the way to it."""
        if not is_lacking:
            beyond = self.draw_cell((level == key) & ~shut.marked(REACHED) & (self.pins == FREE))
            if beyond is None:
                return
            self.take(level, beyond)
        detours = distances_from(self.now.marked(ON_ROUTE), shut.marked(REACHED))
        self.place(level, key, (shut.marked(REACHED) & self.now.marked(FINISHES)) * (1 + np.square(detours)))

    def _only(self, cell: Cell) -> Array:
        cells = np.zeros(self.pins.shape, bool)
        cells[cell] = True
        return cells

    def _nearness(self, cell: Cell) -> Array:
        return 1 / np.square(np.square(1.0 + distances_from(self._only(cell))))

    def _gap_weights(self, here: Array, there: Array) -> Array:
        """Weighs the cells `there` by their nearness to those `here`, and to what the route misses."""
        weights = there / np.square(1.0 + np.square(distances_from(here)))
        missed = self.now.marked(BLAMED)
        if missed.any() and here.any() and self.chance(0.7):
            to_go = distances_from(missed)
            weights /= 1 + np.square(np.maximum(to_go - to_go[here].min(), 0))
        return weights

    def _draw_fault(self) -> Cell | None:
        now = self.now
        if self.miss("dead-ends") > 0 and self.chance(0.6):
            return self.draw_cell(now.marked(DEAD_END))
        return self.draw_cell(self._gap_weights(now.marked(RESTED), now.marked(UNREACHABLE | BLAMED)))

    def _linked(self, here: Array, there: Array) -> Array | None:
        """Of a few passages between the two sets of cells, the one that looks most like the examples."""
        gaps = self._gap_weights(here, there)
        best = None
        fewest = np.inf
        for _ in range(LINK_CANDIDATES):
            end = self.draw_cell(gaps)
            if end is None:
                return None
            in_line = np.ones(here.shape)
            in_line[end[0]] = in_line[:, end[1]] = 20
            beginning = self.draw_cell(here * in_line * self._nearness(end))
            if beginning is None:
                return None
            level = self.now.level.copy()
            is_kept = np.zeros(here.shape, bool)
            self._dig(level, is_kept, *((beginning, end) if self.chance(0.5) else (end, beginning)))
            unseen = self.style.painter.count_unseen(self.style.terrain_of(level))
            if unseen < fewest and not np.array_equal(level, self.now.level):
                best, fewest = (level, is_kept), unseen
        return None if best is None else self._healed(*best)

    def _dig(self, level: Array, is_kept: Array, one: Cell, other: Cell) -> None:
        """Digs along `one`'s row, and then along `other`'s column. From the side, that takes a ladder."""
        style = self.style
        (y, x) = one
        (to_y, to_x) = other
        row = (y, slice(min(x, to_x), max(x, to_x) + 1))
        column = (slice(min(y, to_y), max(y, to_y) + 1), to_x)
        for line in (row, column):
            is_barred = style.is_solid[level[line]] | (style.roles[level[line]] == Role.HAZARD)
            level[line][is_barred] = style.game.floor
            is_kept[line] = True
        if not style.game.side_view:
            return
        ladder, rope, wall = (style.commonest(role) for role in (Role.LADDER, Role.ROPE, Role.WALL))
        if ladder is not None:
            level[column][1:] = ladder
        if y + 1 < len(level):
            under = (y + 1, row[1])
            is_gap = np.isin(style.roles[style.terrain_of(level)[under]], (Role.NONE, Role.HAZARD))
            is_gap &= ~is_kept[under] & (style.roles[level[row]] != Role.LADDER)
            if rope is not None and self.chance(0.5):
                level[row][is_gap] = rope
            elif wall is not None:
                level[under][is_gap] = wall
            is_kept[under] = True

    def _healed(self, level: Array, is_kept: Array) -> Array:
        """Anneals around what a repair has changed, so that it blends in."""
        changed = level != self.now.level
        if not changed.any():
            return level
        return self._repainted(level, (distances_from(changed) <= 2) & ~is_kept, anew=False)

    def _redrawn(self, cell: Cell | None) -> Array | None:
        if cell is None:
            return None
        is_free = np.zeros(self.pins.shape, bool)
        is_free[self._side_around(cell[0]), self._side_around(cell[1])] = True
        return self._repainted(self.now.level.copy(), is_free, anew=True)

    def _side_around(self, middle: int) -> slice:
        length = SMALLEST_BOX + self.below(LARGEST_BOX - SMALLEST_BOX + 1)
        first = max(middle - 1 - self.below(length - 2), 0)
        return slice(first, first + length)

    def _repainted(self, level: Array, is_free: Array, *, anew: bool) -> Array:
        """Paints the free cells. Things stay where they still suit, and else move to somewhere near."""
        style = self.style
        before = self.now.level
        level = np.where(self.pins == FREE, level, before)
        locks = style.roles[before] == Role.LOCK
        is_free = is_free & (self.pins == FREE) & ~np.isin(distances_from(locks), (0, 1))
        if style.game.side_view:
            is_free[1:] &= ~(style.is_thing[before] & (self.pins != FREE))[:-1]
        terrain = self.paint(level, is_free, anew=anew, patches_per_cell=REPAIR_PATCHES)[0]
        old_terrain = style.terrain_of(before)
        contexts, old_contexts = style.habits.contexts(terrain), style.habits.contexts(old_terrain)
        level = terrain.copy()
        is_displaced = np.zeros(level.shape, bool)
        for thing in style.things:
            cells = before == thing
            suits = style.habits.rates(thing, terrain, contexts) > 0
            is_as_before = (terrain == old_terrain) & (contexts[0] == old_contexts[0])
            stays = suits | is_as_before | (self.pins != FREE)
            level[cells & stays] = thing
            is_displaced |= cells & ~stays
        for thing in style.things:
            for y, x in np.argwhere(is_displaced & (before == thing)).tolist():
                self.place(level, thing, self._nearness((y, x)))
        return level


def _loss_weights(style: Style, n_statistics: int) -> Array:
    """What each unit costs by which a statistic misses its aim."""
    n_tiles = len(style.roles)
    weights = np.full(n_statistics, THING_LOSS)
    weights[:n_tiles][~style.is_thing] = TERRAIN_LOSS
    weights[:n_tiles][np.isin(style.roles, PUZZLE_ROLES)] = PUZZLE_LOSS
    weights[n_tiles : n_tiles + len(STATISTIC_LOSSES)] = list(STATISTIC_LOSSES.values())
    return weights


def _run_lengths(widths: Array, stops: Array) -> Array:
    """For each cell, the sum of the `widths` along its row, between the nearest `stops` on both sides."""
    begins = stops.copy()
    begins[:, 0] = True
    runs = np.cumsum(begins.ravel())
    return np.bincount(runs, (widths * ~stops).ravel())[runs].reshape(stops.shape)
