// One trial's screen: the prompt, the timer, the board, and what can be done next.

import { Board } from "./board.js";
import { element, paragraph, timer } from "./dom.js";
import { composer, shown } from "./messages.js";
import { note } from "./notebook.js";

const UNANSWERED = {
  timeout: "Time ran out",
  left: "This trial was cut short, because a player was away",
  error: "Your partner had a technical problem. It was not your fault",
};

function feedback({ outcome, role, accuracy, pictures }) {
  if (UNANSWERED[outcome]) return UNANSWERED[outcome];
  const who = role === "speaker" ? "Your partner" : "You";
  if (accuracy != null) {
    return `${who} judged ${Math.round(accuracy * pictures.length)} of ${pictures.length} rightly`;
  }
  return outcome === "success" ? `✓ Success! ${who} found it` : "✗ Not this time";
}

/** A heading, and the line below it. */
function promptText(trial, about) {
  const said = trial.message == null ? [] : shown(trial.message);
  const sets = about.tutoring ? "the framed pictures" : "what sets the framed pictures apart";
  const framed = about.many_picks ? sets : "the framed picture";
  if (trial.outcome) return [feedback(trial), said];
  if (trial.role === "speaker") {
    return trial.your_move
      ? ["Your turn to speak", [`Describe ${framed}.`]]
      : ["Your partner is picking…", said];
  }
  if (!trial.your_move) return ["Your turn to listen", ["Your partner is writing…"]];
  const headings = { practice: "Practice", attention: "Attention check" };
  return [headings[trial.kind] ?? "Your partner says", said];
}

const showsAnswer = ({ targets, picks }) => Boolean(targets && picks);

function repetitionText({ repetition, repetitions }) {
  return `${repetition === 1 ? "New game: repetition" : "Repetition"} ${repetition} of ${repetitions}`;
}

/** `act(path, body)` makes a move. */
export function trialScreen(trial, about, act) {
  const many = about.many_picks;
  const picking = trial.your_move && trial.role === "listener";
  const answered = showsAnswer(trial);
  const confirm = element("button", { disabled: !many }, "Confirm");
  confirm.onclick = () => act("pick", { trial: trial.id, picks: board.picks });
  const board = new Board({
    pictures: trial.pictures,
    targets: trial.targets,
    picks: trial.picks ?? [],
    // A speaker sees no numbers, which would mean nothing to the partner.
    numbered: trial.role === "listener",
    many,
    onchange: picking && (() => (confirm.disabled = false)),
  });

  const controls = element("div.controls");
  let focus = null;
  if (trial.outcome) {
    focus = element("button", { onclick: () => act("next", { after: trial.id }) }, "Continue");
    const ticks = many || trial.picks?.length ? " Ticked: what was picked." : "";
    const legend = answered && `Orange frame: what was meant.${ticks}`;
    controls.append(element("p.row", {}, element("span.faint", {}, legend), focus));
    if (answered && trial.kind === "game" && about.tutoring) note(trial);
  } else if (picking) {
    const single = trial.pictures.length > 10 ? "Arrows pick" : "Number keys or arrows pick";
    const keys = many ? "Arrows move, Space picks" : single;
    const hint = element("span.faint.keys", {}, `${keys}, Enter confirms.`);
    controls.append(element("p.row", {}, hint, confirm));
  } else if (trial.your_move) {
    const { nodes, input } = composer(about, (message) => act("say", { trial: trial.id, message }));
    controls.append(...nodes);
    focus = input;
  }
  controls.append(element("p.fault", { role: "alert" }));

  const [heading, line] = promptText(trial, about);
  const prompt = element("div.prompt", {}, element("h1", {}, heading), paragraph(line));
  const repetition = trial.repetition && element("span.repetition", {}, repetitionText(trial));
  // Most of a set can be right though the trial is not a success, so that gets no colour.
  if (trial.outcome === "success" || (trial.outcome === "failure" && !many)) {
    prompt.classList.add(trial.outcome);
  }
  const clock = timer(trial.seconds);
  return {
    node: element("div.trial", {}, prompt, element("div.row", {}, repetition, clock.node), board.node, controls),
    focus,
    announcement: [repetition?.textContent, heading, prompt.lastChild.textContent].filter(Boolean).join(". "),
    tick: clock.tick,
    press(key) {
      if (!picking) return false;
      if (key !== "Enter") return board.press(key);
      confirm.click();
      return true;
    },
  };
}
