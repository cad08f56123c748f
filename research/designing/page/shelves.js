// The levels in the server's folder: the kept ones, those that were opened together, and the drafts.

import { ask, server, setup } from "./api.js";
import { card, showCards } from "./cards.js";
import { button, byId, counted, element, say, singly } from "./dom.js";
import { draftKey, leaveDraft } from "./draft.js";
import { editor } from "./editor.js";
import { blankLevel, fingerprintOf, isBlank, levelOf, sketchOf } from "./level.js";
import { close, reporting, tell } from "./notice.js";
import { pulse } from "./pulse.js";
import { screen } from "./screen.js";
import { outcomeOf } from "./verdict.js";

const titleOf = (sketch) => sketch.name || "Untitled";

/** `name` is the server's, and `id` that of the element. A level's entry has its key, sketch, fingerprint and card. */
const makeShelf = (name, id, removal) => ({ name, id, removal, version: null, entries: [] });
const kept = makeShelf("level", "collection", "Remove");
const opened = makeShelf("opened", "opened", null);
const drafts = makeShelf("draft", "drafts", "Discard");

const pathOf = (shelf, key) => `shelves/${shelf.name}/${encodeURIComponent(key)}`;

/** Whether a sketch could be lost from the board without a loss of work. */
function isSafe(sketch, fingerprint = fingerprintOf(sketch)) {
  return isBlank(sketch) || [kept, opened].some(({ entries }) => entries.some((entry) => entry.fingerprint === fingerprint));
}

/** Puts another level on the board. The one that was there stays among the drafts, unless it is kept. */
export async function replaceBoard(level) {
  editor.settle();
  const before = sketchOf(editor.level);
  const staysBehind = !isSafe(before) && fingerprintOf(before) !== fingerprintOf(sketchOf(level));
  if (staysBehind) await leaveDraft();
  screen.show(null);
  editor.change(level);
  screen.reveal();
  if (staysBehind) tell("The level that was on the board is among the drafts below. Undo also brings it back.");
}

async function remove(shelf, { key, sketch, fingerprint }) {
  // One card stands for all the drafts that hold its level.
  const isTwin = (entry) => shelf === drafts && entry.fingerprint === fingerprint && entry.key !== draftKey;
  for (const entry of shelf.entries.filter((each) => each.key === key || isTwin(each))) {
    await ask("DELETE", pathOf(shelf, entry.key));
  }
  await pulse();
  const restore = async () => {
    close();
    await ask("POST", `${pathOf(shelf, key)}/restore`);
    await pulse();
  };
  tell(`Removed ${titleOf(sketch)}.`, button("Bring it back", singly(reporting(restore))));
}

function cardOf(shelf, entry) {
  const { sketch } = entry;
  const outcome = element("small");
  const judge = async () => {
    const verdict = await ask("POST", "judge", sketch).catch((error) => ({ reason: error.message }));
    const [words, className] = outcomeOf(verdict);
    Object.assign(outcome, { className, textContent: `${words}${verdict.reason ? `. ${verdict.reason}` : ""}` });
  };
  const name = element("strong", { title: titleOf(sketch) }, titleOf(sketch));
  const removal = shelf.removal ? [button(shelf.removal, singly(reporting(() => remove(shelf, entry))))] : [];
  const edit = reporting(() => replaceBoard(levelOf(sketch)));
  return card(sketch, `Edit ${titleOf(sketch)}`, edit, [name, ...removal, outcome], judge);
}

async function load(shelf) {
  const { levels, faults } = await ask("GET", `shelves/${shelf.name}`);
  const known = new Map(shelf.entries.map((entry) => [entry.key, entry]));
  shelf.entries = levels.map(([key, sketch]) => {
    const fingerprint = fingerprintOf(sketch);
    return known.get(key)?.fingerprint === fingerprint ? known.get(key) : { key, sketch, fingerprint };
  });
  say(`${shelf.id}-faults`, faults.join("\n"));
}

function show(shelf, entries) {
  showCards(byId(shelf.id), entries.map((entry) => (entry.card ??= cardOf(shelf, entry))));
  if (shelf !== kept) byId(`${shelf.id}-shelf`).hidden = entries.length === 0 && byId(`${shelf.id}-faults`).hidden;
}

/** Each level is listed once, and none that is on the board or on another shelf. */
function showDrafts() {
  const seen = new Set([fingerprintOf(sketchOf(editor.settled))]);
  const isNews = ({ key, sketch, fingerprint }) =>
    key !== draftKey && !isSafe(sketch, fingerprint) && !seen.has(fingerprint) && seen.add(fingerprint);
  show(drafts, drafts.entries.toReversed().filter(isNews));
}

/** Loads the shelves whose versions have changed. */
export async function refreshShelves(versions) {
  const changed = [kept, opened, drafts].filter((shelf) => shelf.version !== versions[shelf.name]);
  if (!changed.length) return;
  for (const shelf of changed) {
    await load(shelf);
    shelf.version = versions[shelf.name];
  }
  show(kept, kept.entries.toReversed());
  show(opened, opened.entries);
  showDrafts();
  byId("export-all").disabled = kept.entries.length === 0;
}

/** It never writes over a level. An earlier one of the same name can be removed with one more click. */
export async function keep() {
  const sketch = structuredClone(sketchOf(screen.finishedLevel()));
  const earlier = kept.entries.findLast((entry) => sketch.name && entry.sketch.name === sketch.name);
  const { added } = await ask("POST", "keep", sketch);
  await pulse();
  const offers = added && earlier ? [button("Remove the earlier one", singly(reporting(() => remove(kept, earlier))))] : [];
  tell(added ? `Kept ${titleOf(sketch)}.` : `${titleOf(sketch)} is kept already.`, ...offers);
}

async function keepOpened() {
  const { added } = await ask("POST", "opened/keep");
  await pulse();
  tell(`Kept ${counted(added, "level")}.`);
}

async function closeOpened() {
  await ask("POST", "opened/close");
  await pulse();
}

export function startShelves() {
  byId("folder").textContent = setup.folder;
  byId("keep").onclick = singly(reporting(keep));
  byId("keep-opened").onclick = singly(reporting(keepOpened));
  byId("close-opened").onclick = singly(reporting(closeOpened));
  byId("new-board").onclick = reporting(() => replaceBoard(blankLevel(setup.width, setup.height)));
  editor.addEventListener("settle", showDrafts);
  // The cards' art and verdicts follow the rules.
  server.addEventListener("setup", () => {
    for (const shelf of [kept, opened, drafts]) Object.assign(shelf, { version: null, entries: [] });
  });
}
