// Asks the generator for levels, and replays how it built one.

import { ask } from "./api.js";
import { mark } from "./board.js";
import { card, showCards } from "./cards.js";
import { button, byId, clamp, element, isSame } from "./dom.js";
import { editor } from "./editor.js";
import { merged, shownOf } from "./level.js";
import { reporting, tell, warn } from "./notice.js";
import { screen } from "./screen.js";
import { figureOf } from "./verdict.js";

const MODES = ["finish", "new", "vary"];
const [REPLAY_MS, SLOWEST_EDIT_MS, FRAME_MS] = [4000, 250, 30];
const CAPTIONED = { "path-length": "path", "sol-length": "moves" };

function take(suggestion) {
  screen.show(null);
  editor.settle();
  editor.change(merged(editor.level, suggestion.map));
  screen.reveal();
  if (!isSame(shownOf(editor.level).map, suggestion.map)) {
    tell("Your pins, outline or size have changed since this was suggested. They are kept, so the level differs.");
  }
}

function watch(suggestion) {
  editor.settle();
  const { start, edits } = suggestion;
  const pause = clamp(REPLAY_MS / edits.length, FRAME_MS, SLOWEST_EDIT_MS);
  const perFrame = Math.ceil((edits.length * pause) / REPLAY_MS - 0.01);
  const map = structuredClone(start);
  let done = 0;
  const scene = {
    level: merged(editor.level, map),
    decorate(context) {
      if (done === 0 || done === edits.length) return;
      Object.assign(context, { strokeStyle: "#ff9d1f", lineWidth: 0.12 });
      context.strokeRect(...edits[done - 1].slice(0, 2), 1, 1);
    },
    finish: () => advance(edits.length),
    onEnd: () => clearInterval(timer),
  };
  const advance = (count) => {
    for (const [x, y, tile] of edits.slice(done, done + count)) map[y][x] = tile;
    done = Math.min(done + count, edits.length);
    if (done === edits.length) scene.onEnd();
    scene.level = merged(editor.level, map);
    byId("progress").textContent = `Edit ${done} of ${edits.length}`;
    screen.changed();
  };
  const timer = setInterval(() => advance(perFrame), pause);
  screen.show(scene, button("Take this one", () => take(suggestion)));
  advance(0);
}

/** A success has its main figures, and any other level what is wrong with it. */
function captionOf({ success, playable, reason, missed, stats }, targets) {
  if (!success) return playable ? missed.join("; ") : reason;
  const main = stats.filter(({ name }) => name in targets || name in CAPTIONED);
  return main.map((stat) => `${CAPTIONED[stat.name] ?? stat.name} ${figureOf(stat)}`).join(", ");
}

function suggestionCard(suggestion, number, { pinned, document, targets }) {
  const { success, playable } = suggestion;
  const [outcome, className] = success ? ["Success", "good"]
    : playable ? ["Off target", "fair"]
    : playable === null ? ["Unknown", "fair"] : ["Unplayable", "bad"];
  const made = card({ ...suggestion, pinned, document }, `Take suggestion ${number + 1}`, () => take(suggestion), [
    element("strong", { className }, outcome),
    button("Watch", () => watch(suggestion)),
    element("small", {}, captionOf(suggestion, targets)),
  ]);
  made.classList.toggle("failed", !success);
  return made;
}

function setBusy(isBusy) {
  byId("gallery").ariaBusy = isBusy;
  byId("working").hidden = !isBusy;
  for (const mode of MODES) byId(mode).disabled = isBusy;
}

async function suggest(mode) {
  const sketch = shownOf(screen.finishedLevel());
  const [seed] = crypto.getRandomValues(new Uint32Array(1));
  setBusy(true);
  try {
    const request = { sketch, mode, seed, strength: byId("strength").valueAsNumber };
    const { levels, warnings, obstacle, wasFinished } = await ask("POST", "suggest", request);
    showCards(byId("gallery"), levels.map((level, number) => suggestionCard(level, number, sketch)));
    if (wasFinished) tell("This level has no blank cell and meets its goals, so these are variations of it.");
    if (isSame(sketch, shownOf(screen.level))) mark({ obstacle });
    warn(warnings);
  } finally {
    setBusy(false);
  }
}

export function startSuggestions() {
  for (const mode of MODES) byId(mode).onclick = reporting(() => suggest(mode));
}
