// Pages are built from nodes and never from markup, so whatever a player types stays text.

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

/** Text that is stored in the browser. It is kept only in memory where that is refused, as in a frame. */
function storedValue(storage, name) {
  let value = null;
  try {
    value = window[storage].getItem(name);
  } catch {}
  const set = (next) => {
    value = next;
    try {
      next ? window[storage].setItem(name, next) : window[storage].removeItem(name);
    } catch {}
  };
  return { get: () => value, set };
}

/** Belongs to one tab, and survives a reload. */
export const sessionValue = (name) => storedValue("sessionStorage", name);

/** Belongs to the whole browser, and survives its closing. */
export const lastingValue = (name) => storedValue("localStorage", name);
