// The researcher's page.

import { call } from "./api.js";
import { $, element, sessionValue } from "./dom.js";

const REFRESH = 3000; // milliseconds
const MAX_PLAYERS = 200;
const OUTCOMES = {
  success: "Successes",
  failure: "Failures",
  timeout: "Time-outs",
  left: "Left",
  error: "Model errors",
};
const ROLES = { listener: "comprehension", speaker: "generation" };

const token = sessionValue(`signalry ${location.pathname}`);
const drawn = {};
let overview = null;

const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
const typed = (text) => element("bdi", {}, Array.isArray(text) ? text.join(" ") : (text ?? ""));
const button = (label, onclick) => element("button.quiet", { onclick }, label);

/** Redrawn only when its data changes, so that a choice or a selection in it is kept. */
function table(id, data, headings, cells) {
  if (drawn[id] === (drawn[id] = JSON.stringify(data))) return;
  const rows = data.map(cells);
  const cell = (tag) => (content, column) => {
    const numeric = typeof rows[0][column] === "number";
    return element(numeric ? `${tag}.number` : tag, {}, content);
  };
  if (!rows.length) return $(id).replaceChildren(element("p.faint", {}, "None yet."));
  const head = element("thead", {}, element("tr", {}, headings.map(cell("th"))));
  const body = element("tbody", {}, rows.map((row) => element("tr", {}, row.map(cell("td")))));
  $(id).replaceChildren(element("table", {}, head, body));
}

function range(value, interval) {
  const [band, mark] = [element("i"), element("b", { hidden: value == null })];
  const [low, high] = interval ?? [0, 0];
  Object.assign(band.style, { left: `${100 * low}%`, width: `${100 * (high - low)}%` });
  mark.style.left = `${100 * value}%`;
  return element("div.range", {}, band, mark);
}

function drawAccuracy() {
  const byPicture = overview.accuracy.some((row) => row.value_by_picture != null);
  const figure = (value, interval) =>
    percent(value) + (interval ? ` (${interval.map((end) => Math.round(100 * end)).join("–")})` : "");
  const figures = ["Accuracy", "", ...(byPicture ? ["By picture"] : [])];
  const headings = ["Round", "System", "Role", ...figures, "Trials", "Players", ...Object.values(OUTCOMES)];
  table("#accuracy", overview.accuracy, headings, (row) => [
    row.round,
    row.system ?? "two people",
    ROLES[row.role] ?? "",
    figure(row.value, row.interval),
    range(row.value, row.interval),
    ...(byPicture ? [figure(row.value_by_picture, row.interval_by_picture)] : []),
    row.trials,
    row.players,
    ...Object.keys(OUTCOMES).map((outcome) => row.outcomes[outcome] ?? 0),
  ]);
}

function drawModels({ rounds, study, training }) {
  const deployed = Object.entries(rounds.at(-1).systems).map(([system, one]) => ({
    system,
    ...one,
    others: (study.versions[system] ?? []).filter((version) => version !== one.version).reverse(),
  }));
  table("#models", deployed, ["System", "Plays with", "Learned from", ""], (row) => {
    const options = row.others.map((version) => element("option", {}, version));
    const choice = element("select", { ariaLabel: `Another model for ${row.system}` }, options);
    const deploy = () =>
      confirm(`Open a new round in which ${row.system} plays with ${choice.value}?`) &&
      act("deploy", { system: row.system, version: choice.value });
    const held = row.check?.fault && ` (${row.check.candidate} was held back: ${row.check.fault})`;
    const version = [row.version, held && element("span.fault", {}, held)];
    return [row.system, version, row.learned_from, options.length ? [choice, button("Deploy", deploy)] : ""];
  });

  const checks = rounds.toReversed().flatMap(({ number, systems }) =>
    Object.entries(systems).flatMap(([system, { check }]) => (check ? [{ number, system, ...check }] : [])),
  );
  const headings = ["For round", "System", "New model", "New", "Old", "Held-out trials", "Verdict"];
  table("#checks", checks, headings, (row) => [
    row.number,
    row.system,
    row.candidate,
    percent(row.accuracy),
    percent(row.previous_accuracy),
    row.trials,
    row.fault ? `held back: ${row.fault}` : "deployed",
  ]);

  const seeded = overview.accuracy.find((row) => row.round === 0)?.outcomes.success ?? 0;
  const seeding = `Pairs have ${seeded} of the ${study.successes_needed} successes that the first model needs.`;
  $("#advance").disabled = training.state === "running";
  $("#training").className = training.state === "failed" ? "fault" : "";
  $("#training").textContent = {
    idle: deployed.length ? "" : seeding,
    running: `Training while play goes on… ${training.note}`,
    done: "Training is done.",
    failed: `Nothing was deployed: ${training.note}. ${deployed.length ? "" : seeding}`,
  }[training.state];
}

function drawPlayers() {
  const wanted = $("#search").value.trim().toLowerCase();
  const found = overview.players
    .filter((one) => `${one.id} ${one.participant ?? ""} ${one.code}`.toLowerCase().includes(wanted))
    .filter((one) => one.checks_failed || !$("#failed").checked)
    .sort((a, b) => Boolean(b.checks_failed) - Boolean(a.checks_failed));
  const headings = ["Participant", "Pseudonym", "Joined", "Trials", "Score", "Errors", "Attention", "Status", "Code", ""];
  table("#players", found.slice(0, MAX_PLAYERS), headings, (one) => {
    const checks = one.checks_passed + one.checks_failed;
    const failed = element("span.fault", {}, `failed ${one.checks_failed} of ${checks}`);
    const toggle = () => act("exclude", { player: one.id, excluded: !one.excluded });
    return [
      typed(one.participant),
      one.id,
      new Date(1000 * one.joined).toLocaleString([], { dateStyle: "short", timeStyle: "short" }),
      one.played,
      Math.round(10 * one.score) / 10,
      one.errors,
      one.checks_failed ? failed : checks ? "passed" : "–",
      one.excluded ? "excluded" : (one.ending ?? "unfinished"),
      one.code,
      button(one.excluded ? "Include" : "Exclude", toggle),
    ];
  });
  $("#more").textContent =
    found.length > MAX_PLAYERS ? `${MAX_PLAYERS} of ${found.length}; search to find the others.` : "";
}

function draw() {
  const { name, rounds, serving, present, players, play_with: partners } = overview;
  const round = rounds.at(-1).number;
  const loading = serving === round ? "" : ` Play is in round ${serving} until the new models load.`;
  const meeting = partners.length ? ` They play with ${partners.join(", ")}.` : "";
  $("main h1").textContent = `${name}: round ${round}`;
  $("#summary").textContent = `Players: ${present} now, ${players.length} in all.${meeting}${loading}`;
  $("#loop").hidden = !overview.study;
  if (overview.study) drawModels(overview);
  drawAccuracy();
  drawPlayers();
  const repeated = overview.recent.some((one) => one.repetition);
  const headings = ["Round", "Purpose", "System", "Speaker", "Listener", ...(repeated ? ["Repetition"] : []), "Target", "Message", "Outcome"];
  table("#recent", overview.recent, headings, (one) => [
    one.round,
    one.purpose,
    one.system ?? "",
    one.speaker,
    one.listener,
    ...(repeated ? [String(one.repetition ?? "")] : []),
    one.concept ?? "",
    typed(one.message),
    one.outcome,
  ]);
}

async function refresh() {
  try {
    if (token.get()) overview = await call("researcher/overview", { key: token.get() });
  } catch (error) {
    token.set(null);
    $("#gate .fault").textContent = error.message;
  }
  $("#gate").hidden = Boolean(token.get());
  $("main").hidden = !token.get();
  if (token.get()) draw();
}

async function act(path, body) {
  $("#fault").textContent = "";
  await call(`researcher/${path}`, { key: token.get(), body }).catch((error) => {
    $("#fault").textContent = error.message;
  });
  await refresh();
}

function enter(text) {
  token.set(encodeURI(text.trim())); // a header cannot hold every character
  return refresh();
}

// A fragment is never sent to a server, so the token stays out of logs.
function takeTokenFromLink() {
  const text = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  if (text) enter(text);
}

$("#gate").onsubmit = (event) => {
  event.preventDefault();
  enter($("#token").value);
};
$("#advance").onclick = () => act("advance", {});
$("#search").oninput = $("#failed").onchange = drawPlayers;
addEventListener("hashchange", takeTokenFromLink);
takeTokenFromLink();
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH));
}
