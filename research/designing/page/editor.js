// The level that is being designed, with its history.

import { setup } from "./api.js";
import { isSame } from "./dom.js";
import { blankLevel, copyOf, levelOf, sizeOf, sketchOf } from "./level.js";

const UNDO_STEPS = 500;
// Keeps a draft within what a tab may store. A stroke takes about a hundred.
const HISTORY_LETTERS = 2_000_000;

/** The step that turns one level into the other, as in messages.py, or null if they are the same. */
function stepBetween(from, to) {
  const parts = ["name", "size", "targets", "document"].filter((part) => !isSame(from[part], to[part]));
  const step = Object.fromEntries(parts.map((part) => [part, to[part]]));
  if (!isSame(sizeOf(from.map), sizeOf(to.map))) return { ...step, map: to.map, pinned: to.pinned };
  const cells = [];
  to.map.forEach((row, y) => row.forEach((tile, x) => {
    if (tile !== from.map[y][x] || to.pinned[y][x] !== from.pinned[y][x]) cells.push([x, y, tile, to.pinned[y][x]]);
  }));
  return cells.length || parts.length ? { ...step, cells } : null;
}

function after(level, { cells = [], ...parts }) {
  const next = copyOf({ ...level, ...parts });
  for (const [x, y, tile, flags] of cells) [next.map[y][x], next.pinned[y][x]] = [tile, flags];
  return next;
}

function latestOf(steps) {
  let letters = 0;
  const tooOld = steps.findLastIndex((step) => (letters += JSON.stringify(step).length) > HISTORY_LETTERS);
  return steps.slice(tooOld + 1).slice(-UNDO_STEPS);
}

/** It sends "change" for each touch of a cell, and "settle" once a stroke or a step is whole. */
class Editor extends EventTarget {
  level = blankLevel(setup.width, setup.height);
  // The level as it was before the stroke that is under way.
  settled = copyOf(this.level);
  #past = [];
  #future = [];

  get canUndo() { return this.#past.length > 0; }
  get canRedo() { return this.#future.length > 0; }

  /** As the server stores it. A stroke that is under way counts as a step. */
  get draft() {
    const back = stepBetween(this.level, this.settled);
    const history = back ? { past: [...this.#past, back], future: [] } : { past: this.#past, future: this.#future };
    return { level: sketchOf(this.level), ...history };
  }

  set draft({ level, past = [], future = [] }) {
    this.#past = past;
    this.#future = future;
    this.#become(levelOf(level));
  }

  /** A part of a stroke, which `settle` ends. */
  touch(edit) {
    edit(this.level);
    this.dispatchEvent(new Event("change"));
  }

  settle() {
    const back = stepBetween(this.level, this.settled);
    if (!back) return;
    this.#past = latestOf([...this.#past, back]);
    this.#future = [];
    this.#rest();
  }

  /** Drops the stroke that is under way. */
  revert() {
    this.#become(this.settled);
  }

  /** Replaces some of the level's parts, as one step. */
  change(parts) {
    this.settle();
    if (!stepBetween(this.level, { ...this.level, ...parts })) return;
    this.touch((level) => Object.assign(level, copyOf({ ...level, ...parts })));
    this.settle();
  }

  undo() {
    this.settle();
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.settle();
    this.#travel(this.#future, this.#past);
  }

  #travel(from, to) {
    if (!from.length) return;
    const next = after(this.level, from.pop());
    to.push(stepBetween(next, this.settled) ?? {});
    this.#become(next);
  }

  #become(level) {
    this.level = level;
    this.dispatchEvent(new Event("change"));
    this.#rest();
  }

  #rest() {
    this.settled = copyOf(this.level);
    this.dispatchEvent(new Event("settle"));
  }
}

export const editor = new Editor();
