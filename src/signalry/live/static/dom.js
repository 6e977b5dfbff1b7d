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

/** Survives a reload. A browser may refuse storage to a page in a frame. */
export function remembered(name) {
  const attempt = (action) => {
    try {
      return action();
    } catch {
      return null;
    }
  };
  let value = attempt(() => sessionStorage.getItem(name));
  return {
    get: () => value,
    set(next) {
      value = next;
      attempt(() => (next ? sessionStorage.setItem(name, next) : sessionStorage.removeItem(name)));
    },
  };
}
