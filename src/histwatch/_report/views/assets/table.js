// The table of all conversations: sorting and searching.

const tableRows = [...byId("table").tBodies[0].rows]; // worst first, as `data.conversations` is

// Unknown numbers go last in both directions.
function compareCells(a, b, sign) {
  const isNumeric = "value" in a.dataset;
  if (!isNumeric) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  const unknownLast = Number(a.dataset.value === "") - Number(b.dataset.value === "");
  return unknownLast || sign * (a.dataset.value - b.dataset.value);
}

// Each click on a heading goes to the next order: ascending, descending, then worst first again.
function sortBy(heading) {
  const order = { null: "ascending", ascending: "descending" }[heading.getAttribute("aria-sort")];
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  const rows = [...tableRows];
  if (order) {
    heading.setAttribute("aria-sort", order);
    const sign = order === "descending" ? -1 : 1;
    rows.sort((a, b) => compareCells(a.cells[heading.cellIndex], b.cells[heading.cellIndex], sign));
  }
  byId("table").tBodies[0].append(...rows);
}

const allLabels = new Set(data.conversations.flatMap(({ labels }) => labels));

// A row stays if it has every word of the search. A whole label must match exactly, so that release=4
// does not find release=41.
function search() {
  const query = byId("search").value;
  const words = allLabels.has(query) ? [query] : query.split(/\s+/).filter(Boolean);
  data.conversations.forEach(({ id, keywords, labels }, index) => {
    const text = `${id} ${keywords} ${labels.join(" ")}`.toLowerCase();
    const has = (word) => (allLabels.has(word) ? labels.includes(word) : text.includes(word.toLowerCase()));
    tableRows[index].hidden = !words.every(has);
  });
  const found = tableRows.filter((row) => !row.hidden).length;
  const matches = `${number(found)} of ${counted(tableRows.length, "conversation")} ${found === 1 ? "matches" : "match"}.`;
  byId("matches").textContent = words.length ? matches : "";
}

function searchFor(text) {
  byId("search").value = text;
  search();
  byId("search").focus({ preventScroll: true });
  byId("all").scrollIntoView();
}

byId("table").addEventListener("click", ({ target }) => {
  const heading = target.closest("th:has(button)");
  if (heading) sortBy(heading);
  else if (!target.closest("a")) target.closest("tbody tr")?.querySelector("a").click();
});
byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return; // Enter also ends the typing of a Chinese word
  const exact = data.conversations.findIndex(({ id }) => id === byId("search").value.trim());
  const row = tableRows[exact] ?? byId("table").querySelector("tbody tr:not([hidden])");
  row?.querySelector("a").click();
});
byId("skip").addEventListener("click", () => byId("after-table").focus());
for (const button of document.querySelectorAll("[data-search]")) {
  button.addEventListener("click", () => searchFor(button.dataset.search));
}
