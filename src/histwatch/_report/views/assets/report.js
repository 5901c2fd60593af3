// Showing one conversation. The address says which, so that a link, a reload and Back all agree.
// details.py writes each of `data.conversations`.

function chosen() {
  const address = new URLSearchParams(location.hash.slice(1));
  const id = address.get("conversation");
  const index = data.conversations.findIndex((conversation) => conversation.id === id);
  const conversation = data.conversations[Math.max(index, 0)];
  const agent = conversation.curves.find((curve) => curve.agent === address.get("agent"));
  return { conversation, curve: agent ?? conversation.curves[0], isMissing: id !== null && index < 0 };
}

function addressOf(conversation, curve = conversation.curves[0]) {
  const address = new URLSearchParams({ conversation: conversation.id });
  if (curve !== conversation.curves[0]) address.set("agent", curve.agent);
  return `#${address}`;
}

function fillHead(conversation, curve) {
  byId("title").textContent = conversation.shortId;
  byId("whole-id").value = conversation.id;
  byId("whole-id").hidden = conversation.id === conversation.shortId;
  byId("copy").textContent = "Copy id";
  byId("subtitle").textContent = curve.subtitle;
  byId("site").hidden = !curve.site;
  byId("site").lastElementChild.textContent = curve.site;
  byId("labels").replaceChildren(...conversation.labels.map((label) => element("button", label, {
    className: "tag", title: "Find conversations with this label", onclick: () => searchFor(label),
  })));
  byId("story").replaceChildren(element("strong", `${curve.outlook}. `), curve.story);
  byId("arithmetic").textContent = curve.arithmetic;
}

function fillAgents(conversation, shown) {
  const hadFocus = byId("agents").contains(document.activeElement);
  const links = conversation.curves.map((curve) => {
    const link = element("a", curve.agent, { href: addressOf(conversation, curve) });
    setCurrent(link, curve === shown);
    return link;
  });
  byId("agents").hidden = links.length < 2;
  byId("agents").replaceChildren("Each agent has its own history:", ...links);
  if (hadFocus) byId("agents").querySelector("[aria-current]").focus();
}

function fillFindings({ findings, moreFindings }) {
  const items = findings.map(({ code, title, evidence, fix, facts, stopped }) => element("li", [
    element("div", [element("code", code), ...(stopped ? [element("span", "stopped", { className: "quiet small" })] : [])]),
    element("div", [element("p", [element("strong", title), ` ${evidence} ${fix}`]), element("p", facts, { className: "quiet small" })]),
  ]));
  for (const code of moreFindings) items.push(element("li", [element("code", code), element("p", "See the findings below.")]));
  byId("own-findings").replaceChildren(...items);
}

function drawCharts() {
  const { curve } = chosen();
  drawCurve(curve);
  drawPanels(curve);
}

function show() {
  const { conversation, curve, isMissing } = chosen();
  const index = data.conversations.indexOf(conversation);
  byId("missing").hidden = !isMissing;
  byId("picker").value = index;
  tableRows.forEach((row, i) => setCurrent(row, i === index));
  fillHead(conversation, curve);
  fillAgents(conversation, curve);
  fillFindings(curve);
  drawCharts();
  offerPrompts(curve.prompts);
}

function goToConversation() {
  byId("title").focus({ preventScroll: true });
  byId("conversation").scrollIntoView();
}

async function copyId() {
  try {
    await navigator.clipboard.writeText(chosen().conversation.id);
    byId("copy").textContent = "Copied";
  } catch {
    // The browser allows no copying here, so the id is selected for the reader to copy.
    byId("whole-id").hidden = false;
    byId("whole-id").select();
  }
}

for (const link of document.querySelectorAll("a[data-index]")) {
  link.href = addressOf(data.conversations[link.dataset.index]);
  link.addEventListener("click", goToConversation);
}
byId("picker").append(...data.conversations.map(({ shortId }, index) => new Option(shortId, index)));
byId("picker").addEventListener("change", ({ target }) => {
  location.hash = addressOf(data.conversations[target.value]);
});
byId("copy").addEventListener("click", copyId);
addEventListener("hashchange", show);
keepChartsFitting(drawCharts);
show();
if (location.hash) byId("conversation").scrollIntoView();
