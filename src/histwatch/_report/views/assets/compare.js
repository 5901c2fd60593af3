// Both runs' curves on one chart.

const MOST_MARKERS = 40;

const hasSeveral = (points) => points.some(({ conversations }) => conversations > 1);

// The band from the smallest conversation to the largest.
function rangeTraces(points, color) {
  if (!hasSeveral(points)) return [];
  const edge = { x: points.map((point) => point.number), mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  return [
    { ...edge, y: points.map(({ smallest }) => smallest) },
    { ...edge, y: points.map(({ largest }) => largest), fill: "tonexty", fillcolor: `${color}22` },
  ];
}

function lineTrace(name, points, line) {
  const among = ({ conversations }) => (hasSeveral(points) ? `, ${counted(conversations, "conversation")}` : "");
  return {
    name, line,
    x: points.map((point) => point.number),
    y: points.map(({ tokens }) => tokens),
    text: points.map(among),
    mode: points.length <= MOST_MARKERS ? "lines+markers" : "lines",
    marker: { size: 5 },
    hovertemplate: `${name}: %{y:,} tokens%{text}<extra></extra>`,
  };
}

function leftOutBands({ compared }, first, last) {
  if (!compared) return [];
  const [from, to] = compared;
  const stretches = [];
  if (first < from) stretches.push([first - 0.5, from - 0.5]);
  if (to < last) stretches.push([to + 0.5, last + 0.5]);
  return stretches.map(([x0, x1]) => ({
    type: "rect", layer: "below", yref: "paper", x0, x1, y0: 0, y1: 1, fillcolor: css("band"), line: { width: 0 },
  }));
}

function drawCurves() {
  const { unit, before, after } = data.chart;
  const points = [...before, ...after];
  const first = Math.min(before[0].number, after[0].number);
  const last = Math.max(before.at(-1).number, after.at(-1).number);
  const top = 1.14 * points.reduce((most, { largest }) => Math.max(most, largest), 1);
  const bands = leftOutBands(data.chart, first, last);
  const limits = limitLines(data.chart, top);
  byId("left-out").hidden = !bands.length;
  byId("curves-note").textContent = [
    unit === "turn" ? "The input tokens of each turn's largest call." : "The input tokens of each call.",
    hasSeveral(points) ? "A line is the average of a run's conversations, and its band goes from the smallest to the largest." : "",
  ].join(" ");
  draw("chart", [
    ...rangeTraces(before, css("warn")),
    ...rangeTraces(after, css("accent")),
    lineTrace("after", after, { color: css("accent"), width: 2.5 }),
    lineTrace("before", before, { color: css("warn"), width: 2.5, dash: "dot" }), // on top, so both show where they meet
  ], {
    shapes: [...bands, ...limits.shapes],
    annotations: limits.annotations,
    hovermode: "x unified",
    xaxis: { title: unit, tickformat: ",d", nticks: Math.min(10, last - first + 2), range: [first - 0.5, last + 0.5] },
    yaxis: { range: [0, top] },
  });
}

if (data.chart) {
  drawCurves();
  keepChartsFitting(drawCurves);
}
