// Small tools for every page. Text from the data is only ever added as text.

const data = JSON.parse(document.getElementById("data").textContent);

const byId = (id) => document.getElementById(id);
const number = (value) => Math.round(value).toLocaleString("en-US");
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

function element(tag, children, properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...[children].flat());
  return node;
}

const cell = (content, className = "") => element("td", content, { className });

function setCurrent(node, isCurrent) {
  if (isCurrent) node.setAttribute("aria-current", "true");
  else node.removeAttribute("aria-current");
}

function duration(ms) {
  if (ms < 10) return `${ms.toFixed(1)} ms`;
  if (ms < 1000) return `${number(ms)} ms`;
  return `${(ms / 1000).toFixed(1)} s`;
}
