// The screen of each stage, and those that come before, between and after trials.
//
// A screen is a function of the `Session`, which is called when `view.screen` changes. It holds no
// state: it hands input to `session.keep` and `session.send`. It returns
//   node, announcement   what is shown, and what a screen reader says
//   focus                the control that gets the keyboard, once the screen takes input
//   update(draft)        shows what `session.keep` was last given, which at first is undefined
//   press(key)           returns whether it used a key
//   goOn, goesOnAfter    a move that is made by itself, after so many milliseconds
// of which only the first two are needed.

import { element, paragraph } from "./dom.js";
import { button, card, quietButton, timer } from "./parts.js";
import { trialScreen } from "./trial.js";

export const SCREENS = {
  uninvited: ({ about }) =>
    card(about.title, [paragraph("To play, accept the task and open the link that it gives you.")]),
  loading: () => card("One moment…", []),
  returning,
  consent,
  new: instructions,
  ready,
  lobby: () =>
    wait("Finding you a partner…", "Please keep this page in view. The wait ends when the timer does, or sooner."),
  waiting: () =>
    wait("Waiting for your partner…", "If they are not ready when the timer ends, you go on without them."),
  trial: trialScreen,
  over: end,
};

const ROLES = {
  listener: "Be the student, and learn its language",
  speaker: "Be the teacher, and try to speak it",
  "": "Take turns",
};

const wait = (title, text) => card(title, [paragraph(text), timer()]);
const percent = (share) => `${Math.round(100 * share)}%`;

/** Where several pictures are picked, the score is the sum of each trial's accuracy by picture. */
export const percentRight = ({ score, counted }) => percent(score / counted);

function returning(session) {
  const { about, view } = session;
  return card(about.title, [
    paragraph(`A game was begun in this browser, and ${view.played} of its ${about.trials} trials were played. Was that you?`),
    element(
      "p.row.choices",
      {},
      button("Yes, continue that game", () => session.claim()),
      quietButton("No, start as a new player", () => session.startOver()),
    ),
  ]);
}

function consent(session) {
  const { about } = session;
  const role = () => session.draft ?? "listener";
  const radios = Object.keys(ROLES).map((value) =>
    element("input", { type: "radio", name: "role", value, onchange: () => session.keep(value) }),
  );
  const roles = element(
    "fieldset",
    {},
    element("legend", {}, "Your partner is a program that invented a language."),
    radios.map((radio) => element("label", {}, radio, ROLES[radio.value])),
  );
  const agree = button("I agree, and want to play", () => session.join((about.tutoring && role()) || null));
  const text = element("p.consent", { dir: "auto" }, about.consent);
  return card(about.title, [text, about.tutoring && roles, paragraph(agree)], {
    update: () => radios.forEach((radio) => (radio.checked = radio.value === role())),
  });
}

function repeated({ repetitions }) {
  const times = ["once", "twice"][repetitions - 1] ?? `${repetitions} times`;
  return [
    "Then you both see which picture was meant, and which was picked.",
    `Your partner, your role and the pictures stay the same for a whole game, in which each picture comes up ${times}. A new game has new pictures, and may have a new partner.`,
  ];
}

const codeRule = ({ least_answered: share }) =>
  `A completion code takes an answer, right or wrong, in at least ${percent(share)} of your turns.`;

function instructions(session) {
  const { about } = session;
  const [framed, them] = about.many_picks
    ? ["the framed pictures", "all that fit"]
    : ["the framed picture", "it"];
  const points = about.tutoring
    ? [
        "A message is a few numbered symbols. Nobody has told the program what they should mean.",
        `The teacher sends a message about ${framed}, and the student picks ${them}.`,
        "At first you can only guess. After each trial you see the answer, and your notebook keeps it.",
      ]
    : [
        about.many_picks
          ? "Your partner's pictures are in other places, and may be different ones that follow the same rule."
          : "You and a partner see the same pictures, but in different places.",
        `When you speak, describe ${framed} in English, within ${about.speaker_seconds} seconds. Say what you see, not where it is.`,
        `When you listen, read the description and pick ${them}.`,
        ...(about.repetitions ? repeated(about) : ["Then you both learn whether it worked. Your partner may change as you play."]),
      ];
  if (about.many_picks && !about.tutoring) {
    points.unshift("A rule picks out some of the pictures. For shapes, it might be “green” or “red and not square”.");
  }
  points.push(`There are ${about.trials} trials, after one for practice.`);
  if (about.least_answered) points.push(codeRule(about));
  const focus = button("Try a practice trial", () => session.send("next"));
  const list = element("ul", {}, points.map((point) => element("li", {}, point)));
  return card("How to play", [list, paragraph(focus)], { focus });
}

/** Its button is for when the move that it makes by itself is refused. */
function ready(session) {
  const goOn = () => session.send("next");
  return card("One moment…", [paragraph(button("Go on", goOn))], { goOn, goesOnAfter: 0 });
}

function result(view, about) {
  const { score, counted, played, errors } = view;
  const cutShort = played - counted - errors;
  const scored = about.many_picks
    ? `In ${counted} trials, ${percentRight(view)} of the pictures were judged rightly. Guessing gets 50%.`
    : `You and your partners succeeded in ${score} of ${counted} trials.`;
  const sentences = [
    counted && scored,
    errors && `Your partner had a technical problem in ${errors} of the ${played} trials that you played, which does not count against you.`,
    cutShort && `Your score leaves out ${cutShort} that a lost connection or an absent player cut short.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

function end(session) {
  const { about, view } = session;
  const { ending, code, completion_url: href } = view;
  const endings = {
    finished: result(view, about),
    "no partner": "No partner came in time. We are sorry to have kept you waiting.",
    unanswered: `Too many of your turns went unanswered, so there is no code. ${codeRule(about)}`,
    left: "You have left the game. You can close this page.",
  };
  const again = [
    quietButton("Play again", () => session.startOver({ keepNotebook: true })),
    about.tutoring && quietButton("Start as a new player", () => session.startOver()),
  ];
  return card("Thank you", [
    paragraph(endings[ending]),
    code && [paragraph("Your completion code:"), element("p.code", {}, code)],
    Boolean(href) && paragraph(element("a.button", { href, target: "_top" }, "Hand it in")),
    !session.participant && element("p.row.choices", {}, again),
  ]);
}
