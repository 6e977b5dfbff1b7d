// Draws a session, and decides when its screen may take input. No screen does either by itself.

import { $, element } from "./dom.js";
import { showNotebook } from "./notebook.js";
import { SCREENS, percentRight } from "./screens.js";

// A new screen is locked until it has been in sight, and the player's hands still, for this many
// milliseconds. So neither a double tap nor the rest of a sentence can act on it.
const IN_SIGHT = 300;
const STILL = 500;
const STILL_AFTER_TYPING = 1000;
const REDRAW = 100;
const URGENT = 10; // seconds left at which the timer turns red

/** Text that stays the same is left alone, or a screen reader would announce it again. */
function write(node, text) {
  if (node && node.textContent !== text) node.textContent = text;
}

export class Display {
  #session;
  #frame = element("fieldset", { id: "screen" }); // disabling it locks every control inside
  #screen = null;
  #name = null;
  #settled = false;
  #settlesAt = 0;
  #keyIsFresh = false; // whether the key that is down was pressed on this screen
  #goingOn = null;

  constructor(session) {
    this.#session = session;
    $("main").replaceChildren(this.#frame);
    addEventListener("keydown", (event) => this.#press(event), true);
    addEventListener("pointerdown", () => this.#stir(STILL), true);
    addEventListener("input", () => this.#stir(STILL_AFTER_TYPING), true);
    setInterval(() => this.draw(), REDRAW);
  }

  draw() {
    const { view, draft, move, refusal, clock, notebook, about } = this.#session;
    if (view.screen !== this.#name) this.#open(view);
    this.#screen.update?.(draft);
    this.#settled ||= performance.now() >= this.#settlesAt;
    this.#lock(!this.#settled || Boolean(move) || (Boolean(view.trial) && clock?.left === 0));
    write($("main .fault"), refusal?.screen === view.screen ? refusal.text : "");
    document.body.dataset.move = move?.path ?? "";
    drawHeader(view, about);
    drawTimer(clock);
    showNotebook(notebook, about);
  }

  focus() {
    const target = (!this.#frame.disabled && this.#screen.focus) || $("main");
    target.focus({ preventScroll: true });
  }

  #open(view) {
    const screen = (this.#screen = SCREENS[view.stage](this.#session));
    this.#name = view.screen;
    this.#settled = this.#keyIsFresh = false;
    this.#stir(IN_SIGHT);
    this.#frame.replaceChildren(screen.node);
    write($("#announcer"), screen.announcement);
    scrollTo(0, 0);
    clearTimeout(this.#goingOn);
    if (screen.goOn) this.#goingOn = setTimeout(screen.goOn, screen.goesOnAfter);
  }

  #lock(locked) {
    if (this.#frame.disabled === locked) return;
    this.#frame.disabled = locked;
    this.focus();
  }

  /** Keeps a screen that is new, or that comes within this time, locked for so long. */
  #stir(milliseconds) {
    const until = performance.now() + milliseconds;
    this.#settlesAt = this.#settled ? until : Math.max(this.#settlesAt, until);
  }

  #press(event) {
    const { key, target } = event;
    const types = key.length === 1;
    const acts = types || key === "Enter" || key.startsWith("Arrow");
    if (!acts || event.ctrlKey || event.metaKey || event.altKey || target.closest("header")) return;
    this.#stir(types ? STILL_AFTER_TYPING : STILL);
    if (!event.repeat) this.#keyIsFresh = !this.#frame.disabled;
    if (this.#frame.disabled || !this.#keyIsFresh) event.preventDefault();
    else if (!target.matches("input, textarea") && this.#screen.press?.(key)) event.preventDefault();
  }
}

function drawHeader(view, about) {
  $("header").hidden = !view.stamp || ["queue", "new", "over"].includes(view.stage);
  if ($("header").hidden) return;
  write($("#count"), `${view.played} of ${about.trials}`);
  write($("#score"), about.many_picks && view.counted ? `${percentRight(view)} right` : `Score ${view.score}`);
  $("#progress").value = view.played / about.trials;
}

/** For display only; the server keeps time. */
function drawTimer(clock) {
  const timer = $("main .timer");
  if (!timer || !clock) return;
  const left = Math.ceil(clock.left);
  timer.firstChild.value = left / clock.allowed;
  write(timer.lastChild, `${left} s`);
  timer.classList.toggle("urgent", left <= URGENT);
}
