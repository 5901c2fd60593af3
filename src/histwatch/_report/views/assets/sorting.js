// Every table sorts by its headings.

// A cell gives its number in `data-value`, or is a number as it reads. An unknown number is NaN.
function numberIn({ dataset, textContent }) {
  return parseFloat(dataset.value ?? textContent.replace(/[$,<]/g, ""));
}

// Unknown numbers go last in both directions.
function compareCells(a, b, sign) {
  if (!a.classList.contains("n")) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  const unknownLast = Number(isNaN(numberIn(a))) - Number(isNaN(numberIn(b)));
  return unknownLast || sign * (numberIn(a) - numberIn(b)) || 0;
}

const firstOrder = new WeakMap(); // of each row

// Each click on a heading goes to the next order: ascending, descending, then the first order again.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const rows = [...body.rows];
  rows.forEach((row, index) => firstOrder.has(row) || firstOrder.set(row, index));
  rows.sort((a, b) => firstOrder.get(a) - firstOrder.get(b));
  const order = { null: "ascending", ascending: "descending" }[heading.getAttribute("aria-sort")];
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  if (order) {
    heading.setAttribute("aria-sort", order);
    const sign = order === "descending" ? -1 : 1;
    rows.sort((a, b) => compareCells(a.cells[heading.cellIndex], b.cells[heading.cellIndex], sign));
  }
  body.append(...rows);
}

function fillTable(id, rows) {
  for (const heading of byId(id).querySelectorAll("th")) heading.removeAttribute("aria-sort");
  byId(id).tBodies[0].replaceChildren(...rows);
}

for (const heading of document.querySelectorAll("thead th:not(:empty)")) {
  heading.replaceChildren(element("button", [...heading.childNodes]));
  heading.addEventListener("click", () => sortBy(heading));
}
