"use strict";

// SVG does not wrap text, so lines are measured and broken here.
const FAMILY = "Helvetica, Arial, sans-serif";
const LINE = 17; // pixels from one line of a chart's text to the next
const ruler = document.createElement("canvas").getContext("2d");

function widthOf(text, weight = "normal") {
  ruler.font = `${weight} 13px ${FAMILY}`;
  return ruler.measureText(text.replace(/&(amp|lt|gt);/g, "&")).width;
}

const widest = (lines) => Math.max(0, ...lines.map((line) => widthOf(line)));

// Breaks at spaces, and within a word only if that is too long. An entity is never broken.
function wrapped(text, room, weight) {
  const fits = (line) => widthOf(line.trimEnd(), weight) <= room;
  const split = (pattern) => (part) => (fits(part) ? [part] : part.match(pattern));
  const parts = (text.match(/\S+\s*/g) ?? [])
    .flatMap(split(/[^._=/-]+[._=/-]*\s*|[._=/-]+/g))
    .flatMap(split(/&(?:amp|lt|gt);|.\p{M}*/gsu));
  const lines = [];
  for (const part of parts) {
    if (lines.length && fits(lines.at(-1) + part)) lines[lines.length - 1] += part;
    else lines.push(part);
  }
  return lines.map((line) => line.trimEnd());
}

// Plotly reads tags in its labels.
const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
