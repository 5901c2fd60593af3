// The table of all conversations: searching, and opening a row.

const tableRows = [...byId("table").tBodies[0].rows]; // worst first, as `data.conversations` is

const labelsOf = ({ labels, groups }) => [...labels, ...groups];
const allLabels = new Set(data.conversations.flatMap(labelsOf));

// A row stays if it has every word of the search. A whole label must match exactly, so that release=4
// does not find release=41.
function search() {
  const query = byId("search").value;
  const words = allLabels.has(query) ? [query] : query.split(/\s+/).filter(Boolean);
  data.conversations.forEach((conversation, index) => {
    const labels = labelsOf(conversation);
    const text = `${conversation.id} ${conversation.keywords} ${labels.join(" ")}`.toLowerCase();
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
  if (!target.closest("a")) target.closest("tbody tr")?.querySelector("a").click();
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
