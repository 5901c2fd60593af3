// Showing one conversation. The address says which, so that a link, a reload and Back all agree.
// details.py writes each of `data.conversations`.

// The address of a section, such as #findings, leaves the conversation as it is.
let address = new URLSearchParams();

function readAddress() {
  if (!byId(location.hash.slice(1))) address = new URLSearchParams(location.hash.slice(1));
}

function chosen() {
  const id = address.get("conversation");
  const index = data.conversations.findIndex((conversation) => conversation.id === id);
  const conversation = data.conversations[Math.max(index, 0)];
  const agent = conversation.curves.find((curve) => curve.agent === address.get("agent"));
  return { conversation, curve: agent ?? conversation.curves[0], isMissing: id !== null && index < 0 };
}

function addressOf(conversation, curve = conversation.curves[0], turn = null) {
  const parts = new URLSearchParams({ conversation: conversation.id });
  if (curve !== conversation.curves[0]) parts.set("agent", curve.agent);
  if (turn !== null) parts.set("turn", turn);
  return `#${parts}`;
}

// In "turn 7" or "turns 3 to 9", each number whose prompt is on the page links to its changes.
function withTurnLinks(facts, conversation, curve) {
  const place = /Where: (turns? [\d,]*\d)(?:( to )([\d,]*\d))?/.exec(facts);
  if (!place || !curve.prompts) return [facts];
  const linked = (text) => {
    const turn = Number(text.replace(/\D/g, ""));
    if (!curve.prompts.turns.some((each) => each.turn === turn)) return text;
    return element("a", text, { href: addressOf(conversation, curve, turn) });
  };
  const [whole, first, between, last] = place;
  const turns = last ? [linked(first), between, linked(last)] : [linked(first)];
  return [facts.slice(0, place.index), "Where: ", ...turns, facts.slice(place.index + whole.length)];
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
  byId("agents").replaceChildren("Each agent or chat has its own history:", ...links);
  if (hadFocus) byId("agents").querySelector("[aria-current]").focus();
}

// A finding that stands among the top causes is only named here.
function fillFindings(conversation, curve) {
  const items = curve.findings.filter(({ isTold }) => !isTold).map(({ code, title, evidence, fix, facts, stopped }) => element("li", [
    element("div", [element("code", code), ...(stopped ? [element("span", "stopped", { className: "quiet small" })] : [])]),
    element("div", [
      element("p", [element("strong", title), ` ${evidence} ${fix}`]),
      element("p", withTurnLinks(facts, conversation, curve), { className: "quiet small" }),
    ]),
  ]));
  const named = [...curve.findings.filter(({ isTold }) => isTold).map(({ code }) => code), ...curve.moreFindings];
  if (named.length) {
    const link = element("a", "top causes", { href: "#findings" });
    items.push(element("li", element("p", ["Among the ", link, ": ", element("code", named.join(", "))]), { className: "named" }));
  }
  byId("own-findings").replaceChildren(...items);
}

function drawCharts() {
  const { curve } = chosen();
  drawCurve(curve);
  drawPanels(curve);
}

function show() {
  readAddress();
  const { conversation, curve, isMissing } = chosen();
  const index = data.conversations.indexOf(conversation);
  byId("missing").hidden = !isMissing;
  byId("picker").value = index;
  tableRows.forEach((row, i) => setCurrent(row, i === index));
  fillHead(conversation, curve);
  fillAgents(conversation, curve);
  fillFindings(conversation, curve);
  drawCharts();
  offerPrompts(curve.prompts, address.get("turn"));
}

function goToConversation() {
  const toTurn = address.has("turn") && byId("prompts");
  byId(toTurn ? "prompt-turn" : "title").focus({ preventScroll: true });
  byId(toTurn ? "prompts" : "conversation").scrollIntoView();
}

// The place of a link is kept before the address changes, so that Back returns to it. A scroll position
// would not do, because the conversation that is shown changes the height of the page.
function follow(event) {
  const link = event.target.closest("a[href^='#conversation=']");
  if (!link || link.closest("#agents") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState({ link: fixedLinks.indexOf(link), top: link.getBoundingClientRect().top }, "");
  history.pushState(null, "", link.hash);
  show();
  goToConversation();
}

function goBack() {
  show();
  const link = fixedLinks[history.state?.link];
  if (!link) return;
  // The browser restores its own position after this event.
  requestAnimationFrame(() => {
    link.focus({ preventScroll: true });
    scrollBy(0, link.getBoundingClientRect().top - history.state.top);
  });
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
}
for (const facts of document.querySelectorAll("[data-facts-of]")) {
  const conversation = data.conversations[facts.dataset.factsOf];
  const curve = conversation.curves.find(({ findings }) => findings.some(({ code, isTold }) => isTold && code === facts.dataset.code));
  if (curve) facts.replaceChildren(...withTurnLinks(facts.textContent, conversation, curve));
}
const fixedLinks = [...document.querySelectorAll("a[href^='#conversation=']")];
document.addEventListener("click", follow);
byId("more").addEventListener("toggle", drawCharts);
byId("picker").append(...data.conversations.map(({ shortId }, index) => new Option(shortId, index)));
byId("picker").addEventListener("change", ({ target }) => {
  location.hash = addressOf(data.conversations[target.value]);
});
byId("copy").addEventListener("click", copyId);
addEventListener("popstate", goBack);
keepChartsFitting(drawCharts);
show();
if (address.has("conversation")) goToConversation();
