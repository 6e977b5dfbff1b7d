// The quiz and the closing questions.

import { element, paragraph } from "./dom.js";
import { card } from "./parts.js";

/** A form whose draft holds each answer by its question's number. `onsend` gets them in order. */
function questionForm(session, questions, label, onsend) {
  const answer = (number) => session.draft?.[number] ?? "";
  const fields = [];

  function field(tag, number, properties) {
    const oninput = () => session.keep({ ...session.draft, [number]: node.value });
    const node = element(tag, { name: number, oninput, ...properties });
    fields.push(node);
    return node;
  }

  function group({ question, choices, required = true }, number) {
    const choice = (value) =>
      element("label", {}, field("input", number, { type: "radio", value, required }), element("bdi", {}, value));
    const maxLength = session.about.answer_characters;
    const text = () => field("textarea", number, { ariaLabel: question, dir: "auto", rows: 3, maxLength, required });
    const optional = !required && element("span.faint", {}, " (optional)");
    const legend = element("legend", {}, element("bdi", {}, question), optional);
    return element("fieldset", {}, legend, choices.length ? choices.map(choice) : text());
  }

  const onsubmit = (event) => {
    event.preventDefault();
    onsend(questions.map((_, number) => answer(number)));
  };
  const node = element("form", { onsubmit }, questions.map(group), paragraph(element("button", {}, label)));
  const update = () => {
    for (const one of fields) {
      if (one.type === "radio") one.checked = one.value === answer(one.name);
      else if (one.value !== answer(one.name)) one.value = answer(one.name);
    }
  };
  return { node, update };
}

/** The quiz comes below `text`, the instructions, so that they can be read again. */
export function quiz(session, text) {
  const { questions, attempt, attempts } = session.view.quiz;
  const onsend = (answers) => session.send("quiz", { attempt, answers });
  const { node, update } = questionForm(session, questions, "Check my answers", onsend);
  const left = attempts - attempt + 1;
  const tries = `To play, answer every question rightly. You have ${left} ${left > 1 ? "tries" : "try"}${attempt > 1 ? " left" : ""}.`;
  const wrong = attempt > 1 && "Not all of your answers were right. Please read this again.";
  const parts = [wrong && element("p.again", {}, wrong), text, element("h2", {}, "A short quiz"), paragraph(tries), node];
  return card("How to play", parts, { update, announcement: wrong || "How to play" });
}

export function closingQuestions(session) {
  const { questions } = session.view;
  const onsend = (given) => {
    const answers = Object.fromEntries(questions.map(({ name }, number) => [name, given[number]]));
    session.send("answers", { answers });
  };
  const { node, update } = questionForm(session, questions, "Send, and get my code", onsend);
  return card("Before you go", [paragraph("The game is over. Your completion code comes next."), node], { update });
}
