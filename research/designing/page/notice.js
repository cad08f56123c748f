// The two bars below the page. They cover nothing, and say nothing once its cause is gone.

import { button, byId, say } from "./dom.js";

const NEWS_MS = 8000;
// The statuses of a request to a server that is gone, or that has been started again.
const CUT_OFF = [0, 403];
// By what the page was doing in the background, the error that keeps it from that.
const troubles = new Map();
let timer;

function show(text, isError, buttons) {
  clearTimeout(timer);
  byId("notice-text").textContent = text;
  byId("notice-buttons").replaceChildren(...buttons, button("Close", close));
  byId("notice").classList.toggle("error", isError);
  byId("notice").hidden = false;
}

export function close() {
  byId("notice").hidden = true;
}

export function tell(text, ...buttons) {
  show(text, false, buttons);
  timer = setTimeout(close, NEWS_MS);
}

/** It stays until the designer does something else. */
export function warn(warnings, ...buttons) {
  if (warnings.length) show(warnings.join("\n"), true, buttons);
}

export function closeWarning() {
  if (byId("notice").classList.contains("error")) close();
}

/** Shows what keeps the page from a task, or with null that nothing does any more. */
export function trouble(task, error) {
  troubles.set(task, error?.message);
  say("trouble", [...troubles.values()].find(Boolean) ?? "");
}

/** An event handler that shows why it failed. */
export function reporting(action) {
  return async (...values) => {
    closeWarning();
    try {
      await action(...values);
    } catch (error) {
      // The pulse takes this one back when the server is there again.
      if (CUT_OFF.includes(error.status)) trouble("asking", error);
      else warn([error.message]);
    }
  };
}
