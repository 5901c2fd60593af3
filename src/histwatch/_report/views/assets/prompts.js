// The text of a curve's prompts, turn by turn. prompt.py writes it, and only if the user asks.

function messageItem(row, isOpen) {
  const [kind, label, textIndex] = data.promptRows[row];
  const text = data.promptTexts[textIndex];
  const summary = element("summary", [
    element("span", label),
    element("span", text.slice(0, 200), { className: "preview quiet" }),
  ]);
  const lines = kind === "edited" ? text.split("\n").map(editedLine) : text;
  return element("details", [summary, element("pre", lines)], { className: kind, open: isOpen });
}

function editedLine(line) {
  return element(line.startsWith("+") ? "ins" : "del", `${line}\n`);
}

function showPrompt(turns) {
  const turn = turns[byId("prompt-turn").value];
  const onlyChanges = byId("prompt-changes").checked;
  const rows = onlyChanges ? turn.changes : turn.messages;
  byId("prompt-note").textContent = [turn.size, onlyChanges ? turn.summary : ""].join(" ");
  byId("prompt-messages").replaceChildren(...rows.map((row) => messageItem(row, onlyChanges)));
}

function offerPrompts(prompts, askedTurn) {
  if (!byId("prompts")) return;
  const { turns, note, opensAt } = prompts;
  byId("prompts-left-out").textContent = note;
  byId("prompt-view").hidden = !turns.length;
  if (!turns.length) return;
  byId("prompt-turn").replaceChildren(...turns.map(({ name }, index) => new Option(name, index)));
  const asked = turns.findLastIndex(({ turn }) => String(turn) === askedTurn);
  if (asked >= 0) byId("prompt-changes").checked = true;
  byId("prompt-turn").value = asked >= 0 ? asked : opensAt ?? turns.length - 1; // where the worst finding began
  byId("prompt-choice").onchange = () => showPrompt(turns);
  showPrompt(turns);
}
