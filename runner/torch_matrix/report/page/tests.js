// The grid of tests against environments, which page_tests.py packs. Only some rows are drawn.

const TESTS_AT_ONCE = 100;
const suite = data.tests;
let chosenTests = [];
let testsOfFinding = null;

const statusOfCode = (code) => (code === " " ? undefined : worstFirst[code]);
const testRows = (suite?.rows ?? []).map(([name, label, codes, notes], index) => (
  { index, name, label, codes, notes, lower: name.toLowerCase() }
));
const lowerMessages = (suite?.notes ?? []).map(([message]) => message.toLowerCase());

// Each choice of the filter, and the rows that it keeps.
function testGroups() {
  const groups = new Map([["All", () => testRows]]);
  if (suite.failing) groups.set("Failing", () => testRows.slice(0, suite.failing));
  if (suite.uneven) groups.set("Not passing everywhere", () => testRows.slice(0, suite.uneven));
  for (const [title, rows] of Object.entries(suite.changes)) {
    groups.set(title, () => rows.map((index) => testRows[index]));
  }
  worstFirst.forEach((status, code) => {
    if (!suite.columns.some((column) => column.counts[status])) return;
    groups.set(status, () => testRows.filter((row) => row.codes.includes(code)));
  });
  return groups;
}

// Every word of the search must be in the test's name or in one of its messages.
function filterTests(groups) {
  const text = byId("test-search").value.toLowerCase();
  const group = byId("test-status").value;
  chosenTests = groups.get(group)();
  if (testsOfFinding) chosenTests = chosenTests.filter((row) => testsOfFinding.has(row.index));
  for (const word of text.split(/\s+/).filter(Boolean)) {
    const said = lowerMessages.map((message) => message.includes(word));
    chosenTests = chosenTests.filter((row) => row.lower.includes(word) || row.notes?.some((n) => said[n]));
  }
  const filtered = Boolean(text) || group !== "All" || testsOfFinding !== null;
  const total = counted(testRows.length, "test");
  byId("tests-shown").value = filtered ? `${chosenTests.length.toLocaleString("en")} of ${total}` : total;
  byId("tests-clear").hidden = !filtered;
  byId("tests-focus").hidden = testsOfFinding === null;
  byId("test-rows").replaceChildren();
  drawMoreTests();
}

function drawMoreTests() {
  const body = byId("test-rows");
  const drawn = body.rows.length;
  body.append(...chosenTests.slice(drawn, drawn + TESTS_AT_ONCE).map(testRow));
  if (!drawn && body.querySelector("button")) body.querySelector("button").tabIndex = 0;
  byId("more-tests").hidden = body.rows.length === chosenTests.length;
}

function testRow(row) {
  const heading = element("th", "", row.name);
  heading.scope = "row";
  const entries = suite.columns.map((column, number) => element("td", "", testTile(row, column, number)));
  return element("tr", "", heading, ...entries);
}

function testTile(row, column, number) {
  const status = statusOfCode(row.codes[number]);
  if (!status) return null;
  const [message, details, expected] = suite.notes[row.notes?.[number]] ?? [];
  const button = element("button", `tile ${status}`, data.marks[status].sign, expected && "*");
  if (expected) button.classList.add("partial");
  button.ariaLabel = `${row.name} in ${column.title}: ${status}${expected ? ", as expected" : ""}`;
  button.tabIndex = -1;
  button.onclick = () => {
    const notes = [expected && "expected to fail", details].filter(Boolean);
    const cell = cells[column.cells[row.label]];
    const findings = cell.findings.filter((n) => suite.findings[n]?.includes(row.index));
    openTest(cell, { name: row.name, status, message, notes, findings });
  };
  return button;
}

function testHeading(column) {
  const counts = worstFirst.filter((status) => column.counts[status]).map((status) => (
    element("small", status, `${column.counts[status].toLocaleString("en")} ${status}`)
  ));
  const heading = element("th", "", column.title, ...counts);
  if (!counts.length) heading.append(element("small", "fail", "no test ran"));
  heading.scope = "col";
  return heading;
}

function startTests() {
  const groups = testGroups();
  const update = () => filterTests(groups);
  const clear = (rows) => {
    byId("test-search").value = "";
    byId("test-status").value = "All";
    testsOfFinding = rows;
    update();
  };
  for (const name of groups.keys()) byId("test-status").add(new Option(name));
  byId("test-columns").append(...suite.columns.map(testHeading));
  byId("test-search").oninput = update;
  byId("test-status").onchange = update;
  byId("tests-clear").onclick = () => clear(null);
  byId("more-tests").onclick = drawMoreTests;
  byId("findings").addEventListener("click", ({ target }) => {
    if (!target.dataset.tests) return;
    byId("tests-focus").textContent = target.closest(".card").querySelector("h3").textContent;
    clear(new Set(suite.findings[target.dataset.tests]));
    byId("tests").focus({ preventScroll: true });
    byId("tests").scrollIntoView();
  });
  moveByArrowKeys(byId("test-rows"));
  update();
}

if (suite) startTests();
