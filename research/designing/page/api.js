// Talks to research.design.

const DEADLINE_MS = 150_000;

// The address holds the token. After a restart, the new tab hands the new one to those that are still open.
const tabs = new BroadcastChannel("token");
tabs.onmessage = (event) => history.replaceState(null, "", event.data);
tabs.postMessage(location.search);

export const addressOf = (path) => `api/${path}${location.search}`;

export async function send(method, path, body) {
  const isJson = body !== undefined && !(body instanceof FormData);
  let response;
  try {
    response = await fetch(addressOf(path), {
      method,
      body: isJson ? JSON.stringify(body) : body,
      headers: isJson ? { "Content-Type": "application/json" } : {},
      signal: AbortSignal.timeout(DEADLINE_MS),
    });
  } catch {
    throw new Error("research.design does not answer. Your level is still here: start it again with " +
      `port=${location.port}, open its new address in another tab, and go on here.`);
  }
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export const ask = async (method, path, body) => (await send(method, path, body)).json();

/** Runs `task` once at a time. Calls that come meanwhile are answered by one more run. */
export function oneAtATime(task) {
  let isRunning = false;
  let isDue = false;
  return async () => {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isDue) {
        isDue = false;
        await task();
      }
    } finally {
      isRunning = false;
    }
  };
}

export const setup = await ask("GET", "setup");
