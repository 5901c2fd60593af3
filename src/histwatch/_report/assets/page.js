"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const number = (value) => Math.round(value).toLocaleString("en-US");
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// plotly.js reads its labels as HTML.
const asText = (text) => text.replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);
const SOURCES = { r: "reported by the provider", c: "counted with the model's vocabulary", e: "estimated" };
const NEAR = 2.5; // a line further above the curve than this many times its peak would flatten it
let current = 0;

function element(tag, children, properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...[children].flat());
  return node;
}

function painted(tag, part, width = "") {
  const node = element(tag, []);
  Object.assign(node.style, { background: data.colours[part], width });
  return node;
}

function draw(id, traces, { xaxis, yaxis, ...layout }) {
  const axis = { fixedrange: true, automargin: true, zeroline: false, gridcolor: css("line"), linecolor: css("line") };
  const family = getComputedStyle(document.body).fontFamily;
  Plotly.newPlot(id, traces, {
    font: { family, size: 12, color: css("quiet") },
    paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 8, r: 8, t: 14, b: 8 }, showlegend: false, dragmode: false, hovermode: "closest",
    hoverlabel: { align: "left", bgcolor: css("card"), bordercolor: css("quiet"), font: { family, color: css("ink") } },
    xaxis: { ...axis, showgrid: false, showline: true, tickangle: 0, ...xaxis, title: { text: xaxis.title, standoff: 6, font: { size: 12 } } },
    yaxis: { ...axis, tickformat: ",~r", nticks: 6, ticksuffix: " ", ...yaxis },
    ...layout,
  }, { displayModeBar: false, responsive: true });
}

function level(y, text, colour, dash, side) {
  return {
    shape: { type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color: colour, width: 1.25, dash } },
    label: { text: `${text} ${number(y)}`, xref: "paper", x: side === "left" ? 0 : 1, xanchor: side, y, yanchor: "bottom", showarrow: false, font: { color: colour } },
  };
}

function levels(c, top) {
  const found = [];
  if (c.limit && c.limit <= top) found.push(level(c.limit, "limit", css("bad"), "solid", "left"));
  if (c.watermark && c.watermark <= top) found.push(level(c.watermark, "watermark", css("accent"), "dash", c.watermark > 0.88 * c.limit ? "right" : "left"));
  return { shapes: found.map((f) => f.shape), annotations: found.map((f) => f.label) };
}

function forecastTraces(c) {
  if (!c.forecast) return [];
  const { calls, low, high, wall } = c.forecast, x = c.x.at(-1), y = c.total.at(-1);
  const text = `${asText(c.left)}<br>${asText(c.why)}`;
  return [
    { name: "range", x: [x, x + low + 1, x + high + 1, x], y: [y, wall, wall, y], mode: "lines", line: { width: 0 }, fill: "toself", fillcolor: css("range"), hoverinfo: "skip" },
    { name: "forecast", x: [x, x + calls + 1], y: [y, wall], mode: "lines", line: { color: css("quiet"), width: 1.5, dash: "dot" }, text: ["", text], hoverinfo: "text" },
  ];
}

// One bar a call. The axis names turns, unless it is all one turn, as in an agent's tool loop.
function turnAxis(c, end) {
  if (c.turn.includes(null) || c.turn[0] === c.turn.at(-1)) return { title: "call", tickformat: ",d", dtick: end - c.x[0] < 10 ? 1 : undefined };
  const gap = (end - c.x[0]) / (byId("curve").clientWidth / 44), tickvals = [], ticktext = [];
  c.x.forEach((x, i) => {
    if (c.turn[i] !== c.turn[i - 1] && (!i || x - tickvals.at(-1) >= gap)) {
      tickvals.push(x);
      ticktext.push(number(c.turn[i]));
    }
  });
  return { title: "turn", tickvals, ticktext };
}

function hoverText(c, i) {
  const parts = Object.entries(c.parts).reverse().filter(([, sizes]) => sizes[i]);
  return [
    `<b>${c.turn[i] === null ? "Call" : `Turn ${number(c.turn[i])}, call`} ${number(c.x[i])}</b>`,
    `<b>${number(c.total[i])} tokens</b>, ${SOURCES[c.source[i]]}`,
    ...parts.map(([part, sizes]) => `<span style="color:${data.colours[part]}">■</span> ${data.parts[part]} ${number(sizes[i])}`),
    ...(c.refused.includes(i) ? ["<b>Refused as too large</b>"] : []),
  ].join("<br>");
}

function eventTraces(c, lift) {
  const dropped = c.shape === "flat" ? "trimming starts" : "compaction";
  const kinds = [
    ["▼", "triangle-down", dropped, c.compactions.map(([x, y, before]) => [x, y, `${dropped}: ${number(before)} to ${number(y)} tokens`])],
    ["◆", "diamond", "big block", c.blocks.map(([x, y, size, who]) => [x, y, `big block: ${asText(who)}, ${number(size)} tokens`])],
    ["✕", "x", "refused", c.refused.map((i) => [c.x[i], c.total[i], "refused as too large"])],
  ];
  return kinds.filter((kind) => kind[3].length).map(([glyph, symbol, name, points]) => ({
    name, meta: glyph, mode: "markers", marker: { symbol, size: 9, color: css("ink") }, hoverinfo: "text",
    x: points.map((p) => p[0]), y: points.map((p) => p[1] + lift), text: points.map((p) => p[2]),
  }));
}

function drawCurve(c) {
  const peak = Math.max(...c.total, 1), span = c.x.at(-1) - c.x[0] + 1, f = c.forecast;
  const ahead = f ? Math.min(f.high + 1, Math.max(3, span * (c.limit <= NEAR * peak ? 0.8 : 0.25))) : 0;
  const reached = f ? c.total.at(-1) + (f.wall - c.total.at(-1)) * Math.min(1, ahead / (f.calls + 1)) : 0;
  const top = 1.1 * Math.max(peak, reached, ...[c.limit, c.watermark].filter((y) => y && y <= NEAR * peak));
  const end = c.x.at(-1) + ahead, dense = c.x.length > 120 || c.x.length < c.calls;
  const stack = Object.entries(c.parts).map(([part, y]) => ({
    name: part, x: c.x, y, hoverinfo: "skip",
    ...(dense
      ? { stackgroup: "parts", mode: "none", fillcolor: data.colours[part] }
      : { type: "bar", marker: { color: data.colours[part], line: { color: css("card"), width: 0.75 } } }),
  }));
  const hover = { name: "total", x: c.x, y: c.total, mode: "markers", marker: { opacity: 0 }, text: c.x.map((_, i) => hoverText(c, i)), hoverinfo: "text" };
  const events = eventTraces(c, 0.035 * top);
  const forecast = forecastTraces(c).map((trace) => ({ ...trace, hoverinfo: "skip" }));
  draw("curve", [...stack, ...forecast, hover, ...events], {
    barmode: "stack", bargap: 0.2, hovermode: "x", ...levels(c, top),
    xaxis: { range: [c.x[0] - 0.6, Math.max(end, c.x[0] + 7) + 0.6], ...turnAxis(c, end) },
    yaxis: { range: [0, top] },
  });
  byId("legend").replaceChildren(
    ...Object.keys(c.parts).map((part) => element("li", [painted("i", part), data.parts[part]])),
    ...events.map((trace) => element("li", `${trace.meta} ${trace.name}`)),
    ...(f ? [element("li", "┄ forecast, with its likely range")] : []),
  );
  const sources = [...new Set(c.source)].map((letter) => SOURCES[letter]);
  byId("curve-note").textContent = [
    `Totals are ${sources.join(", or ")}.`,
    c.limit > top ? `The limit, ${number(c.limit)} tokens, is ${number(c.limit / peak)} times the peak, and off this chart.` : "",
    c.watermark > top ? `The watermark, ${number(c.watermark)}, is above it${c.limit > top ? " too" : ""}.` : "",
    c.x.length < c.calls ? `Thinned to ${number(c.x.length)} of ${number(c.calls)} calls: the largest of each stretch, and the latest compactions.` : "",
  ].filter(Boolean).join(" ");
}

function drawOutlook(c) {
  const used = c.limit ? `The last call took ${(100 * c.total.at(-1) / c.limit).toFixed(c.total.at(-1) < c.limit / 10 ? 1 : 0)}% of the limit. ` : "";
  byId("outlook-note").textContent = used + c.why;
  if (!c.limit) return;
  const top = 1.14 * Math.max(c.limit, ...c.total), end = c.x.at(-1) + (c.forecast ? c.forecast.high + 1 : 0);
  const line = {
    name: "input", x: c.x, y: c.total, mode: c.x.length > 1 ? "lines" : "markers",
    line: { color: data.colours.history, width: 2.5 }, hovertemplate: "%{y:,} tokens<extra></extra>",
  };
  // The forecast is made in calls; where it is told in turns, so is this axis.
  const x = c.x.at(-1), turn = c.turn.at(-1), inTurns = c.forecast?.turns > 0 && turn > 0;
  const place = (call) => (!inTurns ? call : call <= x ? call * turn / x : turn + (call - x) * c.forecast.turns / c.forecast.calls);
  draw("outlook", [...forecastTraces(c), line].map((trace) => ({ ...trace, x: trace.x.map(place) })), {
    ...levels(c, top), yaxis: { range: [0, top] },
    xaxis: { title: inTurns ? "turn" : "call", tickformat: ",d", nticks: Math.min(7, end + 1), range: [0, 1.02 * place(end)] },
  });
}

function drawLatency(c) {
  const timed = c.ms.flatMap((ms, i) => (ms === null ? [] : [[c.total[i], ms]]));
  if (!timed.length) {
    byId("latency-note").textContent = "This source has no timings. A recording or Jaeger would have them.";
    return;
  }
  // Medians, since one slow call, often the first, would tilt a fitted line.
  const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
  const third = Math.floor(timed.length / 3), bySize = [...timed].sort((a, b) => a[0] - b[0]);
  const ends = [bySize.slice(0, third), bySize.slice(-third)].map((points) => [0, 1].map((k) => median(points.map((p) => p[k]))));
  const time = (ms) => (ms < 1000 ? `${ms < 10 ? ms.toFixed(1) : number(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);
  byId("latency-note").textContent = third < 2 ? "Too few calls to show a trend."
    : `A call typically took ${ends.map(([tokens, ms]) => `${time(ms)} at ${number(tokens)} tokens`).join(", and ")}.`;
  draw("latency", [{
    name: "calls", x: timed.map((p) => p[0]), y: timed.map((p) => p[1]), mode: "markers",
    marker: { color: css("accent"), size: 7, opacity: 0.7 }, hovertemplate: "%{x:,} tokens: %{y:,} ms<extra></extra>",
  }], { xaxis: { title: "input tokens", tickformat: ",d", nticks: 6 }, yaxis: { rangemode: "tozero", ticksuffix: " ms " } });
}

function fillTables(c) {
  const cell = (content, className = "") => element("td", content, { className });
  const total = Math.max(c.total.at(-1), 1);
  const parts = Object.entries(c.parts).map(([part, sizes]) => [part, sizes.at(-1)]).filter((p) => p[1]).sort((a, b) => b[1] - a[1]);
  byId("breakdown").tBodies[0].replaceChildren(...parts.map(([part, size]) => element("tr", [
    cell(data.parts[part]), cell(painted("span", part, `${100 * size / total}%`), "meter"),
    cell(size < total / 200 ? "<1%" : `${number(100 * size / total)}%`, "n"), cell(number(size), "n"),
  ])));
  const largest = c.largest.map(([position, role, tool, turn, size]) => element("tr", [
    cell(number(position)), cell(role), cell(tool || "–"), cell(turn === null ? "–" : number(turn), "n"), cell(number(size), "n"),
  ]));
  byId("largest").tBodies[0].replaceChildren(...(largest.length ? largest : [element("tr", element("td", "No message stands out.", { colSpan: 5, className: "quiet" }))]));
  const findings = [...c.findings, ...c.moreFindings.map((code) => [code, "See the findings below."])];
  byId("own-findings").replaceChildren(...findings.map(([code, evidence]) => element("li", [element("code", code), element("p", evidence)])));
}

function show(index) {
  const c = data.conversations[current = index];
  byId("title").textContent = c.id;
  byId("subtitle").textContent = [
    c.model, c.turn.at(-1) !== null && counted(c.turn.at(-1), "turn"), counted(c.calls, "call"),
    c.sideCalls && counted(c.sideCalls, "side call"), `history kept by ${c.manager}`, c.rejoined && "joined from several partial views",
  ].filter(Boolean).join(" · ");
  const growth = c.part ? ` It adds ${c.slope.replace("+", "")}${c.shape === "sawtooth" ? " in between" : ""}, mostly ${c.part}.` : "";
  const shape = c.shape === "unknown" ? "It is too early to tell its shape." : `Its shape is ${c.shape}: ${data.shapes[c.shape]}.`;
  byId("story").replaceChildren(element("strong", `${c.left}. `), shape + growth);
  if (byId("picker")) byId("picker").value = index;
  for (const row of byId("table").tBodies[0].rows) {
    if (Number(row.dataset.index) === index) row.setAttribute("aria-current", "true");
    else row.removeAttribute("aria-current");
  }
  byId("outlook").hidden = !c.limit; // first, as it decides the width of both panels
  byId("latency").hidden = c.ms.every((ms) => ms === null);
  drawCurve(c);
  drawOutlook(c);
  drawLatency(c);
  fillTables(c);
}

// A heading sorts one way, then the other, then back to worst first. What is unknown goes last.
function sortBy(heading) {
  const next = { null: "ascending", ascending: "descending" }[heading.getAttribute("aria-sort")];
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  if (next) heading.setAttribute("aria-sort", next);
  const body = byId("table").tBodies[0], sign = next === "descending" ? -1 : 1;
  const compare = (a, b) => {
    const [x, y] = [a, b].map((row) => row.cells[heading.cellIndex]);
    if (!("value" in x.dataset)) return sign * x.textContent.localeCompare(y.textContent, "en", { numeric: true });
    return !x.dataset.value - !y.dataset.value || sign * (x.dataset.value - y.dataset.value);
  };
  body.append(...[...body.rows].sort((a, b) => (next && compare(a, b)) || a.dataset.index - b.dataset.index));
}

byId("table").addEventListener("click", ({ target }) => {
  const heading = target.closest("th:has(button)"), row = target.closest("tbody tr");
  if (heading) sortBy(heading);
  if (row) {
    show(Number(row.dataset.index));
    byId("conversation").scrollIntoView();
  }
});
byId("picker")?.append(...data.conversations.map((c, index) => new Option(c.id, index)));
byId("picker")?.addEventListener("change", ({ target }) => show(Number(target.value)));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => show(current));
if (data.conversations.length) show(0);
