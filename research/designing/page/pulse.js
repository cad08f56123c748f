// Asks the server what has changed without this tab's doing: other tabs' work, a training, a restart.

import { ask, oneAtATime, server, setup } from "./api.js";
import { draftKey, saveDraft } from "./draft.js";
import { trouble } from "./notice.js";
import { refreshShelves } from "./shelves.js";

const PULSE_MS = 1000;

let wasCutOff = false;

export const pulse = oneAtATime(async () => {
  try {
    const status = await ask("GET", `status/${draftKey}`);
    if (status.version !== setup.version || wasCutOff) {
      Object.assign(setup, await ask("GET", "setup"));
      server.dispatchEvent(new Event("setup"));
    }
    server.dispatchEvent(new CustomEvent("status", { detail: status }));
    await Promise.all([saveDraft(), refreshShelves(status.shelves)]);
    wasCutOff = false;
    trouble("asking", null);
  } catch (error) {
    wasCutOff = true;
    trouble("asking", error);
  }
});

export async function startPulse() {
  setInterval(() => (document.hidden ? saveDraft() : pulse()), PULSE_MS);
  await pulse();
}
