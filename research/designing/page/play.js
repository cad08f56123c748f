// Lets the designer play the level on the board.

import { setup } from "./api.js";
import { redraw, showScene } from "./board.js";
import { ARROWS, DIAGONALS, button, byId } from "./dom.js";
import { drawDisc, drawTile } from "./drawing.js";
import { beginGame } from "./games.js";
import { reporting } from "./notice.js";
import { BLANK, sketch } from "./sketch.js";
import { verdict } from "./verdict.js";

const SIGNS = {
  ArrowLeft: "←", ArrowUp: "↑", ArrowDown: "↓", ArrowRight: "→", KeyQ: "↖ Q", KeyE: "↗ E", KeyZ: "↙ Z", KeyC: "↘ C",
};

function drawRing(context, [x, y], radius) {
  context.beginPath();
  context.arc(x + 0.5, y + 0.5, radius, 0, 2 * Math.PI);
  Object.assign(context, { strokeStyle: "#17a06a", lineWidth: 0.1 });
  context.stroke();
}

function drawGame(context, game) {
  for (const [x, y] of game.pieces) drawTile(context, game.pieceTile, x, y, 1);
  const [x, y] = game.player;
  // The cells of a fall or a slide.
  for (const [left, top] of game.trail?.slice(0, -1) ?? []) drawDisc(context, left + 0.5, top + 0.5, 0.1, "#1f7ae080");
  if (game.finish) drawRing(context, game.finish, 0.3);
  if (game.finish || game.playerTile === null) {
    drawDisc(context, x + 0.5, y + 0.5, 0.33, "#1f7ae0");
  } else {
    drawTile(context, game.playerTile, x, y, 1);
  }
  // A tile hides the target that it stands on.
  const covered = new Set([game.player, ...game.pieces].map(String));
  for (const goal of game.goals ?? []) {
    if (covered.has(String(goal))) drawRing(context, goal, 0.44);
  }
}

function progressOf(game, solution) {
  if (game.isWon) return `Solved in ${game.moves} moves.${solution.length ? ` The solver takes ${solution.length - 1}.` : ""}`;
  if (game.isDead) return `Lost after ${game.moves} moves.`;
  return `${game.isJumping ? "In the air: go on, or drop with ↓" : game.task}. Moves: ${game.moves}`;
}

async function play() {
  const map = sketch.level.map.map((row) => row.map((tile) => (tile === BLANK ? setup.floor : tile)));
  const { solution } = verdict;
  const game = await beginGame(map, solution);
  if (!game.player) throw new Error("This game names no two landmarks and no solution, so there is nowhere to walk.");
  // Keys count in the order in which they were pressed, also while the server has yet to answer.
  let lastTurn = Promise.resolve();
  let isOver = false;
  const turn = reporting(async (dx, dy) => {
    if (isOver || game.isWon || game.isDead) return;
    await game.step(dx, dy);
    if (isOver) return;
    scene.level.map = game.map;
    byId("progress").textContent = progressOf(game, solution);
    redraw();
  });
  const scene = {
    level: { map: game.map },
    decorate: (context) => drawGame(context, game),
    onArrow(dx, dy) { lastTurn = lastTurn.then(() => turn(dx, dy)); },
    onEnd() { isOver = true; },
  };
  const offered = Object.entries(SIGNS).filter(([key]) => key in ARROWS || game.directions?.length > 4);
  const arrows = offered.map(([key, sign]) => button(sign, () => {
    scene.onArrow(...(ARROWS[key] ?? DIAGONALS[key]));
    byId("board").focus();
  }));
  showScene(scene, ...arrows, button("Restart", reporting(play)));
  byId("progress").textContent = progressOf(game, solution);
}

export function startPlay() {
  byId("play").hidden = beginGame === undefined;
  byId("play").onclick = reporting(play);
}
