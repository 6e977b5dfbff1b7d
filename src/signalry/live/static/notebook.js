// A learner's notebook: each message, with the pictures that it did and did not stand for.

import { picture } from "./board.js";
import { $, element, paragraph } from "./dom.js";
import { shown } from "./messages.js";

const rows = new WeakMap(); // by entry, so that pictures are decoded once
let drawn = null;

function row({ message, role, pictures, targets, picks }) {
  const [label, places] = role === "listener" ? ["meant", targets] : ["was taken for", picks];
  const those = (chosen) => pictures.filter((_, place) => places.includes(place) === chosen).map(picture);
  const faint = (text) => element("span.faint", {}, text);
  return element(
    "li",
    {},
    paragraph(shown(message), faint(places.length ? label : `${label} nothing`)),
    element("div.examples", {}, those(true)),
    places.length < pictures.length && [paragraph(faint("and not")), element("div.others", {}, those(false))],
  );
}

export function showNotebook(entries, about) {
  if (entries === drawn) return;
  drawn = entries;
  for (const entry of entries) if (!rows.has(entry)) rows.set(entry, row(entry));
  $("#notebook").hidden = !entries.length;
  $("#notebook > p").textContent = `It keeps your latest ${about.notebook_entries} trials, with the newest first.`;
  $("#notebook ul").replaceChildren(...entries.map((entry) => rows.get(entry)).reverse());
}
