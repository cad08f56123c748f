// The kept levels, and the draft of what stands on the board. Both live in the server's folder.

import { ask, oneAtATime } from "./api.js";
import { card, showCards } from "./cards.js";
import { button, byId, element } from "./dom.js";
import { close, reporting, tell, warn } from "./notice.js";
import { sketch } from "./sketch.js";
import { setTargets } from "./verdict.js";

const titleOf = (level) => level.name || "Untitled";
const pathOf = (key) => `levels/${encodeURIComponent(key)}`;
const RETRY_MS = 2000;
// By key.
let kept = new Map();
let isDraftSaved = true;

function keptCard([key, level]) {
  const edit = () => {
    sketch.change({ name: level.name, map: level.map, pinned: level.pinned });
    setTargets(level.targets);
    scrollTo({ top: 0, behavior: "smooth" });
  };
  const name = element("strong", { title: titleOf(level) }, titleOf(level));
  return card(level, `Edit ${titleOf(level)}`, edit, name, button("Remove", reporting(() => remove(key, level))));
}

async function refresh() {
  const { folder, levels, warnings } = await ask("GET", "levels");
  kept = new Map(levels.map(({ key, sketch }) => [key, sketch]));
  byId("folder").textContent = folder;
  byId("export-all").disabled = kept.size === 0;
  showCards(byId("collection"), [...kept].reverse().map(keptCard));
  return warnings;
}

async function remove(key, level) {
  await ask("DELETE", pathOf(key));
  await refresh();
  const restore = async () => {
    await ask("POST", `${pathOf(key)}/restore`);
    close();
    await refresh();
  };
  tell(`Removed ${titleOf(level)}.`, button("Bring it back", reporting(restore)));
}

/** It never writes over a level. An earlier one of the same name can be removed with one more click. */
export async function keep() {
  sketch.settle();
  const level = structuredClone(sketch.toJSON());
  const earlier = [...kept].findLast(([, other]) => level.name && other.name === level.name);
  await ask("POST", "levels", level);
  await refresh();
  const offers = earlier ? [button("Remove the earlier one", reporting(() => remove(...earlier)))] : [];
  tell(`Kept ${titleOf(level)}.`, ...offers);
}

async function saveDraft() {
  const saved = JSON.stringify(sketch);
  await ask("PUT", "draft", sketch);
  isDraftSaved = saved === JSON.stringify(sketch);
}

function saveFromNowOn() {
  const save = oneAtATime(saveDraft);
  sketch.addEventListener("settle", reporting(save));
  // The first failure has been reported, and a name that is being typed has not settled.
  setInterval(() => isDraftSaved || save().catch(() => {}), RETRY_MS);
}

export async function startCollection() {
  const draft = (await ask("GET", "draft")).sketch;
  sketch.begin(draft ?? sketch.level);
  if (draft) setTargets(draft.targets);
  sketch.addEventListener("change", () => {
    isDraftSaved = false;
  });
  // Two tabs would write over each other's board, so one saves at a time.
  const waiting = setTimeout(() => warn(["The page is open in another tab. Until that is closed, this board " +
    "is saved only by Keep."]), RETRY_MS);
  navigator.locks.request("draft", () => new Promise(() => {
    clearTimeout(waiting);
    saveFromNowOn();
  }));
  addEventListener("beforeunload", (event) => {
    if (!isDraftSaved) event.preventDefault();
  });
  byId("keep").onclick = reporting(keep);
  warn(await refresh());
}
