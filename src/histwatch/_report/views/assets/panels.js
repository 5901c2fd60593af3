// The panels below the main chart.

function drawOutlook(conversation) {
  const { x, total, limit, forecast, shareOfLimit } = conversation;
  const used = shareOfLimit && `The last call had ${number(total.at(-1))} tokens, ${shareOfLimit}.`;
  const wasRefused = conversation.refused.includes(x.length - 1);
  byId("outlook-note").textContent = `${used} ${used && wasRefused ? "It was refused." : conversation.outlookDetail}`;
  if (!limit) return;
  const lastCall = x.at(-1);
  const lastTurn = conversation.turn.at(-1);
  const top = 1.14 * Math.max(limit, ...total);
  const end = lastCall + (forecast ? forecast.high + 1 : 0);
  const line = {
    name: "input", x, y: total, mode: x.length > 1 ? "lines" : "markers",
    line: { color: data.colours.history, width: 2.5 }, hovertemplate: "%{y:,} tokens<extra></extra>",
  };
  // The forecast is made in calls. If the text gives it in turns, this axis uses turns too.
  const inTurns = forecast?.turns > 0 && lastTurn > 0;
  function place(call) {
    if (!inTurns) return call;
    if (call <= lastCall) return call * lastTurn / lastCall;
    return lastTurn + (call - lastCall) * forecast.turns / forecast.calls;
  }
  const traces = [...forecastTraces(conversation), line].map((trace) => ({ ...trace, x: trace.x.map(place) }));
  draw("outlook", traces, {
    ...limitLines(conversation, top),
    xaxis: { title: inTurns ? "turn" : "call", tickformat: ",d", nticks: Math.min(7, end + 1), range: [0, 1.02 * place(end)] },
    yaxis: { range: [0, top] },
  });
}

// Each of these panels is a dot for each call, placed by its input size and by a time.
function drawTimes(id, trend, times, { total }) {
  const calls = times.map((ms, i) => ({ ms, tokens: total[i] })).filter(({ ms }) => ms !== null);
  if (!calls.length) return;
  byId(`${id}-note`).textContent = trend || "Too few calls to show a trend.";
  const dots = {
    name: "calls", x: calls.map(({ tokens }) => tokens), y: calls.map(({ ms }) => ms), mode: "markers",
    marker: { color: css("accent"), size: 7, opacity: 0.7 }, hovertemplate: "%{x:,} tokens: %{y:,} ms<extra></extra>",
  };
  draw(id, [dots], {
    xaxis: { title: "input tokens", tickformat: ",d", nticks: 6 },
    yaxis: { rangemode: "tozero", ticksuffix: " ms " },
  });
}

function fillParts(conversation) {
  const total = Math.max(conversation.total.at(-1), 1);
  const parts = Object.entries(conversation.parts)
    .map(([part, sizes]) => ({ part, tokens: sizes.at(-1), percent: 100 * sizes.at(-1) / total }))
    .filter(({ tokens }) => tokens)
    .sort((a, b) => b.tokens - a.tokens);
  fillTable("breakdown", parts.map(({ part, tokens, percent }) => element("tr", [
    cell(data.parts[part]),
    cell(swatch("span", part, `${percent}%`), "meter"),
    cell(percent < 0.5 ? "<1%" : `${number(percent)}%`, "n"),
    cell(number(tokens), "n"),
  ])));
}

function fillLargest(conversation) {
  const rows = conversation.largest.map(({ position, role, tool, turn, tokens }) => element("tr", [
    cell(number(position)),
    cell(role),
    cell(tool || "–"),
    cell(turn === null ? "–" : number(turn), "n"),
    cell(number(tokens), "n"),
  ]));
  fillTable("largest", rows);
}

function fillTools({ tools }) {
  fillTable("own-tools", tools.map(({ name, unused, schema, results }) => element("tr", [
    cell(unused ? [name, " ", element("span", "not used here", { className: "tag" })] : name),
    cell(number(schema), "n"),
    cell(number(results), "n"),
  ])));
}

function drawPanels(conversation) {
  // Hide panels before drawing, because that decides how wide the charts are.
  byId("outlook").hidden = !conversation.limit;
  byId("first-token").parentNode.hidden = !conversation.firstToken.length;
  byId("latency").parentNode.hidden = !conversation.ms.length;
  byId("breakdown").parentNode.hidden = Boolean(conversation.partsNote);
  byId("largest").parentNode.hidden = !conversation.largest.length;
  byId("own-tools").parentNode.hidden = !conversation.tools.length;
  if (!byId("more").open) return; // they are drawn when the reader unfolds them
  drawOutlook(conversation);
  drawTimes("first-token", conversation.firstTokenTrend, conversation.firstToken, conversation);
  drawTimes("latency", conversation.wholeCallTrend, conversation.ms, conversation);
  fillParts(conversation);
  fillLargest(conversation);
  fillTools(conversation);
}
