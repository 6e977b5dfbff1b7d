// The screens before, between and after trials.

import { element, paragraph, timer } from "./dom.js";

function card(title, children, focus = null) {
  const node = element("section.card", {}, element("h1", {}, title), ...children);
  return { node, focus, announcement: title };
}

const button = (label, onclick) => element("button", { onclick }, label);

export const notice = (title, text) => card(title, [paragraph(text)]);

export function lobby({ seconds }) {
  const { node, tick } = timer(seconds);
  const text = "Please keep this page in view. The wait ends when the timer does, or sooner.";
  return { ...card("Finding you a partner…", [paragraph(text), node]), tick };
}

/** Where several pictures are picked, the score is the sum of each trial's accuracy by picture. */
export const percentRight = ({ score, played, errors }) => `${Math.round((100 * score) / (played - errors))}%`;

export function consent(about, join, reason) {
  const choices = {
    listener: "Be the student, and learn its language",
    speaker: "Be the teacher, and try to speak it",
    "": "Take turns",
  };
  const roles = element(
    "fieldset",
    {},
    element("legend", {}, "Your partner is a program that invented a language."),
    Object.entries(choices).map(([value, label], index) => {
      const radio = element("input", { type: "radio", name: "role", value, checked: !index });
      return element("label", {}, radio, label);
    }),
  );
  const role = () => (about.tutoring && roles.querySelector(":checked").value) || null;
  return card(about.title, [
    element("p.consent", { dir: "auto" }, about.consent),
    about.tutoring && roles,
    element("p.fault", { role: "alert" }, reason),
    paragraph(button("I agree, and want to play", () => join(role()))),
  ]);
}

function repeated({ repetitions }) {
  const times = ["once", "twice"][repetitions - 1] ?? `${repetitions} times`;
  return [
    "Then you both see which picture was meant, and which was picked.",
    `Your partner, your role and the pictures stay the same for a whole game, in which each picture comes up ${times}. A new game has new pictures, and may have a new partner.`,
  ];
}

export function instructions(about, begin) {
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
  const start = button("Try a practice trial", begin);
  const list = element("ul", {}, points.map((point) => element("li", {}, point)));
  return card("How to play", [list, paragraph(start)], start);
}

export function end(view, about, again) {
  const { ending, code, completion_url: href, score, played, errors } = view;
  const counted = played - errors;
  const result = about.many_picks
    ? `In ${counted} trials, ${percentRight(view)} of the pictures were judged rightly. Guessing gets 50%.`
    : `You and your partners succeeded in ${score} of ${counted} trials.`;
  const spoiled = `Your partner had a technical problem in ${errors} of the ${played} trials that you played, which does not count against you.`;
  const endings = {
    finished: [counted && result, errors && spoiled].filter(Boolean).join(" "),
    "no partner": "No partner came in time. We are sorry to have kept you waiting.",
    left: "You have left the game. You can close this page.",
  };
  return card("Thank you", [
    paragraph(endings[ending]),
    code && [paragraph("Your completion code:"), element("p.code", {}, code)],
    Boolean(href) && paragraph(element("a.button", { href, target: "_top" }, "Hand it in")),
    again && paragraph(element("button.quiet", { onclick: again }, "Play again")),
  ]);
}
