// The rules for playing a level by hand. A game has `step(dx, dy)`, `moves`, `isWon`, and what is drawn.

import { ask, setup } from "./api.js";
import { cellsWith, unpinned } from "./sketch.js";

const isSame = (one, other) => one[0] === other[0] && one[1] === other[1];
const isOpen = (map, [x, y]) => map[y]?.[x] !== undefined && !setup.obstacles.includes(map[y][x]);

/** Takes a tile's pieces off the map, and returns where they stood. */
function lift(map, tile) {
  const cells = cellsWith(map, tile);
  for (const [x, y] of cells) map[y][x] = setup.floor;
  return cells;
}

/** The player fetches each landmark in turn. Without landmarks, the way is that of the solution. */
class Walk {
  pieces = [];
  moves = 0;

  constructor(map, solution) {
    this.map = map;
    [this.playerTile, ...this.wanted] = setup.landmarks;
    this.player = this.wanted.length ? lift(map, this.playerTile)[0] : solution[0];
    this.finish = this.wanted.length ? null : solution.at(-1);
  }

  get isWon() { return this.finish ? isSame(this.player, this.finish) : this.wanted.length === 0; }
  get task() { return this.finish ? "Reach the ring" : `Go to the ${setup.tiles[this.wanted[0]]}`; }

  step(dx, dy) {
    const [x, y] = [this.player[0] + dx, this.player[1] + dy];
    const isWanted = this.wanted.length > 0 && this.map[y]?.[x] === this.wanted[0];
    if (!isWanted && !isOpen(this.map, [x, y])) return;
    if (isWanted) {
      this.wanted.shift();
      this.map[y][x] = setup.floor;
    }
    this.player = [x, y];
    this.moves += 1;
  }
}

class Push {
  task = "Push each crate onto a target";
  moves = 0;

  constructor(map) {
    const [player, crate, target] = ["player", "crate", "target"].map((name) => setup.tiles.indexOf(name));
    Object.assign(this, { map, playerTile: player, pieceTile: crate });
    [this.player] = lift(map, player);
    this.pieces = lift(map, crate);
    this.goals = cellsWith(map, target);
  }

  get isWon() { return this.pieces.every((crate) => this.goals.some((goal) => isSame(goal, crate))); }

  step(dx, dy) {
    const next = [this.player[0] + dx, this.player[1] + dy];
    const beyond = [next[0] + dx, next[1] + dy];
    const crateAt = (cell) => this.pieces.findIndex((crate) => isSame(crate, cell));
    if (!isOpen(this.map, next)) return;
    if (crateAt(next) >= 0) {
      if (!isOpen(this.map, beyond) || crateAt(beyond) >= 0) return;
      this.pieces[crateAt(next)] = beyond;
    }
    this.player = next;
    this.moves += 1;
  }
}

/** A game file's rules stay on the server, which says how the level stands after the keys pressed so far. */
class Served {
  #sketch;
  #pressed = [];

  static async begin(map) {
    const game = new Served();
    game.#sketch = { map, pinned: unpinned(map) };
    await game.#follow();
    return game;
  }

  async step(dx, dy) {
    const move = this.directions.findIndex((direction) => isSame(direction, [dx, dy]));
    if (move < 0) return;
    this.#pressed.push(move);
    await this.#follow();
  }

  async #follow() {
    Object.assign(this, await ask("POST", "play", { sketch: this.#sketch, moves: this.#pressed }));
  }
}

export const beginGame = {
  walk: (map, solution) => new Walk(map, solution),
  push: (map) => new Push(map),
  game: Served.begin,
}[setup.moves];
