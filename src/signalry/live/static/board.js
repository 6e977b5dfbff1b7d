// A board of pictures, for looking at, or for picking one or many.

import { element } from "./dom.js";

const COARSE = 100; // pixels; a smaller picture is enlarged without blur

export function picture(src) {
  const onload = ({ target }) => target.classList.toggle("coarse", target.naturalWidth < COARSE);
  return element("img", { src, alt: "", draggable: false, onload });
}

export class Board {
  /** Without `onchange`, nothing can be picked. */
  constructor({ pictures, targets = [], picks = [], numbered, many, onchange }) {
    Object.assign(this, { many, onchange, picked: new Set(picks) });
    this.tiles = pictures.map((source, place) => {
      const isTarget = targets.includes(place);
      return element(
        isTarget ? "button.tile.target" : "button.tile",
        {
          type: "button",
          disabled: !onchange,
          tabIndex: place ? -1 : 0,
          ariaLabel: `Picture ${place + 1}${isTarget ? ", framed" : ""}`,
          onclick: () => this.pick(place),
        },
        picture(source),
        numbered && element("span.number", {}, String(place + 1)),
        element("span.tick", {}, "✓"),
      );
    });
    this.node = element("div.board", { role: "group", ariaLabel: "Board" }, this.tiles);
    this.node.style.setProperty("--places", pictures.length);
    this.mark();
  }

  get picks() {
    return [...this.picked];
  }

  pick(place) {
    if (!this.many) this.picked.clear();
    if (!this.picked.delete(place)) this.picked.add(place);
    this.mark();
    this.focus(place);
    this.onchange();
  }

  /** Digits pick and arrows move. Returns whether the key was one of these. */
  press(key) {
    const numbered = /^\d$/.test(key) ? (Number(key) + 9) % 10 : null;
    if (this.tiles[numbered]) {
      this.pick(numbered);
      return true;
    }
    const columns = this.tiles.filter((tile) => tile.offsetTop === this.tiles[0].offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
    if (!step) return false;
    const from = this.tiles.indexOf(document.activeElement);
    const to = from < 0 ? 0 : Math.max(0, Math.min(from + step, this.tiles.length - 1));
    if (this.many) this.focus(to);
    else this.pick(to);
    return true;
  }

  focus(place) {
    this.tiles.forEach((tile, other) => (tile.tabIndex = other === place ? 0 : -1));
    this.tiles[place].focus();
  }

  mark() {
    this.tiles.forEach((tile, place) => (tile.ariaPressed = String(this.picked.has(place))));
  }
}
