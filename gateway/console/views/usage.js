// Spend and tokens for a period, by team, key, user or model, from /v1/usage.

import { filtersOf, followFilters, linkTo, showFilters } from "../shared/address.js";
import { blob, json } from "../shared/api.js";
import { $, fill, h, offer, paint, showError, table, working } from "../shared/dom.js";
import { saveFile } from "../shared/saving.js";
import { session } from "../shared/session.js";
import { compact, count, dollars } from "../shared/words.js";
import { budgetList } from "./budgets.js";
import { chart, colourOf, sum } from "./chart.js";
import { periodOf, periods } from "./periods.js";

const MOST_ROWS = 50;
/** `fields` tell its rows apart. A click on one narrows the report to it, and groups that by `next`. */
const GROUPS = {
  model: { heading: "Model", fields: ["model"] },
  team: { heading: "Team", fields: ["team"], next: "caller" },
  caller: { heading: "Key", fields: ["caller"], next: "user", canBeMany: true },
  user: { heading: "User", fields: ["caller", "user"], canBeMany: true },
};
const form = $("usage-filters");

const spend = (row) => row.cost ?? 0;
const tokens = (row) => row.input_tokens + row.output_tokens;
const total = (rows, column) => sum(rows, (row) => row[column]);
const FIGURES = [
  ["Requests", (rows) => count(total(rows, "requests")), "figure"],
  ["Tokens in", (rows) => compact(total(rows, "input_tokens")), "figure.wide"],
  ["Tokens out", (rows) => compact(total(rows, "output_tokens")), "figure.wide"],
  ["Spend", (rows) => dollars(rows.every((row) => row.cost == null) ? null : sum(rows, spend)), "figure"],
];

export function reset() {
  for (const id of ["report", "budgets", "each-day"]) fill($(id));
  showError($("export-error"), null);
  $("days").hidden = true;
  $("own-usage").hidden = Boolean(session.me?.operator);
}

/** A month may have begun since the page was loaded. And the last report must not stand under new filters. */
export function show() {
  offer(form.elements.period, periods());
  showFilters(form);
  reset();
}

function selection() {
  const { period, by, team, caller } = filtersOf(form);
  const { range, ...steps } = periodOf(period);
  return { steps, by: by || "model", query: { ...range, team, caller } };
}

export async function refresh(signal) {
  const { steps, by, query } = selection();
  const { fields, canBeMany } = GROUPS[by];
  const read = (...groups) => json("v1/usage", { query: { ...query, group_by: groups.join() }, signal });
  // A row for each day of each of thousands of keys would be tens of megabytes.
  const totals = canBeMany ? (await read(...fields)).data : [];
  const isStacked = totals.length <= MOST_ROWS;
  const { data, budgets, team_budgets = [] } = await read("day", ...(isStacked ? fields : []));
  const rows = isStacked ? data : totals;
  const nothing = h("p.empty", "Nothing was used in this period.");
  paint($("report"), [data, totals], () => (rows.length ? report(rows, by, steps, !isStacked && data) : nothing));
  paint($("budgets"), [...team_budgets, ...budgets], budgetList);
  paint($("each-day"), data, () => byStep(data, steps));
  $("days").hidden = !data.length;
  $("days").firstElementChild.textContent = `Each ${steps.unit}, as a table`;
  return 5;
}

/** With `wholeDays`, the rows have no days, and the charts are not split by group. */
function report(rows, by, steps, wholeDays) {
  const groups = [...Map.groupBy(rows, (row) => JSON.stringify(GROUPS[by].fields.map((field) => row[field]))).values()];
  groups.sort((a, b) => sum(b, spend) - sum(a, spend) || sum(b, tokens) - sum(a, tokens));
  const nameOf = ([row]) => row[by] ?? `No ${by}`;
  const series = wholeDays ? [{ name: "all", rows: wholeDays }] : groups.map((some) => ({ name: nameOf(some), rows: some }));
  const named = (some) => h("span.named", !wholeDays && h(`span.swatch.${colourOf(groups.indexOf(some))}`),
    h("span", narrowing(by, some[0], nameOf(some)), by === "user" && h("span.muted", ` on ${some[0].caller}`)));
  const [unpriced, estimated] = ["unpriced_requests", "estimated_requests"].map((column) => total(rows, column));
  return [
    h("dl.tiles", FIGURES.map(([heading, figure]) => h("div.card", h("dt.muted", heading), h("dd", figure(rows))))),
    unpriced > 0 && h("p.note", `Spend leaves out requests whose price is unknown: ${count(unpriced)}.`),
    h("div.pair", chart("Spend", spend, dollars, steps, series), chart("Tokens", tokens, compact, steps, series)),
    h("div.card", table([[GROUPS[by].heading, named], ...FIGURES], groups.slice(0, MOST_ROWS))),
    groups.length > MOST_ROWS && h("p.muted", `These spent most, of ${count(groups.length)}. An export has them all.`),
    estimated > 0 && h("p.muted", `Requests that broke off, and whose usage is estimated: ${count(estimated)}.`),
  ];
}

function narrowing(by, row, name) {
  const { next } = GROUPS[by];
  return next && row[by] ? h("a", { href: linkTo("usage", { ...filtersOf(form), [by]: row[by], by: next }) }, name) : name;
}

function byStep(rows, { unit, stepOf, nameOf }) {
  const steps = [...Map.groupBy(rows, stepOf).values()].reverse();
  return table([[unit === "day" ? "Day" : "Month", ([row]) => nameOf(stepOf(row))], ...FIGURES], steps);
}

/** The gateway writes the file, and sees to it that a spreadsheet takes no name for a formula. */
async function exportCsv(...more) {
  const { by, query } = selection();
  const group_by = [...more, ...GROUPS[by].fields].join();
  const file = await blob("v1/usage", { query: { ...query, group_by, format: "csv" }, signal: session.signal });
  saveFile(file, `usage-${query.from}-to-${query.to}-by-${[...more, GROUPS[by].heading.toLowerCase()].join("-and-")}.csv`);
}

followFilters(form);
$("export-totals").onclick = ({ target }) => working(target, $("export-error"), () => exportCsv());
$("export-days").onclick = ({ target }) => working(target, $("export-error"), () => exportCsv("day"));
