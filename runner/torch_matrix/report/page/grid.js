// Draws a table of environments against GPUs for each case, a limited number of tiles at a time.

const TILES_AT_ONCE = 1500;
const MAX_SEGMENTS = 24;
const severalBackends = new Set(data.envs.map((env) => env.backend)).size > 1;
const rows = data.rows.map((row) => row.map((number) => data.envs[number]));
const paired = new Set(rows.filter((row) => row.length > 1).flat());
const rowTitle = (row) => `${row[0].title} ${row[0].build}`;
const rowsByTitle = grouped(rows, rowTitle);
let drawing;

// `matches` says which cells the filters chose. A tile shows if any of its cells does, and then
// counts all of them, so that a filter never turns "3 of 8 fail" into "all fail".
function drawGrid(scope, matches) {
  byId("tables").replaceChildren();
  drawing = drawTables(scope, matches);
  drawMore();
}

function drawMore() {
  let step;
  for (let tiles = 0; tiles < TILES_AT_ONCE && !(step = drawing.next()).done; ) tiles += step.value;
  byId("more").hidden = step.done;
}

function* drawTables(scope, matches) {
  const cases = [...grouped(scope, (cell) => cell.label.case)].filter(([, own]) => own.some(matches));
  if (cases.length > 1 && scope.every(matches)) {
    yield* drawTable("All cases", counted(cases.length, "case"), scope, matches);
  }
  const fails = (own) => own.some((cell) => failing.has(cell.status));
  for (const [name, own] of cases.sort((a, b) => fails(b[1]) - fails(a[1]))) {
    const combinations = new Set(own.map((cell) => cell.label)).size;
    const note = combinations > 1 ? `${combinations} combinations of parameters` : "";
    yield* drawTable(name, note, own, matches);
  }
}

// Yields the number of tiles in each row before it draws the row.
function* drawTable(title, note, own, matches) {
  const chosen = own.filter(matches);
  const present = new Set(chosen.map((cell) => cell.gpu));
  const gpus = data.gpus.filter((gpu) => present.has(gpu));
  const envs = new Set(chosen.map((cell) => cell.env));
  const byEnv = grouped(own, (cell) => cell.env);
  const body = element("tbody");
  for (const row of rows.filter((row) => row.some((env) => envs.has(env)))) {
    yield row.length * gpus.length;
    if (!body.isConnected) byId("tables").append(tableSection(title, note, gpus, body));
    const byGpu = grouped(row.flatMap((env) => byEnv.get(env) ?? []), (cell) => cell.gpu);
    const entries = gpus.map((gpu) => entry(byGpu.get(gpu) ?? [], matches));
    body.append(element("tr", "", rowHeading(row), ...entries));
    if (body.rows.length === 1) body.querySelector("button").tabIndex = 0;
  }
}

function tableSection(title, note, gpus, body) {
  const headings = gpus.map((gpu) => {
    const arch = gpu.arch && `sm_${gpu.arch.replace(".", "")}`;
    const kind = gpu.predicted ? "predicted" : arch;
    return element("th", gpu.predicted ? "predicted" : "", gpu.title, element("small", "", kind));
  });
  const head = element("tr", "", element("th", "corner", "Environment"), ...headings);
  for (const heading of head.cells) heading.scope = "col";
  const table = element("table", "", element("thead", "", head), body);
  table.ariaLabel = title;
  const heading = element("h3", "", title, " ", element("span", "muted", note));
  return element("section", "case", heading, element("div", "scroll", table));
}

function rowHeading(row) {
  const [env] = row;
  const named = !env.name.startsWith("torch") || rowsByTitle.get(rowTitle(row)).length > 1;
  const heading = element("th", "", element("b", "", env.title), " ", element("small", "", env.build));
  if (severalBackends && row.length === 1) heading.firstChild.after(element("span", "tag", env.backend));
  if (named) heading.append(element("small", "name", row.map((own) => own.name).join(", ")));
  heading.scope = "row";
  return heading;
}

// Backends stand side by side. A prediction is about the build, so they share one tile for it.
function entry(group, matches) {
  const shared = group.every((c) => c.status === "not_run" && c.prediction === group[0].prediction);
  const parts = shared ? [group] : [...grouped(group, (cell) => cell.env).values()];
  const tiles = parts.filter((part) => part.some(matches)).map((part) => tile(part, matches));
  return element("td", "", element("div", "pair", ...tiles));
}

function tile(group, matches) {
  const { status, word, worst, count, total, expectation, limits, change } = tally(group);
  const button = element("button", `tile ${status}`);
  let words;
  if (status === "not_run") {
    words = `predicted: ${worst.prediction.words}`;
    button.dataset.verdict = worst.prediction.brief;
    button.append(worst.prediction.words);
  } else {
    const outcome = count < total ? `${count} of ${total} ${word}` : word;
    const notes = [paired.has(worst.env) && worst.env.backend, expectation, limits, change].filter(Boolean);
    words = [outcome, ...notes].join(", ");
    button.append(element("b", "", `${data.marks[status].sign} ${outcome}`));
    if (notes.length) button.append(element("small", "", notes.join(" · ")));
    if (count < total) button.append(strip(group));
    if (count < total && failing.has(status)) button.classList.add("partial");
  }
  button.ariaLabel = `${worst.env.name} on ${worst.gpu.title}: ${words}`;
  button.tabIndex = -1;
  button.onclick = () => openPanel(group, tally(group.filter(matches)).worst);
  return button;
}

// A segment for each cell or, where they are many, for each status.
function strip(group) {
  const parts = group.length > MAX_SEGMENTS
    ? [...grouped(group, (cell) => cell.status).values()]
    : group.map((cell) => [cell]);
  const segments = parts.map((part) => {
    const segment = element("i", part[0].status);
    segment.style.flexGrow = part.length;
    return segment;
  });
  return element("span", "strip", ...segments);
}

// A table is one stop for the Tab key; the arrow keys move within it.
function neighbour(from, key) {
  const row = from.closest("tr");
  if (key === "ArrowLeft" || key === "ArrowRight") {
    const tiles = [...row.querySelectorAll("button")];
    return tiles[tiles.indexOf(from) + (key === "ArrowRight" ? 1 : -1)];
  }
  const step = key === "ArrowDown" ? "nextElementSibling" : "previousElementSibling";
  const other = row[step];
  const below = other?.cells[from.closest("td").cellIndex].querySelectorAll("button");
  const side = [...from.parentNode.children].indexOf(from);
  return below?.[side] ?? below?.[0] ?? other?.querySelector("button");
}

function moveByArrowKeys(tables) {
  tables.addEventListener("keydown", (event) => {
    if (!event.key.startsWith("Arrow") || event.altKey || !event.target.matches(".tile")) return;
    event.preventDefault();
    neighbour(event.target, event.key)?.focus();
  });
  tables.addEventListener("focusin", ({ target }) => {
    if (!target.matches(".tile")) return;
    target.closest("table").querySelector("[tabindex='0']").tabIndex = -1;
    target.tabIndex = 0;
  });
}

moveByArrowKeys(byId("tables"));
byId("more").onclick = drawMore;
