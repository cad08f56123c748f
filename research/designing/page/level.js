// A level holds all of its cells. An outline and a smaller `size` only hide some.
// A sketch, as in messages.py, is what shows of a level, with the `whole` beside it.

import { setup } from "./api.js";

// As in messages.py. `pinned` holds these as flags.
export const BLANK = -1;
export const [UNPINNED, PINNED, OUTSIDE] = [0, 1, 2];

export function grid(width, height, valueAt) {
  const rows = [];
  for (let y = 0; y < height; y++) {
    rows.push([]);
    for (let x = 0; x < width; x++) rows[y].push(valueAt(x, y));
  }
  return rows;
}

export const sizeOf = (map) => [map[0].length, map.length];

export const cellsWith = (map, tile) =>
  map.flatMap((row, y) => row.flatMap((held, x) => (held === tile ? [[x, y]] : [])));

export const isOutside = (level, x, y) => (level.pinned[y][x] & OUTSIDE) !== 0;

export const hasOutline = (level) => level.pinned.some((row) => row.some((flags) => flags & OUTSIDE));

export function blankLevel(width, height) {
  return {
    name: "",
    map: grid(width, height, () => BLANK),
    pinned: grid(width, height, () => UNPINNED),
    size: [width, height],
    targets: { ...setup.firstTargets },
    document: null,
  };
}

export const copyOf = (level) => ({
  ...level,
  map: level.map.map((row) => [...row]),
  pinned: level.pinned.map((row) => [...row]),
  targets: { ...level.targets },
});

/** The sketch without its hidden cells, which is all that judging and drawing need. */
export function shownOf(level) {
  const { name, map, pinned, size, targets, document } = level;
  return {
    name,
    map: grid(...size, (x, y) => (isOutside(level, x, y) ? setup.wall : map[y][x])),
    pinned: grid(...size, (x, y) => Math.min(pinned[y][x], OUTSIDE)),
    targets: { ...targets },
    document,
  };
}

export function sketchOf(level) {
  const { map, pinned, size } = level;
  const hidesCells = String(size) !== String(sizeOf(map)) || hasOutline(level);
  return { ...shownOf(level), whole: hidesCells ? { map, pinned } : null };
}

export function levelOf(sketch) {
  const { name, targets, document } = sketch;
  const { map, pinned } = sketch.whole ?? sketch;
  return copyOf({ name, map, pinned, size: sizeOf(sketch.map), targets, document });
}

/** Equal for sketches with the same cells, hidden ones included, and the same name. */
export const fingerprintOf = ({ name, map, pinned, whole, document }) =>
  JSON.stringify([name, map, pinned, whole?.map, whole?.pinned, document]);

export const isBlank = (sketch) =>
  (sketch.whole ?? sketch).map.every((row) => row.every((tile) => tile === BLANK)) && !hasOutline(sketch);

export function resized(level, width, height) {
  const [fullWidth, fullHeight] = sizeOf(level.map);
  const grown = (cells, filler) =>
    grid(Math.max(width, fullWidth), Math.max(height, fullHeight), (x, y) => cells[y]?.[x] ?? filler);
  return { size: [width, height], map: grown(level.map, BLANK), pinned: grown(level.pinned, UNPINNED) };
}

/** The level with a suggestion's tiles in its free cells. Pins, outline and size stay, even if they are newer. */
export function merged(level, suggested) {
  const isShown = (x, y) => x < level.size[0] && y < level.size[1];
  const isPinned = ([x, y]) => isShown(x, y) && level.pinned[y][x] === PINNED;
  const placed = setup.uniqueTiles.filter((tile) => cellsWith(level.map, tile).some(isPinned));
  const tileAt = (x, y) => {
    const tile = suggested[y]?.[x];
    if (tile === undefined || !isShown(x, y) || level.pinned[y][x] !== UNPINNED) return level.map[y][x];
    return placed.includes(tile) ? setup.floor : tile;
  };
  return { ...level, map: grid(...sizeOf(level.map), tileAt) };
}
