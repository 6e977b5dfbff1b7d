// The screens before, between and after trials.

import { element, paragraph } from "./dom.js";

function card(title, children, focus = null) {
  const node = element("section.card", {}, element("h1", {}, title), ...children);
  return { node, focus, announcement: title };
}

const button = (label, onclick) => element("button", { onclick }, label);

export const notice = (title, text) => card(title, [paragraph(text)]);

export function consentScreen(about, join, reason) {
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
      return element("label", {}, radio, ` ${label}`);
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

export function instructionsScreen(about, begin) {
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
        "You and a partner see the same pictures, but in different places.",
        `When you speak, describe ${framed} in English, within ${about.speaker_seconds} seconds. Say what you see, not where it is.`,
        `When you listen, read the description and pick ${them}.`,
        "Then you both learn whether it worked. Your partner may change as you play.",
      ];
  points.push(`There are ${about.trials} trials, after one for practice.`);
  const start = button("Try a practice trial", begin);
  const list = element("ul", {}, points.map((point) => element("li", {}, point)));
  return card("How to play", [list, paragraph(start)], start);
}

export function endScreen({ ending, code, completion_url: href, score, played }, again) {
  const farewells = {
    finished: `You and your partners succeeded in ${score} of ${played} trials.`,
    "no partner": "No partner came in time. We are sorry to have kept you waiting.",
    left: "You have left the game. You can close this page.",
  };
  return card("Thank you", [
    paragraph(farewells[ending]),
    code && [paragraph("Your completion code:"), element("p.code", {}, code)],
    Boolean(href) && paragraph(element("a", { href, target: "_top" }, "Hand it in")),
    again && paragraph(element("button.quiet", { onclick: again }, "Play again")),
  ]);
}
