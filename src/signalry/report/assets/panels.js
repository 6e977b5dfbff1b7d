// Lays a chart's panels, labels and legend out for a width. Nothing here draws.
const NARROWEST_PANEL = 230;
const DARK = { "#1f2328": "#e6e8eb", "#e6e8eb": "#30363d" }; // ink and grid

// The fewest rows of at most three panels, filled evenly.
function columnsFor(count, room) {
  const most = Math.max(1, Math.min(3, Math.floor(room / NARROWEST_PANEL)));
  return Math.ceil(count / Math.ceil(count / most)) || 1;
}

// Text whose foot is at x and y, in pixels from the top left of a chart of this size.
function note(text, x, y, { width, height }) {
  const place = { x: x / width, y: 1 - y / height, xref: "paper", yref: "paper" };
  return { text, ...place, xanchor: "center", yanchor: "bottom", showarrow: false };
}

const bold = (lines) => lines.map((line) => `<b>${line}</b>`).join("<br>");
const mostLines = (texts) => Math.max(0, ...texts.map((lines) => lines.length));

// Wraps the legend's names in place, and returns its height as Plotly will set it.
function fitLegend(data, legend, width) {
  const entries = [];
  for (const trace of data.filter((one) => one.name)) {
    const lines = wrapped(trace.name, width - 64);
    trace.name = lines.join("<br>");
    if (trace.showlegend) entries.push(lines);
  }
  if (!entries.length) return 0;
  const title = wrapped(legend.title?.text ?? "", width - 16);
  if (legend.title) legend.title.text = title.join("<br>");
  const widths = entries.map((lines) => widest(lines) + 46);
  const inOneRow = widths.reduce((sum, one) => sum + one) < width - 16;
  const across = inOneRow ? entries.length : Math.floor((width - 16) / Math.max(...widths)) || 1;
  let height = 14 + (LINE + 3) * title.length;
  for (let first = 0; first < entries.length; first += across) {
    height += LINE * mostLines(entries.slice(first, first + across)) + 3;
  }
  return height;
}

function arranged(plot, width) {
  const { data, layout } = structuredClone({ data: plot.data, layout: plot.layout });
  const axes = (letter) => plot.panels.map((_, place) => layout[`${letter}axis${place ? place + 1 : ""}`]);
  const [xs, ys] = [axes("x"), axes("y")];

  const rowNames = layout.yaxis.ticktext?.map((name) => wrapped(name, Math.min(0.36 * width, 280)));
  const left = rowNames ? widest(rowNames.flat()) + 14 : layout.yaxis.title?.text ? 64 : 48;
  const columns = columnsFor(xs.length, width - left);
  const gap = plot.shared ? 26 : left + 12;
  const room = (width - left - 16 - gap * (columns - 1)) / columns;
  const across = Math.min(room, plot.widest ?? room);
  const start = left + (columns * (room - across)) / 2;
  const rows = Math.ceil(xs.length / columns);
  const down = rowNames
    ? Math.max(plot.height - 100, rowNames.length * ((LINE + 2) * mostLines(rowNames) - 2))
    : Math.min(plot.height - 100, rows > 1 ? 190 : Infinity);

  const titles = plot.panels.map((title) => wrapped(title, across + 10, "bold"));
  const above = 12 + LINE * mostLines(titles);
  let below = 0;
  for (const x of xs) {
    const title = wrapped(x.title?.text ?? "", across + 20);
    if (x.title) x.title.text = title.join("<br>");
    const longest = widest(x.ticktext ?? []);
    if (x.ticktext) x.tickangle = longest > across / x.ticktext.length + 2 ? -90 : 0;
    below = Math.max(below, 36 + LINE * title.length + (x.tickangle ? longest : 0));
  }
  const foot = rows * (above + down + below);
  const key = layout.coloraxis ? 64 : fitLegend(data, layout.legend, width);
  const size = { width, height: foot + key };

  const annotations = titles.map((title, place) => {
    const x = start + (place % columns) * (across + gap);
    const y = Math.floor(place / columns) * (above + down + below) + above;
    xs[place].domain = [x / width, (x + across) / width];
    ys[place].domain = [1 - (y + down) / size.height, 1 - y / size.height];
    if (rowNames) ys[place].ticktext = rowNames.map((lines) => lines.join("<br>"));
    if (plot.shared && place % columns) Object.assign(ys[place], { showticklabels: false, title: {} });
    return note(bold(title), x + across / 2, y - 3, size);
  });
  const under = { orientation: "h", x: 0.5, xanchor: "center", y: key / size.height, yanchor: "top" };
  Object.assign(layout.legend, under, { traceorder: "normal", maxheight: 1 });
  const bar = { lenmode: "pixels", len: 240, thickness: 10, outlinewidth: 0, ypad: 4 };
  if (layout.coloraxis) Object.assign(layout.coloraxis.colorbar, under, bar);
  return { data, layout: { ...layout, ...size, annotations, showlegend: true } };
}

// A chart that is ready to draw. On a dark page, ink turns light and the lines' colours paler.
function themed({ data, layout }, dark) {
  const paler = (part) => Math.round(+part + 0.25 * (255 - part));
  const swapped = (colour) => DARK[colour] ?? colour.replace(/\d+(?=,)/g, paler);
  const swap = (key, value) => {
    if (!dark || !key.endsWith("color")) return value;
    const one = (colour) => (typeof colour === "string" ? swapped(colour) : colour);
    return Array.isArray(value) ? value.map(one) : one(value);
  };
  const clear = { paper_bgcolor: "transparent", plot_bgcolor: "transparent" };
  const still = { margin: { l: 0, r: 0, t: 0, b: 0 }, dragmode: false };
  return JSON.parse(JSON.stringify({ data, layout: { ...layout, ...clear, ...still } }, swap));
}
