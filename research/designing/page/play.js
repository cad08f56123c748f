// Lets the designer play the level on the board.

import { setup } from "./api.js";
import { redraw, showScene } from "./board.js";
import { ARROWS, button, byId } from "./dom.js";
import { drawDisc, drawTile } from "./drawing.js";
import { Game } from "./games.js";
import { reporting } from "./notice.js";
import { BLANK, sketch } from "./sketch.js";
import { verdict } from "./verdict.js";

const ARROW_SIGNS = { ArrowLeft: "←", ArrowUp: "↑", ArrowDown: "↓", ArrowRight: "→" };

function drawRing(context, [x, y], radius) {
  context.beginPath();
  context.arc(x + 0.5, y + 0.5, radius, 0, 2 * Math.PI);
  Object.assign(context, { strokeStyle: "#17a06a", lineWidth: 0.1 });
  context.stroke();
}

function drawGame(context, game) {
  for (const [x, y] of game.pieces) drawTile(context, game.pieceTile, x, y, 1);
  const [x, y] = game.player;
  if (game.finish) {
    drawRing(context, game.finish, 0.3);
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

function play() {
  const map = sketch.level.map.map((row) => row.map((tile) => (tile === BLANK ? setup.floor : tile)));
  const { solution } = verdict;
  const game = new Game(map, solution);
  if (!game.player) throw new Error("This game names no two landmarks and no solution, so there is nowhere to walk.");
  let moves = 0;
  const report = () => {
    const known = solution.length ? ` The solver takes ${solution.length - 1}.` : "";
    byId("progress").textContent = game.isWon ? `Solved in ${moves} moves.${known}` : `${game.task}. Moves: ${moves}`;
  };
  const onArrow = (dx, dy) => {
    if (game.isWon || !game.step(dx, dy)) return;
    moves += 1;
    report();
    redraw();
  };
  const arrows = Object.entries(ARROW_SIGNS).map(([key, sign]) => button(sign, () => {
    onArrow(...ARROWS[key]);
    byId("board").focus();
  }));
  const decorate = (context) => drawGame(context, game);
  showScene({ level: { map }, decorate, onArrow }, ...arrows, button("Restart", play));
  report();
}

export function startPlay() {
  byId("play").hidden = Game === undefined;
  byId("play").onclick = reporting(play);
}
