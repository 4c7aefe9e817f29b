// The filters by case, status, backend and finding.

const statusGroups = {
  Failing: (cell) => failing.has(cell.status),
  Measured: (cell) => failing.has(cell.status) || cell.status === "pass",
  Changed: (cell) => Boolean(cell.change),
};
let chosenFinding = null;

function applyFilters() {
  const [name, status, backend] = ["case", "status", "backend"].map((id) => byId(id).value);
  const scope = cells.filter(
    (cell) => (!name || cell.label.case === name) && (!backend || cell.env.backend === backend),
  );
  const hasStatus = statusGroups[status] ?? ((cell) => !status || cell.status === status);
  const matches = (cell) => hasStatus(cell) && (chosenFinding === null || cell.findings.includes(chosenFinding));
  const filtered = Boolean(name || status || backend) || chosenFinding !== null;
  const total = counted(cells.length, "cell");
  const shown = scope.filter(matches).length.toLocaleString("en");
  byId("shown").value = filtered ? `${shown} of ${total}` : total;
  byId("clear").hidden = !filtered;
  byId("focus").hidden = chosenFinding === null;
  drawGrid(scope, matches);
}

function clearFilters(finding) {
  for (const select of byId("filters").querySelectorAll("select")) select.value = "";
  chosenFinding = finding;
  applyFilters();
  byId("grid").focus({ preventScroll: true });
  byId("grid").scrollIntoView();
}

function addOptions(id, values) {
  for (const value of new Set(values)) {
    byId(id).add(new Option(id === "status" && value === "not_run" ? "predicted" : value, value));
  }
}

const presentStatuses = new Set(cells.map((cell) => cell.status));
addOptions("case", data.labels.map((label) => label.case));
addOptions("status", Object.keys(statusGroups).filter((name) => cells.some(statusGroups[name])));
addOptions("status", worstFirst.filter((status) => presentStatuses.has(status)));
addOptions("backend", data.envs.map((env) => env.backend));

byId("filters").onchange = applyFilters;
byId("filters").onreset = () => clearFilters(null);
byId("findings").addEventListener("click", ({ target }) => {
  if (!target.dataset.finding) return;
  byId("focus").textContent = target.closest(".card").querySelector("h3").textContent;
  clearFilters(Number(target.dataset.finding));
});
applyFilters();
