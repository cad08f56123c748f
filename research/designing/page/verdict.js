// What the page says of the level on the screen: the verdict and the statistics, and then its difficulty.

import { ask, oneAtATime, server, setup } from "./api.js";
import { mark } from "./board.js";
import { byId, element, say } from "./dom.js";
import { shownOf } from "./level.js";
import { screen } from "./screen.js";
import { showSliders } from "./sliders.js";

const NOT_JUDGED = { stats: [], solution: [], blamed: [] };
const NO_DIFFICULTY = { value: null, heat: [], wins: {}, basis: "" };
// The difficulty waits for a pause in the drawing, so that it never delays a stroke's statistics.
const PAUSE_MS = 200;
// Figures that have not caught up with the level after so long fade.
const STALE_MS = 400;
// The counts wait so long for a solver, which mostly is done by then.
const PATIENCE_MS = 15;

// The server's answers for the level as it was last judged.
export let verdict = NOT_JUDGED;
let difficulty = NO_DIFFICULTY;
// Counts the levels that have been on the screen, so that an answer knows whether it is still current.
// The two that follow are the turns of the latest verdict and difficulty.
let turn = 0;
let judged = 0;
let rated = 0;
let pause;
let fading = null;

/** The words and the class for whether a level can be finished. */
export function outcomeOf({ playable }) {
  if (playable === undefined) return ["Not judged", ""];
  if (playable === null) return ["Unknown", "fair"];
  return playable ? ["Playable", "good"] : ["Not playable yet", "bad"];
}

export const figureOf = ({ value, isBound }) => (value === null ? "–" : `${isBound ? "≤ " : ""}${value}`);

function statRows(stat) {
  const meaning = setup.meanings[stat.name] ?? "";
  const className = stat.met === null ? "" : stat.met ? "good" : "bad";
  const cells = [element("td", {}, stat.name), element("td", { className }, figureOf(stat)), element("td", {}, stat.goal)];
  const explanation = element("tr", { className: "meaning" }, element("td", { colSpan: 3 }, meaning));
  return [element("tr", { title: meaning }, ...cells), ...(meaning ? [explanation] : [])];
}

function showDifficulty() {
  const { value, heat, wins, basis } = difficulty;
  const won = Object.entries(wins).map(([skill, share]) => `${skill} ${Math.round(100 * share)}%`).join(", ");
  byId("difficulty").value = value === null ? "–" : value.toFixed(2);
  byId("gauge").value = value ?? 0;
  byId("hardness").title = byId("basis").textContent = `${basis}${won && ` Attempts won: ${won}.`}`;
  mark({ heat: byId("show-heat").checked ? heat : [] });
}

const rate = oneAtATime(async () => {
  const asked = turn;
  const answer = await ask("POST", "difficulty", shownOf(screen.level)).catch(() => NO_DIFFICULTY);
  if (asked !== turn) return;
  difficulty = answer;
  showDifficulty();
  byId("hardness").classList.remove("stale");
  rated = turn;
});

function show(answer, [words, className]) {
  verdict = answer;
  byId("stats").replaceChildren(...verdict.stats.flatMap(statRows));
  Object.assign(byId("playable"), { textContent: words, className: `badge ${className}` });
  say("reason", verdict.reason);
  if (verdict.sliders) showSliders(verdict.sliders);
  mark({ solution: verdict.solution, blamed: verdict.blamed });
}

/** What can be said of a level while a solver is still at work on it, or on the one before. */
const count = oneAtATime(async () => {
  const answer = await ask("POST", "count", shownOf(screen.level)).catch(() => null);
  if (answer && judged !== turn) show(answer, ["Searching…", ""]);
});

const judge = oneAtATime(async () => {
  const asked = turn;
  const answer = await ask("POST", "judge", shownOf(screen.level))
    .catch((error) => ({ ...NOT_JUDGED, reason: error.status === 400 ? error.message : "" }));
  if (asked === turn || !setup.searchesLong) show(answer, outcomeOf(answer));
  if (asked !== turn) return;
  judged = turn;
  byId("facts").ariaBusy = false;
  byId("facts").classList.remove("stale");
  if (setup.canBePlayed) pause = setTimeout(rate, PAUSE_MS);
});

function fadeStaleFigures() {
  fading = null;
  byId("facts").classList.toggle("stale", judged !== turn && !setup.searchesLong);
  byId("hardness").classList.toggle("stale", rated !== turn);
}

function follow() {
  turn += 1;
  clearTimeout(pause);
  difficulty = NO_DIFFICULTY;
  byId("facts").ariaBusy = true;
  judge();
  fading ??= setTimeout(fadeStaleFigures, STALE_MS);
  if (setup.searchesLong) setTimeout(() => judged === turn || count(), PATIENCE_MS);
}

export function startVerdict() {
  byId("hardness").hidden = !setup.canBePlayed;
  byId("show-heat").onchange = showDifficulty;
  byId("explain").onchange = () => byId("facts").classList.toggle("explained", byId("explain").checked);
  screen.addEventListener("level", follow);
  server.addEventListener("setup", follow);
}
