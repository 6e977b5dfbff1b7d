// Changes a page as little as it can, so that focus, selections, choices and scrolling are kept.

const HANDLERS = ["onclick", "oninput"];
const USERS_OWN = ["open"]; // attributes that the user sets, and a redraw must leave
const POINTED_AT = ":is(button, select, summary, tr:has(button)):hover";

/** Makes `node` hold `children`. Whatever can be pressed and is under the pointer stays there. */
export function redraw(node, children) {
  const pointed = [...node.querySelectorAll(POINTED_AT)].at(-1);
  const top = pointed?.getBoundingClientRect().top;
  patchChildren(node, children);
  if (!pointed?.isConnected) return;
  const moved = () => pointed.getBoundingClientRect().top - top;
  pointed.closest("tr")?.closest(".frame").scrollBy(0, moved());
  const distance = moved();
  if (Math.abs(distance) < 1) return;
  document.body.style.minHeight = `${scrollY + distance + innerHeight}px`; // or it could not scroll
  scrollBy(0, distance);
}

/** A node is known by its `key` or id, and otherwise by its place among those of its tag. */
function named(nodes) {
  const counts = new Map();
  const name = (node) => {
    const kind = `${node.nodeName} ${node.key ?? node.id}`;
    return `${kind} ${counts.set(kind, (counts.get(kind) ?? 0) + 1).get(kind)}`;
  };
  return new Map([...nodes].map((node) => [name(node), node]));
}

function patchChildren(node, children) {
  const [present, wanted] = [named(node.childNodes), named(children)];
  for (const [name, child] of present) if (!wanted.has(name)) child.remove();
  let next = node.firstChild;
  for (const [name, child] of wanted) {
    const kept = present.get(name);
    if (kept) patch(kept, child);
    if (kept && kept === next) next = next.nextSibling;
    else node.insertBefore(kept ?? child, next);
  }
}

function patch(node, wanted) {
  if (node instanceof Text) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (value === node.getAttribute(name) || USERS_OWN.includes(name)) continue;
    if (value === null) node.removeAttribute(name);
    else if (name === "style") node.style.cssText = value; // the page's policy refuses the attribute
    else node.setAttribute(name, value);
  }
  for (const name of HANDLERS) node[name] = wanted[name];
  patchChildren(node, wanted.childNodes);
}
