"use strict";

const SYMBOL_COLOURS = [
  "#9aa0a6", "#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948",
  "#ff9da7", "#9c755f", "#a0cbe8", "#8cd17d", "#ffbe7d", "#d4a6c8", "#499894", "#b6992d",
  "#d37295", "#d7b5a6", "#79706e", "#f1ce63", "#86bcb6",
];
const SUNBURSTS_IN_A_ROW = 3;

// The browser compiles a script with an address on another thread, and the page stays usable.
const library = new Promise((loaded) => {
  const source = document.getElementById("chart-library").textContent;
  const script = document.createElement("script");
  script.src = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  script.onload = loaded;
  document.head.append(script);
});

// A module's type is known only once it has run. The ones we use come before the slow ones.
const registered = new Set(["scatter"]);
function register({ type = "scatter" }) {
  while (!registered.has(type) && Plotly.unregistered?.length) {
    const module = Plotly.unregistered.shift()();
    Plotly.register(module);
    registered.add(module.name);
  }
}

// One language's messages as a prefix tree.
function sunburst(burst, plot, domain) {
  const nodes = new Map([["", { parent: "", label: " ", colour: "#fff", value: 0, said: "all" }]]);
  for (const [count, ...message] of burst.rows) {
    nodes.get("").value += count;
    let id = "";
    message.forEach((symbol, place) => {
      const parent = id;
      id += `/${symbol}`;
      if (!nodes.has(id)) {
        const colour = SYMBOL_COLOURS.at(plot.colours[symbol] % SYMBOL_COLOURS.length);
        const said = message.slice(0, place + 1).map((one) => plot.symbols[one]).join(" ");
        nodes.set(id, { parent: `root${parent}`, label: plot.symbols[symbol], colour, value: 0, said });
      }
      nodes.get(id).value += count;
    });
  }
  const column = (read) => [...nodes.values()].map(read);
  const total = nodes.get("").value;
  return {
    type: "sunburst",
    domain,
    ids: [...nodes.keys()].map((id) => `root${id}`),
    parents: column((node) => node.parent),
    values: column((node) => node.value),
    text: column((node) => (node.value >= 0.04 * total ? node.label : "")),
    labels: column((node) => node.said),
    branchvalues: "total",
    textinfo: "text",
    hoverinfo: "label+percent root",
    insidetextorientation: "horizontal",
    leaf: { opacity: 1 },
    marker: { colors: column((node) => node.colour), line: { color: "#fff", width: 0.4 } },
  };
}

function sunbursts(plot, meaning) {
  const columns = Math.min(SUNBURSTS_IN_A_ROW, plot.languages.length);
  const rows = Math.ceil(plot.languages.length / columns);
  const note = (text, x, y, yanchor) => (
    { text, x, y, yanchor, xanchor: "center", xref: "paper", yref: "paper", showarrow: false }
  );
  const data = [];
  const annotations = [{ ...note(`<i>${meaning.title}</i>`, 0.5, 1, "bottom"), font: { size: 15 } }];
  meaning.bursts.forEach((burst, place) => {
    const x = ((place % columns) + 0.5) / columns;
    const top = 1 - Math.floor(place / columns) / rows;
    const y = [top - 0.99 / rows, top - 0.1 / rows];
    const entropy = burst.messages ? `: H = ${burst.entropy.toFixed(2)}` : "";
    annotations.push(note(`<b>${plot.languages[place]}</b>${entropy}`, x, y[1], "bottom"));
    if (burst.messages) {
      data.push(sunburst(burst, plot, { x: [x - 0.48 / columns, x + 0.48 / columns], y }));
    } else {
      annotations.push(note("never spoken of", x, (y[0] + y[1]) / 2, "middle"));
    }
  });
  return { data, layout: { ...plot.layout, annotations, margin: { l: 0, r: 0, t: 26, b: 0 } } };
}

function save(name, svg) {
  const link = document.createElement("a");
  link.download = `${name}.svg`;
  link.href = URL.createObjectURL(new Blob([svg], { type: "image/svg+xml" }));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// Returns a function that draws the figure, the first time that it is called.
function chart(figure) {
  const area = figure.querySelector(".plot");
  const select = figure.querySelector("select");
  const plot = JSON.parse(figure.querySelector("script").textContent);
  const redraw = async () => {
    const { data, layout } = select ? sunbursts(plot, plot.meanings[select.selectedIndex]) : plot;
    await library;
    data.forEach(register);
    await Plotly.newPlot(area, data, layout, { displayModeBar: false });
    figure.dataset.drawn = "";
  };
  let drawing;
  if (select) {
    select.append(...plot.meanings.map((meaning) => new Option(meaning.name)));
    select.selectedIndex = plot.chosen;
    select.onchange = () => { drawing = redraw(); };
  }
  const draw = () => (drawing ??= redraw());
  figure.querySelector("button").onclick = async () => {
    await draw();
    const { width, height } = plot.layout;
    save(figure.dataset.name, await Plotly.toImage(area, { format: "svg", width, height, imageDataOnly: true }));
  };
  return draw;
}

for (const figure of document.querySelectorAll("figure.games")) {
  figure.querySelector("button").onclick = () =>
    save(figure.dataset.name, new XMLSerializer().serializeToString(figure.querySelector("svg")));
}

// Charts are drawn as they come near, so that a long report opens as fast as a short one.
const charts = new Map([...document.querySelectorAll("figure:has(.plot)")].map((f) => [f, chart(f)]));
const watcher = new IntersectionObserver(
  (seen) => seen.filter((one) => one.isIntersecting).forEach((one) => charts.get(one.target)()),
  { rootMargin: "100px" },
);
charts.forEach((_, figure) => watcher.observe(figure));
addEventListener("beforeprint", () => charts.forEach((draw) => draw()));
