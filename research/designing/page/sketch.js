// The level that is being designed, with its history.

import { setup } from "./api.js";

// As in messages.py.
export const BLANK = -1;
export const [UNPINNED, PINNED, OUTSIDE] = [0, 1, 2];
const UNDO_STEPS = 500;

export const grid = (width, height, valueAt) =>
  Array.from({ length: height }, (_, y) => Array.from({ length: width }, (_, x) => valueAt(x, y)));

export const sizeOf = (map) => [map[0].length, map.length];

export const cellsWith = (map, tile) =>
  map.flatMap((row, y) => row.flatMap((own, x) => (own === tile ? [[x, y]] : [])));

export const unpinned = (map) => grid(...sizeOf(map), () => UNPINNED);

export function blankLevel(width, height) {
  const map = grid(width, height, () => BLANK);
  return { name: "", map, pinned: unpinned(map) };
}

/** It sends "change" for each touch of a cell, and "settle" once a stroke or a step is whole. */
class Sketch extends EventTarget {
  level = blankLevel(setup.width, setup.height);
  targets = {};
  #settled = structuredClone(this.level);
  #past = [];
  #future = [];

  get canUndo() { return this.#past.length > 0; }
  get canRedo() { return this.#future.length > 0; }

  /** As the server takes it. */
  toJSON() {
    const { name, map, pinned } = this.level;
    return { name, map, pinned, targets: this.targets };
  }

  /** A part of a stroke, which `settle` ends. */
  touch(edit) {
    edit(this.level);
    this.dispatchEvent(new Event("change"));
  }

  settle() {
    if (JSON.stringify(this.level) === JSON.stringify(this.#settled)) return;
    this.#past = [...this.#past.slice(1 - UNDO_STEPS), this.#settled];
    this.#future = [];
    this.#become(this.level);
  }

  /** Replaces some of the level's parts, as one step. */
  change(parts) {
    this.touch((level) => Object.assign(level, structuredClone(parts)));
    this.settle();
  }

  /** With nothing to undo. */
  begin({ name, map, pinned }) {
    this.#become({ name, map, pinned });
  }

  aim(targets) {
    this.targets = targets;
    this.#announce();
  }

  undo() { this.#travel(this.#past, this.#future); }
  redo() { this.#travel(this.#future, this.#past); }

  #travel(from, to) {
    this.settle();
    if (!from.length) return;
    to.push(this.#settled);
    this.#become(from.pop());
  }

  #become(level) {
    this.level = level;
    this.#settled = structuredClone(level);
    this.#announce();
  }

  #announce() {
    this.dispatchEvent(new Event("change"));
    this.dispatchEvent(new Event("settle"));
  }
}

export const sketch = new Sketch();
