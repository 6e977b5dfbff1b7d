// A learner's notebook: each message, with the pictures that it meant or was taken for.

import { picture } from "./board.js";
import { $, element, paragraph, sessionValue } from "./dom.js";
import { shown } from "./messages.js";

const MAX_PICTURES = 5; // in one entry
const MAX_CHARACTERS = 2e6; // browsers limit what a page may store

const stored = sessionValue(`signalry notebook ${location.pathname}`);
let entries = JSON.parse(stored.get() ?? "[]");

function row({ message, label, pictures }) {
  const words = paragraph(shown(message), element("span.faint", {}, label));
  return element("li", {}, words, pictures.map(picture));
}

export function note({ id, message, role, pictures, targets, picks }) {
  if (entries[0]?.id === id) return;
  const [label, places] = role === "listener" ? ["meant", targets] : ["was taken for", picks];
  const noted = places.slice(0, MAX_PICTURES).map((place) => pictures[place]);
  entries.unshift({ id, message, label: noted.length ? label : `${label} nothing`, pictures: noted });
  $("#notebook ul").prepend(row(entries[0]));
  let size = 0;
  entries = entries.filter((entry) => (size += JSON.stringify(entry).length) < MAX_CHARACTERS);
  stored.set(JSON.stringify(entries));
}

$("#notebook ul").append(...entries.map(row));
