// The game page. It draws the view that the server sends, and decides nothing itself.

import { call } from "./api.js";
import { $, sessionValue } from "./dom.js";
import * as screens from "./screens.js";
import { trialScreen } from "./trial.js";

// In milliseconds. The server takes 20 s of silence to mean that the player has gone.
const POLL_WAITING = 700;
const POLL_PLAYING = 5000;
const FEEDBACK = 1500;
const ID_PARAMETERS = ["prolific_pid", "workerid", "participant"];

const parameters = new Map(
  [...new URLSearchParams(location.search)].map(([name, id]) => [name.toLowerCase(), id.trim()]),
);
const participant = ID_PARAMETERS.map((name) => parameters.get(name)).find(Boolean) ?? null;
const key = sessionValue(`signalry ${location.pathname} ${participant}`);
const about = await call("about");

let view = null;
let screen = null;
let acting = false;
let actions = 0; // counted so that a poll's reply is ignored if an action came after it
let polling = false;
let polledAt = 0;

function display(next) {
  screen = next;
  $("main").replaceChildren(next.node);
  $("#announcer").textContent = next.announcement;
  next.focus?.focus({ preventScroll: true });
}

function show(next) {
  if (!next || next.stamp === view?.stamp) return;
  view = next;
  const { stage, trial, played } = view;
  $("header").hidden = stage === "new" || stage === "over";
  $("#count").textContent = `${played} of ${about.trials}`;
  $("#score").textContent =
    about.many_picks && played > view.errors ? `${screens.percentRight(view)} right` : `Score ${view.score}`;
  Object.assign($("#progress"), { max: about.trials, value: played });
  if (stage === "new") display(screens.instructions(about, () => act("next", {})));
  if (stage === "ready") act("next", {});
  if (stage === "lobby") display(screens.lobby(view));
  if (stage === "waiting") display(screens.notice("One moment…", "Your partner is getting ready."));
  if (stage === "over") display(screens.end(view, about, !participant && (() => startOver())));
  if (stage === "trial") display(trialScreen(trial, about, act));
  $("#notebook").hidden = !(about.tutoring && $("#notebook li"));
  // After a time-out the player must ask for more, so an unwatched page plays no further.
  const answered = ["success", "failure"].includes(trial?.outcome);
  // An answer that is shown stays until the player has studied it.
  const corrected = trial?.repetition && trial.outcome === "failure";
  if (answered && trial.kind !== "practice" && !about.tutoring && !about.many_picks && !corrected) {
    setTimeout(() => view === next && act("next", { after: trial.id }), FEEDBACK);
  }
}

function startOver(reason) {
  key.set(null);
  view = null;
  $("header").hidden = $("#notebook").hidden = true;
  display(screens.consent(about, join, reason));
}

async function join(role) {
  if (acting) return;
  acting = true;
  try {
    key.set((await call("join", { body: { consent: true, participant, role } })).key);
  } catch (error) {
    startOver(error.message);
  }
  acting = false;
  poll();
}

async function act(path, body) {
  if (acting) return;
  acting = true;
  actions += 1;
  document.body.ariaBusy = "true";
  let next = null;
  try {
    next = await call(path, { key: key.get(), body });
    polledAt = performance.now();
  } catch (error) {
    $("main .fault")?.replaceChildren(error.message);
    polledAt = -Infinity; // most errors mean that this view is out of date
    if (path === "next") view = null;
  }
  acting = false;
  document.body.ariaBusy = "false";
  show(next);
}

async function poll() {
  if (polling || acting || !key.get()) return;
  polling = true;
  const before = actions;
  try {
    const next = await call(`view?unless=${view?.stamp ?? ""}`, { key: key.get() });
    if (before === actions) show(next);
  } catch (error) {
    startOver(error.message);
  }
  polling = false;
  polledAt = performance.now();
}

setInterval(() => {
  if (acting || view?.stage === "over") return;
  const timeIsUp = screen?.tick?.();
  const waits = view?.trial ? !view.trial.your_move && !view.trial.outcome : view?.stage !== "new";
  if (performance.now() - polledAt > (waits || timeIsUp ? POLL_WAITING : POLL_PLAYING)) poll();
}, 100);

addEventListener("keydown", (event) => {
  const isOurs = !(event.ctrlKey || event.metaKey || event.altKey || event.target.id === "leave");
  // A key that is held down must not run on into the next screen.
  if (event.key === "Enter" && event.repeat) event.preventDefault();
  else if (isOurs && screen?.press?.(event.key)) event.preventDefault();
});

$("#leave").onclick = () => {
  if (confirm("Leave the game? You cannot come back, and you get no completion code.")) {
    act("leave", {});
  }
};

document.title = about.title;
if (about.require_participant && !participant) {
  display(screens.notice(about.title, "To play, accept the task and open the link that it gives you."));
} else if (key.get()) {
  poll();
} else {
  startOver();
}
