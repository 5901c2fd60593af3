// What all charts share: their look, the lines for limits, and following the theme and the printer.

const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// plotly.js reads its labels as HTML.
const asText = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

function draw(id, traces, { xaxis, yaxis, ...layout }) {
  const axis = { fixedrange: true, automargin: true, zeroline: false, gridcolor: css("line"), linecolor: css("line") };
  const family = getComputedStyle(document.body).fontFamily;
  const title = { text: xaxis.title, standoff: 6, font: { size: 12 } };
  Plotly.newPlot(id, traces, {
    font: { family, size: 12, color: css("quiet") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 8, r: 8, t: 14, b: 8 },
    showlegend: false,
    dragmode: false,
    hovermode: "closest",
    hoverlabel: { align: "left", bgcolor: css("card"), bordercolor: css("quiet"), font: { family, color: css("ink") } },
    xaxis: { ...axis, showgrid: false, showline: true, tickangle: 0, ...xaxis, title },
    yaxis: { ...axis, tickformat: ",~r", nticks: 6, ticksuffix: " ", ...yaxis },
    ...layout,
  }, { displayModeBar: false });
  makeScalable(byId(id));
}

function limitLines({ limit, watermark }, top) {
  const watermarkSide = watermark > 0.88 * limit ? "right" : "left"; // so that the labels do not overlap
  const lines = [
    { y: limit, name: "limit", color: css("bad"), dash: "solid", side: "left" },
    { y: watermark, name: "watermark", color: css("accent"), dash: "dash", side: watermarkSide },
  ].filter(({ y }) => y && y <= top);
  return {
    shapes: lines.map(({ y, color, dash }) => ({
      type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color, width: 1.25, dash },
    })),
    annotations: lines.map(({ y, name, color, side }) => ({
      text: `${name} ${number(y)}`, font: { color }, showarrow: false,
      xref: "paper", x: side === "left" ? 0 : 1, xanchor: side, y, yanchor: "bottom",
    })),
  };
}

// With a viewBox, the style sheet can shrink a chart to fit paper of any width.
function makeScalable(chart) {
  for (const svg of chart.querySelectorAll(".main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
  }
}

// A chart takes its colours and its width when it is drawn, so it must be drawn again when they change.
function keepChartsFitting(redraw) {
  let folded = [];
  function setPrinting(isPrinting) {
    document.documentElement.classList.toggle("printing", isPrinting);
    if (isPrinting) folded = [...document.querySelectorAll(".fold:not([open])")]; // paper cannot unfold them
    for (const fold of folded) fold.open = isPrinting;
    redraw();
  }
  let width = innerWidth;
  addEventListener("resize", () => {
    if (innerWidth !== width) redraw();
    width = innerWidth;
  });
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}
