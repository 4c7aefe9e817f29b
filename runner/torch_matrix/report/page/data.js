"use strict";
// Unpacks the data that html.py stores in the page. Text reaches the document only as text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const failing = new Set(data.failing);
const worstFirst = Object.keys(data.marks);

const cells = data.cells.map(
  ([env, gpu, label, status, message, prediction, expectation, change, log, measurements, stack,
    findings, hasLog, repeats, line, retries, limits], index) => ({
    index,
    env: data.envs[env],
    gpu: data.gpus[gpu],
    label: data.labels[label],
    status: data.texts[status],
    message: data.texts[message],
    prediction: data.predictions[data.texts[prediction]],
    expectation: data.expectations[data.texts[expectation]],
    change: data.texts[change],
    log: data.texts[log],
    measurements: data.texts[measurements],
    stack: data.stacks[stack],
    findings,
    hasLog,
    repeats: data.texts[repeats],
    line: data.texts[line],
    retries: data.texts[retries],
    limits: data.texts[limits],
  }),
);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (groups.has(name)) groups.get(name).push(item);
    else groups.set(name, [item]);
  }
  return groups;
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

// Several cells as one tile. The rule is that of `tally` in grid.py.
function tally(group) {
  const byStatus = grouped(group, (cell) => cell.status);
  const size = (status) => byStatus.get(status)?.length ?? 0;
  const status = worstFirst.find(size);
  const failures = group.filter((cell) => failing.has(cell.status));
  const seen = new Set(group.map((cell) => cell.expectation));
  if (failures.some((cell) => !cell.expectation)) seen.delete(data.expectations.still_broken);
  const mixed = failures.length > size(status);
  return {
    status: mixed ? "fail" : status,
    word: mixed ? "failing" : status,
    worst: byStatus.get(status)[0],
    count: failures.length || size(status),
    total: group.length - size("skipped") - size("not_run") || group.length,
    expectation: Object.values(data.expectations).find((words) => seen.has(words)),
    limits: [...new Set(group.flatMap((cell) => cell.limits.split(", ")))].filter(Boolean).join(", "),
    change: group.find((cell) => cell.change)?.change.split(":")[0].toLowerCase(),
  };
}

function sign(status) {
  const node = element("span", `sign ${status}`, data.marks[status].sign);
  node.ariaHidden = "true";
  return node;
}
