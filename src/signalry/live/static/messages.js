// Showing and writing a message: English, or an invented language's symbols.

import { element } from "./dom.js";

const LARGEST_PAD = 40; // with more symbols than this, there is no keypad and players type them
const GOLDEN_ANGLE = 137.5;

function symbol(tag, number, properties) {
  const node = element(`${tag}.symbol`, properties, String(number));
  node.style.setProperty("--hue", number * GOLDEN_ANGLE);
  return node;
}

export function shown(message) {
  if (typeof message === "string") return [element("bdi", {}, message)];
  if (!message.length) return ["(no symbols)"];
  return message.flatMap((number) => [symbol("span", number), " "]);
}

export function composer({ symbols, characters }, send) {
  const label = symbols
    ? `Up to ${symbols.length} symbols, from 1 to ${symbols.count}`
    : "Your description";
  const input = element("input", {
    ariaLabel: label,
    placeholder: label,
    autocomplete: "off",
    enterKeyHint: "send",
    dir: "auto",
    required: true,
    maxLength: characters,
  });
  const read = () => (symbols ? (input.value.match(/\d{1,6}/g) ?? []).map(Number) : input.value);
  const onsubmit = (event) => {
    event.preventDefault();
    send(read());
  };
  const form = element("form.row", { onsubmit }, input, element("button", {}, "Send"));
  if (!symbols || symbols.count > LARGEST_PAD) return { nodes: [form], input };

  const write = (numbers) => (input.value = numbers.slice(0, symbols.length).join(" "));
  const keys = Array.from({ length: symbols.count }, (_, index) =>
    symbol("button", index + 1, { tabIndex: -1, onclick: () => write([...read(), index + 1]) }),
  );
  const onclick = () => write(read().slice(0, -1));
  const erase = element("button.quiet", { tabIndex: -1, onclick }, "Erase");
  input.inputMode = "none"; // the pad takes the place of a phone's keyboard
  return { nodes: [form, element("div.pad", {}, keys, erase)], input };
}
