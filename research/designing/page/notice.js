// The one place for messages. An error stays until it is closed or replaced.

import { button, byId } from "./dom.js";

const NEWS_MS = 6000;
let timer;

function show(text, isError, buttons) {
  clearTimeout(timer);
  byId("notice-text").textContent = text;
  byId("notice-buttons").replaceChildren(...buttons, button("Close", close));
  byId("notice").className = isError ? "error" : "";
  byId("notice").hidden = false;
}

export function close() {
  byId("notice").hidden = true;
}

export function tell(text, ...buttons) {
  show(text, false, buttons);
  timer = setTimeout(close, NEWS_MS);
}

export function warn(warnings, ...buttons) {
  if (warnings.length) show(warnings.join("\n"), true, buttons);
}

/** An event handler that shows why it failed. */
export function reporting(action) {
  return async (...values) => {
    try {
      await action(...values);
    } catch (error) {
      warn([error.message]);
    }
  };
}
