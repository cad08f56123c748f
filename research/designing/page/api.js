// Talks to research.design.

const DEADLINE_MS = 150_000;

/** A request that failed. It has the HTTP `status`, which is 0 without an answer, and what else the server said. */
class Refusal extends Error {
  constructor(status, { error, ...remedies }) {
    super(error);
    Object.assign(this, { status }, remedies);
  }
}

export async function send(method, path, body) {
  const isJson = body !== undefined && !(body instanceof FormData);
  let response;
  try {
    response = await fetch(`api/${path}${location.search}`, {
      method,
      body: isJson ? JSON.stringify(body) : body,
      headers: isJson ? { "Content-Type": "application/json" } : {},
      signal: AbortSignal.timeout(DEADLINE_MS),
    });
  } catch {
    throw new Refusal(0, {
      error: "research.design does not answer. Your level is still here: start it again with " +
        `port=${location.port}, open its new address in another tab, and go on here.`,
    });
  }
  if (!response.ok) throw new Refusal(response.status, await response.json());
  return response;
}

export const ask = async (method, path, body) => (await send(method, path, body)).json();

/** Runs `task` once at a time. Calls that come meanwhile are answered by one more run, and wait for that. */
export function oneAtATime(task) {
  let running = null;
  let next = null;
  const run = () => {
    if (!running) {
      running = task().finally(() => {
        running = null;
      });
      return running;
    }
    next ??= running.catch(() => {}).then(() => {
      next = null;
      return run();
    });
    return next;
  };
  return run;
}

/** Makes a function that runs the tasks which it is given one after another. */
export function queue() {
  let last = Promise.resolve();
  return (task) => {
    const result = last.then(task);
    last = result.catch(() => {});
    return result;
  };
}

export const setup = await ask("GET", "setup");
// Sends "setup" when the rules or the generator have changed, and "status" with each answer to the pulse.
export const server = new EventTarget();
// Sets this game and collection apart from another that is served on the same port later.
export const identity = JSON.stringify([setup.folder, setup.tiles]);

// The address holds the token. After a restart, the new tab hands the new one to those that are still open.
const tabs = new BroadcastChannel(identity);
tabs.onmessage = (event) => history.replaceState(null, "", event.data);
tabs.postMessage(location.search);
