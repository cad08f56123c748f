// Lets the designer play the level on the screen. The server knows the rules, and says how the game stands.

import { ask, queue, setup } from "./api.js";
import { ARROWS, DIAGONALS, button, byId, counted, isSame } from "./dom.js";
import { drawDisc, drawTile } from "./drawing.js";
import { shownOf } from "./level.js";
import { reporting } from "./notice.js";
import { screen } from "./screen.js";
import { verdict } from "./verdict.js";

const SIGNS = {
  ArrowLeft: "←", ArrowUp: "↑", ArrowDown: "↓", ArrowRight: "→", KeyQ: "↖ Q", KeyE: "↗ E", KeyZ: "↙ Z", KeyC: "↘ C",
};
const directionOf = (key) => ARROWS[key] ?? DIAGONALS[key];

function drawRing(context, [x, y], radius) {
  context.beginPath();
  context.arc(x + 0.5, y + 0.5, radius, 0, 2 * Math.PI);
  Object.assign(context, { strokeStyle: "#17a06a", lineWidth: 0.1 });
  context.stroke();
}

function drawGame(context, tiles, side, game) {
  for (const cell of game.crates) drawTile(context, tiles, side, game.crateTile, ...cell);
  // The cells of a fall or a slide.
  for (const [x, y] of game.trail.slice(0, -1)) drawDisc(context, x + 0.5, y + 0.5, 0.1, "#1f7ae080");
  if (game.finish) drawRing(context, game.finish, 0.3);
  const [x, y] = game.player;
  if (game.playerTile === null) drawDisc(context, x + 0.5, y + 0.5, 0.33, "#1f7ae0");
  else drawTile(context, tiles, side, game.playerTile, x, y);
  // A tile hides the target that it stands on.
  const covered = new Set([game.player, ...game.crates].map(String));
  for (const target of game.targets.filter((cell) => covered.has(String(cell)))) drawRing(context, target, 0.44);
}

function progressOf(game) {
  const moves = counted(game.moves, "move");
  const { solution } = verdict;
  if (game.isWon) return `Solved in ${moves}.${solution.length ? ` The solver takes ${solution.length - 1}.` : ""}`;
  if (game.isDead) return `Lost after ${moves}.`;
  return `${game.isJumping ? "In the air: go on, or drop with ↓" : game.finish ? "Reach the ring" : game.task}. Moves: ${game.moves}`;
}

async function play() {
  const level = screen.finishedLevel();
  const sketch = shownOf(level);
  let game = await ask("POST", "play", { sketch, pressed: [] });
  if (!isSame(sketch, shownOf(screen.level))) return;

  const show = () => {
    Object.assign(scene, { map: game.map, focus: game.player });
    byId("progress").textContent = progressOf(game);
    screen.redraw();
  };
  // Keys count in the order in which they were pressed, also while the server has yet to answer.
  const inTurn = queue();
  const goOn = (pressedAfter) => inTurn(reporting(async () => {
    game = await ask("POST", "play", { sketch, pressed: pressedAfter(game.pressed) });
    if (screen.scene === scene) show();
  }));
  const moveOf = (direction) => game.directions.findIndex((each) => isSame(each, direction));
  const scene = {
    level,
    decorate: (context, tiles, side) => drawGame(context, tiles, side, game),
    onArrow(...direction) {
      if (moveOf(direction) >= 0) goOn((pressed) => [...pressed, moveOf(direction)]);
    },
    onUndo: () => goOn((pressed) => pressed.slice(0, -1)),
  };
  const control = (text, action) => button(text, () => {
    action();
    byId("board").focus({ preventScroll: true });
  });
  const keys = Object.keys(SIGNS).filter((key) => moveOf(directionOf(key)) >= 0);
  const arrows = keys.map((key) => control(SIGNS[key], () => scene.onArrow(...directionOf(key))));
  screen.show(scene, ...arrows, control("Restart", () => goOn(() => [])));
  show();
}

export function startPlay() {
  byId("play").hidden = !setup.canBePlayed;
  byId("play").onclick = reporting(play);
}
