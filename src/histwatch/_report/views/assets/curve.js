// The main chart: one bar for each call, stacked by part.

const TOKEN_SOURCES = {
  r: "reported by the provider",
  c: "counted with the model's vocabulary",
  e: "estimated",
  u: "of unknown origin",
};
// A limit or watermark above this many times the peak is left off the chart: it would flatten the curve.
const MAX_TIMES_PEAK = 2.5;
const MAX_BARS = 120;
const MAX_SHADED_TURNS = 60;
const PIXELS_PER_DIGIT = 7;

function swatch(tag, part, width = "") {
  const node = element(tag, []);
  Object.assign(node.style, { background: data.colours[part], width });
  return node;
}

function forecastTraces(conversation) {
  if (!conversation.forecast) return [];
  const { calls, low, high, largestInput } = conversation.forecast;
  const x = conversation.x.at(-1);
  const y = conversation.total.at(-1);
  const text = `${asText(conversation.outlook)}<br>${asText(conversation.outlookDetail)}`;
  return [
    {
      name: "range", x: [x, x + low + 1, x + high + 1, x], y: [y, largestInput, largestInput, y],
      mode: "lines", line: { width: 0 }, fill: "toself", fillcolor: css("range"), hoverinfo: "skip",
    },
    {
      name: "forecast", x: [x, x + calls + 1], y: [y, largestInput],
      mode: "lines", line: { color: css("quiet"), width: 1.5, dash: "dot" }, text: ["", text], hoverinfo: "text",
    },
  ];
}

// Each turn with the places of its first and last call. It is empty if a call's turn is not known.
function turnsOf({ x: places, turn: turns }) {
  if (turns.includes(null)) return [];
  const spans = [];
  places.forEach((x, i) => {
    if (turns[i] === turns[i - 1]) spans.at(-1).last = x;
    else spans.push({ turn: turns[i], first: x, last: x });
  });
  return spans;
}

// Each turn is named under the middle of its calls. With only one turn, as in an agent's tool loop, the
// axis counts calls.
function turnAxis(turns, range) {
  const span = range[1] - range[0];
  if (turns.length < 2) {
    const title = turns.length ? `call (all in turn ${number(turns[0].turn)})` : "call";
    return { title, tickformat: ",d", dtick: span < 12 ? 1 : undefined };
  }
  const pixelsPerCall = (byId("curve").clientWidth - 60) / span;
  const labelWidth = PIXELS_PER_DIGIT * number(turns.at(-1).turn).length;
  const smallestGap = (turns.length < 10 ? labelWidth - 1 : labelWidth + 10) / pixelsPerCall;
  const tickvals = [];
  const ticktext = [];
  for (const { turn, first, last } of turns) {
    const middle = (first + last) / 2;
    if (!tickvals.length || middle - tickvals.at(-1) >= smallestGap) {
      tickvals.push(middle);
      ticktext.push(number(turn));
    }
  }
  return { title: "turn", tickvals, ticktext };
}

// A turn that has several calls is shaded. The outline keeps two such turns apart.
function turnBands(turns) {
  if (turns.length > MAX_SHADED_TURNS) return [];
  return turns.filter(({ first, last }) => last > first).map(({ first, last }) => ({
    type: "rect", layer: "below", yref: "paper", y0: 0, y1: 1, x0: first - 0.5, x1: last + 0.5,
    line: { width: 3, color: css("card") }, fillcolor: css("band"),
  }));
}

function callName({ turn, x }, i) {
  return `${turn[i] === null ? "Call" : `Turn ${number(turn[i])}, call`} ${number(x[i])}`;
}

// All that the pointer can find out about a call, as one line for readers who use the keyboard.
function callInWords(conversation, i) {
  const x = conversation.x[i];
  const parts = Object.entries(conversation.parts).filter(([, sizes]) => sizes[i]);
  const compaction = conversation.compactions.find((marker) => marker.x === x);
  return [
    `${callName(conversation, i)}: ${number(conversation.total[i])} tokens`,
    parts.map(([part, sizes]) => `${data.parts[part]} ${number(sizes[i])}`).join(", "),
    compaction && `compacted from ${number(compaction.before)} tokens`,
    ...conversation.largeMessages.filter((marker) => marker.x === x).map(({ what, tokens }) => `${what}: ${number(tokens)} tokens`),
    conversation.refused.includes(i) && "refused as too large",
    conversation.firstToken[i] != null && `first token after ${duration(conversation.firstToken[i])}`,
    conversation.ms[i] != null && `took ${duration(conversation.ms[i])}`,
  ].filter(Boolean).join(" · ");
}

function pointAt(conversation, i) {
  byId("readout").textContent = callInWords(conversation, i);
  const curveNumber = byId("curve").data.findIndex(({ name }) => name === "total");
  Plotly.Fx.hover("curve", [{ curveNumber, pointNumber: i }]);
}

function followArrowKeys(conversation) {
  const last = conversation.x.length - 1;
  let i = last;
  byId("readout").textContent = "";
  byId("curve").onfocus = () => byId("curve").matches(":focus-visible") && pointAt(conversation, i);
  byId("curve").onblur = () => Plotly.Fx.unhover("curve");
  byId("curve").onkeydown = (event) => {
    const next = { ArrowLeft: Math.max(i - 1, 0), ArrowRight: Math.min(i + 1, last), Home: 0, End: last }[event.key];
    if (next === undefined || event.altKey || event.metaKey) return; // with these, the arrows go back and forward
    event.preventDefault();
    i = next;
    pointAt(conversation, i);
  };
}

function hoverText(conversation, i) {
  const lines = [
    `<b>${callName(conversation, i)}</b>`,
    `<b>${number(conversation.total[i])} tokens</b>, ${TOKEN_SOURCES[conversation.source[i]]}`,
  ];
  for (const [part, sizes] of Object.entries(conversation.parts).reverse()) {
    if (sizes[i]) lines.push(`<span style="color:${data.colours[part]}">■</span> ${data.parts[part]} ${number(sizes[i])}`);
  }
  if (conversation.refused.includes(i)) lines.push("<b>Refused as too large</b>");
  return lines.join("<br>");
}

function partTraces(conversation) {
  const { x } = conversation;
  const asAreas = x.length > MAX_BARS || x.length < conversation.calls;
  return Object.entries(conversation.parts).map(([part, y]) => {
    const color = data.colours[part];
    const trace = { name: part, x, y, hoverinfo: "skip" };
    if (asAreas) return { ...trace, stackgroup: "parts", mode: "none", fillcolor: color };
    return { ...trace, type: "bar", marker: { color, line: { color: css("card"), width: 0.75 } } };
  });
}

function markerTraces(conversation, lift) {
  const compaction = conversation.shape === "flat" ? "trimming starts" : "compaction";
  const kinds = [
    {
      name: compaction, glyph: "▼", symbol: "triangle-down", points: conversation.compactions,
      describe: ({ before, y }) => `${compaction}: ${number(before)} to ${number(y)} tokens`,
    },
    {
      name: "large message", glyph: "◆", symbol: "diamond", points: conversation.largeMessages,
      describe: ({ what, tokens }) => `${asText(what)}: ${number(tokens)} tokens`,
    },
    {
      name: "refused", glyph: "✕", symbol: "x",
      points: conversation.refused.map((i) => ({ x: conversation.x[i], y: conversation.total[i] })),
      describe: () => "refused as too large",
    },
  ];
  return kinds.filter(({ points }) => points.length).map(({ name, glyph, symbol, points, describe }) => ({
    name, meta: glyph, mode: "markers", marker: { symbol, size: 9, color: css("ink") }, hoverinfo: "text",
    x: points.map(({ x }) => x), y: points.map(({ y }) => y + lift), text: points.map(describe),
  }));
}

// How far the chart goes to the right and up. It shows only the start of a long forecast.
function curveExtent({ x, total, limit, watermark, forecast }, peak) {
  const nearLines = [limit, watermark].filter((y) => y && y <= MAX_TIMES_PEAK * peak);
  let callsAhead = 0;
  let forecastTop = 0;
  if (forecast) {
    const span = x.at(-1) - x[0] + 1;
    const shareAhead = nearLines.includes(limit) ? 0.8 : 0.25;
    callsAhead = Math.min(forecast.high + 1, Math.max(3, span * shareAhead));
    const shareShown = Math.min(1, callsAhead / (forecast.calls + 1));
    forecastTop = total.at(-1) + (forecast.largestInput - total.at(-1)) * shareShown;
  }
  return { end: x.at(-1) + callsAhead, top: 1.1 * Math.max(peak, forecastTop, ...nearLines) };
}

function curveNote({ source, limit, watermark, x, calls, partsNote }, peak, top) {
  const sources = [...new Set(source)].map((letter) => TOKEN_SOURCES[letter]);
  const sentences = [`Totals are ${sources.join(", or ")}.`];
  if (partsNote) sentences.push(partsNote);
  if (limit > top) {
    sentences.push(`The limit, ${number(limit)} tokens, is ${number(limit / peak)} times the peak, so it is not on this chart.`);
  }
  if (watermark > top) sentences.push(`The watermark, ${number(watermark)} tokens, is above this chart.`);
  if (x.length < calls) {
    sentences.push(`The chart shows ${number(x.length)} of ${number(calls)} calls: the largest of each group of calls. Only the latest compactions are marked.`);
  }
  return sentences.join(" ");
}

function drawCurve(conversation) {
  const { x, total } = conversation;
  const peak = Math.max(...total, 1);
  const { end, top } = curveExtent(conversation, peak);
  const hover = {
    name: "total", x, y: total, mode: "markers", marker: { opacity: 0 },
    text: x.map((_, i) => hoverText(conversation, i)), hoverinfo: "text",
  };
  const markers = markerTraces(conversation, 0.035 * top);
  const forecast = forecastTraces(conversation).map((trace) => ({ ...trace, hoverinfo: "skip" }));
  const turns = turnsOf(conversation);
  const bands = turnBands(turns);
  const range = [x[0] - 0.6, Math.max(end, x[0] + 7) + 0.6];
  const lines = limitLines(conversation, top);
  draw("curve", [...partTraces(conversation), ...forecast, hover, ...markers], {
    barmode: "stack",
    bargap: 0.2,
    hovermode: "x",
    shapes: [...bands, ...lines.shapes],
    annotations: lines.annotations,
    xaxis: { range, ...turnAxis(turns, range) },
    yaxis: { range: [0, top] },
  });
  const legend = [
    ...Object.keys(conversation.parts).map((part) => [swatch("i", part), data.parts[part]]),
    ...markers.map((trace) => `${trace.meta} ${trace.name}`),
  ];
  if (bands.length) legend.push([element("i", [], { className: "band" }), "one turn with several calls"]);
  if (conversation.forecast) legend.push("┄ forecast, with its likely range");
  byId("legend").replaceChildren(...legend.map((entry) => element("li", entry)));
  byId("curve-note").textContent = curveNote(conversation, peak, top);
  followArrowKeys(conversation);
}
