// A countdown. It is only for show: the server's clock decides.

import { element } from "./dom.js";

const URGENT = 10; // seconds

/** `tick()` redraws it, and says whether it has run out. */
export function timer(seconds) {
  const bar = element("progress", { max: seconds?.allowed ?? 1, ariaLabel: "Time left" });
  const text = element("span");
  const node = element(seconds ? "div.row.timer" : "div.row.timer.idle", {}, bar, text);
  const end = performance.now() + 1000 * (seconds?.left ?? Infinity);
  const tick = () => {
    if (!seconds) return false;
    const left = Math.max(0, (end - performance.now()) / 1000);
    bar.value = left;
    text.textContent = `${Math.ceil(left)} s`;
    node.classList.toggle("urgent", left <= URGENT);
    return left === 0;
  };
  tick();
  return { node, tick };
}
