// A board of pictures, for looking at, or for picking one or many.

import { element } from "./dom.js";

const COARSE = 100; // pixels; a smaller picture is enlarged without blur
const BETWEEN_DIGITS = 1200; // milliseconds, after which a digit begins a new number

export function picture(src) {
  const onload = ({ target }) => target.classList.toggle("coarse", target.naturalWidth < COARSE);
  return element("img", { src, alt: "", draggable: false, onload });
}

export class Board {
  #picks = [];
  #typed = null; // the number that was just typed, when, and the picks before it

  /** `onpick` gets the picks that the player asks for, and `show` marks them. */
  constructor({ pictures, targets = [], numbered, many, onpick }) {
    Object.assign(this, { many, onpick });
    this.tiles = pictures.map((source, place) => {
      const isTarget = targets.includes(place);
      return element(
        isTarget ? "button.tile.target" : "button.tile",
        {
          type: "button",
          disabled: !onpick,
          tabIndex: place ? -1 : 0,
          ariaLabel: `Picture ${place + 1}${isTarget ? ", framed" : ""}`,
          onclick: () => this.#pick(place),
        },
        picture(source),
        numbered && element("span.number", {}, String(place + 1)),
        element("span.tick", {}, "✓"),
      );
    });
    this.node = element("div.board", { role: "group", ariaLabel: "Board" }, this.tiles);
    this.node.style.setProperty("--places", pictures.length);
  }

  show(picks) {
    this.#picks = picks;
    this.tiles.forEach((tile, place) => (tile.ariaPressed = String(picks.includes(place))));
  }

  /** Numbers pick and arrows move. Returns whether the key was used. */
  press(key) {
    const typed = performance.now() - this.#typed?.at < BETWEEN_DIGITS && this.#typed;
    this.#typed = null;
    if (/^\d$/.test(key)) return this.#type(Number(key), typed);
    if (key === " ") return Boolean(typed); // it ends a number, and must not undo its pick
    const columns = this.tiles.filter((tile) => tile.offsetTop === this.tiles[0].offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
    if (!step) return false;
    const from = this.tiles.indexOf(document.activeElement);
    const to = from < 0 ? 0 : Math.max(0, Math.min(from + step, this.tiles.length - 1));
    if (this.many) this.#focus(to);
    else this.#pick(to);
    return true;
  }

  /** A digit picks at once. If the next makes a longer number on the board, that takes its place. */
  #type(digit, typed) {
    const longer = typed && 10 * typed.number + digit;
    const goesOn = typed && longer <= this.tiles.length;
    const [number, before] = goesOn ? [longer, typed.before] : [digit || 10, this.#picks];
    if (number > this.tiles.length) return false;
    this.#pick(number - 1, before);
    this.#typed = { number, before, at: performance.now() };
    return true;
  }

  #pick(place, before = this.#picks) {
    const toggled = before.includes(place) ? before.filter((other) => other !== place) : [...before, place];
    this.#typed = null;
    this.onpick(this.many ? toggled : [place]);
    this.#focus(place);
  }

  #focus(place) {
    this.tiles.forEach((tile, other) => (tile.tabIndex = other === place ? 0 : -1));
    this.tiles[place].focus();
  }
}
