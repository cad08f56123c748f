// This tab's draft. The server has a file for it, and the tab holds a copy, which a reload finds at once.

import { ask, identity, oneAtATime } from "./api.js";
import { editor } from "./editor.js";
import { trouble } from "./notice.js";

const STALE = 409;
// A stroke's statistics come first.
const SAVE_DELAY_MS = 60;

export let draftKey = crypto.randomUUID();
let revision = 0;
let isSaved = true;
// Counts the editor's changes, so that a save knows whether it was the last.
let changes = 0;
// A copy that is found in this state belongs to a tab which is still there, and has been duplicated.
let isOpen = true;

function remember() {
  sessionStorage.setItem(identity, JSON.stringify({ draftKey, revision, isSaved, isOpen, draft: editor.draft }));
}

/** Goes on under a new key. The draft that was saved so far stays as it is. */
function branch() {
  draftKey = crypto.randomUUID();
  revision = 0;
}

export const saveDraft = oneAtATime(async () => {
  while (!isSaved) {
    const sent = { draftKey, changes };
    try {
      const answer = await ask("PUT", `drafts/${draftKey}`, { revision, ...editor.draft });
      if (sent.draftKey === draftKey) revision = answer.revision;
      isSaved = sent.changes === changes;
      remember();
    } catch (error) {
      if (error.status !== STALE) return trouble("saving", error);
      branch();
    }
  }
  return trouble("saving", null);
});

/** Stores the board as a draft that this tab will not write over. */
export async function leaveDraft() {
  isSaved = false;
  await saveDraft();
  branch();
}

/** A reloaded tab goes on with its own draft, and a new one with a copy of the latest. */
export async function startDraft() {
  const held = JSON.parse(sessionStorage.getItem(identity));
  if (held) ({ draftKey, revision, isSaved } = held);
  if (held?.isOpen) branch();
  editor.draft = held?.draft ?? (await ask("GET", "drafts/latest")).draft ?? editor.draft;
  remember();

  editor.addEventListener("change", () => {
    changes += 1;
    isSaved = false;
  });
  const save = () => {
    remember();
    saveDraft();
  };
  editor.addEventListener("settle", () => setTimeout(save, SAVE_DELAY_MS));
  for (const name of ["pagehide", "pageshow"]) {
    addEventListener(name, () => {
      isOpen = name === "pageshow";
      remember();
    });
  }
  addEventListener("beforeunload", (event) => {
    if (isSaved) return;
    saveDraft();
    event.preventDefault();
  });
}
