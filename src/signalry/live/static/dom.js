// Pages are built from nodes and never from markup, so whatever a player types stays text.

const URGENT = 10; // seconds left at which a countdown turns red

export const $ = (selector) => document.querySelector(selector);

/** `name` is a tag with its classes, as in "p.faint". Children that are false or null are left out. */
export function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.flat().filter((child) => child !== false && child != null));
  return node;
}

export const paragraph = (...children) => element("p", {}, ...children);

/** A value that survives a reload. It is kept only in memory where storage is refused, as in a frame. */
export function sessionValue(name) {
  let value = null;
  try {
    value = sessionStorage.getItem(name);
  } catch {}
  const set = (next) => {
    value = next;
    try {
      next ? sessionStorage.setItem(name, next) : sessionStorage.removeItem(name);
    } catch {}
  };
  return { get: () => value, set };
}

/** A countdown for display only; the server keeps time. `tick()` redraws it and says if it ran out. */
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
