// The panel that shows one cell, and offers the other cells of its tile.

const CHOICES_AT_ONCE = 200;
const MAX_FINDINGS = 5;
const panel = byId("panel");

function openPanel(group, first) {
  const worstAtTop = (a, b) => worstFirst.indexOf(a.status) - worstFirst.indexOf(b.status);
  const ordered = group.length > 1 ? [...group].sort(worstAtTop) : [];
  const twins = new Set(group.map((cell) => cell.env)).size > 1;
  byId("choices").replaceChildren();
  offer(ordered, twins);
  showCell(first);
  if (!panel.open) panel.showModal();
  panel.scrollTop = 0;
}

// Shows one test, above the cell that ran it. Of the cell's findings, only the test's are shown.
function openTest(cell, { name, status, message, notes, findings }) {
  openPanel([cell], { ...cell, findings });
  byId("panel-title").textContent = name;
  const title = element("b", "", `${data.marks[status].sign} ${status}`);
  const parts = [
    element("p", `outcome ${status}`, title, notes.join(" · ")),
    message && element("pre", "message", message),
    element("h3", "", `The whole cell: ${cell.label.label}`),
  ];
  byId("detail").prepend(...parts.filter(Boolean));
}

function offer(group, twins) {
  for (const cell of group.slice(0, CHOICES_AT_ONCE)) {
    const name = twins ? `${cell.label.label} (${cell.env.backend})` : cell.label.label;
    const choice = element("button", "", sign(cell.status), name);
    choice.ariaLabel = `${name}: ${cell.status === "not_run" ? "predicted" : cell.status}`;
    choice.dataset.index = cell.index;
    choice.onclick = () => showCell(cell);
    byId("choices").append(choice);
  }
  const rest = group.slice(CHOICES_AT_ONCE);
  if (!rest.length) return;
  const more = element("button", "link", `${counted(rest.length, "more cell")}…`);
  more.onclick = () => {
    offer(rest, twins);
    more.nextElementSibling.focus();
    more.remove();
  };
  byId("choices").append(more);
}

function showCell(cell) {
  for (const choice of byId("choices").children) {
    choice.ariaCurrent = String(choice.dataset.index === String(cell.index));
  }
  byId("panel-title").textContent = cell.label.label;
  byId("panel-place").textContent = `${cell.env.name} on ${cell.gpu.title}`;
  // As `repeat_command` in commands.py joins them.
  const { command: start, words } = cell.env;
  const command = start + (words ? "" : cell.label.command) + cell.gpu.command + cell.repeats + words;
  const parts = [
    outcome(cell),
    cell.message && element("pre", "message", cell.message),
    cell.line && element("p", "", "At ", element("code", "", cell.line)),
    cell.retries && part("Attempts that did not count", element("pre", "", cell.retries)),
    ...cell.findings.slice(0, MAX_FINDINGS).map(aboutFinding),
    part(cell.status === "not_run" ? "Measure it" : "Repeat it", copyable(command)),
    cell.log && part("End of the log", element("pre", "log", cell.log)),
    !cell.log && cell.hasLog && element("p", "muted", "The log is not in this page; see the run folder."),
    cell.stack && part("Stack really loaded", facts(cell.stack)),
    cell.env.settings.length && part("Asked for", facts(cell.env.settings)),
    cell.env.pins.length && part("Added by matrix, and not by pip", facts(cell.env.pins)),
    cell.env.dockerfile && part("Dockerfile", copyable(cell.env.dockerfile)),
  ];
  byId("detail").replaceChildren(...parts.filter(Boolean));
  history.replaceState(null, "", `#cell-${cell.index}`);
}

function outcome(cell) {
  if (cell.status === "not_run") {
    const words = `${cell.prediction.meaning} That says nothing about whether the case passes.`;
    return element("p", "outcome not_run", element("b", "", "Predicted, not measured"), words);
  }
  const notes = [data.marks[cell.status].meaning, cell.expectation, cell.limits, cell.change, cell.measurements];
  const title = element("b", "", `${data.marks[cell.status].sign} ${cell.status}`);
  return element("p", `outcome ${cell.status}`, title, notes.filter(Boolean).join(" · "));
}

function aboutFinding(number) {
  const card = byId(`finding-${number}`);
  const paragraphs = [...card.querySelectorAll(".about p:not(.line)")].map((p) => p.cloneNode(true));
  return part("Finding", element("p", "", card.querySelector("h3").textContent), ...paragraphs);
}

function part(title, ...content) {
  return element("section", "", element("h3", "", title), ...content);
}

function facts(pairs) {
  const list = element("dl");
  for (const [name, value] of pairs) {
    const lines = value.split("\n").length;
    const shown = lines > 6
      ? element("details", "", element("summary", "", `${lines} entries`), value)
      : value;
    list.append(element("dt", "", name), element("dd", "", shown));
  }
  return list;
}

function copyable(text) {
  const block = element("pre", "", text);
  const button = element("button", "", "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(block);
      button.textContent = "Selected";
    }
  };
  return element("div", "copyable", block, button);
}

function openCell(index) {
  const cell = cells[index];
  if (!cell) return;
  const sameTile = (c) => c.env === cell.env && c.gpu === cell.gpu && c.label.case === cell.label.case;
  openPanel(cells.filter(sameTile), cell);
}

function openLinkedCell() {
  openCell(location.hash.match(/^#cell-(\d+)$/)?.[1]);
}

byId("close").onclick = () => panel.close();
panel.onclose = () => history.replaceState(null, "", location.href.split("#")[0]);
panel.onmousedown = (event) => event.clientX < panel.getBoundingClientRect().left && panel.close();
document.addEventListener("click", ({ target }) => openCell(target.dataset?.cell));
window.onhashchange = openLinkedCell;
openLinkedCell();
