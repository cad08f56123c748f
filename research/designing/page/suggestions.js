// Asks the generator for levels, and replays how it built one.

import { ask } from "./api.js";
import { redraw, showScene } from "./board.js";
import { card, showCards } from "./cards.js";
import { button, byId, element } from "./dom.js";
import { close, reporting, tell, warn } from "./notice.js";
import { sketch } from "./sketch.js";

const MODES = ["finish", "new", "vary"];
const [REPLAY_MS, SLOWEST_EDIT_MS, FRAME_MS] = [4000, 250, 30];

function watch(level, take) {
  const { start, edits, solution } = level;
  const pause = Math.min(Math.max(REPLAY_MS / edits.length, FRAME_MS), SLOWEST_EDIT_MS);
  const perFrame = Math.ceil((edits.length * pause) / REPLAY_MS - 0.01);
  let done = 0;
  const scene = {
    level: { map: structuredClone(start) },
    decorate(context) {
      if (done === 0 || done === edits.length) return;
      Object.assign(context, { strokeStyle: "#eb345e", lineWidth: 0.1 });
      context.strokeRect(...edits[done - 1].slice(0, 2), 1, 1);
    },
    onEnd: () => clearInterval(timer),
  };
  const advance = (count) => {
    for (const [x, y, tile] of edits.slice(done, done + count)) scene.level.map[y][x] = tile;
    done = Math.min(done + count, edits.length);
    if (done === edits.length) {
      scene.level.solution = solution;
      scene.onEnd();
    }
    byId("progress").textContent = `Edit ${done} of ${edits.length}`;
    redraw();
  };
  const timer = setInterval(() => advance(perFrame), pause);
  showScene(scene, button("Take this one", take));
  advance(0);
}

function suggestionCard(level, number, pinned) {
  const take = () => {
    showScene(null);
    sketch.change({ map: level.map, pinned });
  };
  const [outcome, className] = level.success ? ["Success", "good"]
    : level.playable ? ["Off target", "fair"]
    : level.playable === null ? ["Unknown", "fair"] : ["Unplayable", "bad"];
  const made = card(
    { ...level, pinned },
    `Take suggestion ${number + 1}`,
    take,
    element("strong", { className }, outcome),
    button("Watch", () => watch(level, take)),
    element("small", {}, level.caption),
  );
  made.classList.toggle("failed", !level.success);
  return made;
}

function setBusy(isBusy) {
  byId("gallery").ariaBusy = isBusy;
  for (const mode of MODES) byId(mode).disabled = isBusy;
}

async function suggest(mode) {
  const { map, pinned } = structuredClone(sketch.level);
  const [seed] = crypto.getRandomValues(new Uint32Array(1));
  close();
  setBusy(true);
  try {
    const request = { sketch, mode, seed, strength: byId("strength").valueAsNumber };
    const { levels, warnings } = await ask("POST", "suggest", request);
    showCards(byId("gallery"), levels.map((level, number) => suggestionCard(level, number, pinned)));
    if (levels.every((level) => String(level.map) === String(map))) {
      tell("The generator found nothing to change. Erase a part, or ask for variations.");
    } else {
      warn(warnings);
    }
  } finally {
    setBusy(false);
  }
}

export function startSuggestions() {
  for (const mode of MODES) byId(mode).onclick = reporting(() => suggest(mode));
}
