// Keys and teams, from /v1/keys, /v1/teams and /v1/key_changes.

import { linkTo } from "../shared/address.js";
import { firstItems, json } from "../shared/api.js";
import { $, badge, button, fill, h, paint, table } from "../shared/dom.js";
import { session } from "../shared/session.js";
import { count, dollars, moment, toDate } from "../shared/words.js";
import { closeDialogs, deleteTeam, editKey, editTeam, revokeKey, rotateKey } from "./key-dialogs.js";
import { describeChange, limitsOf } from "./key-words.js";
import { thisMonth } from "./periods.js";

const MOST_ROWS = 100;
const MOST_CHANGES = 15;
/** Each refresh reads every key, so a long list is read less often. */
const KEYS_A_SECOND = 100;

let keys = [];
let teams = [];

export function reset() {
  [keys, teams] = [[], []];
  closeDialogs();
  for (const id of ["keys", "teams", "key-changes"]) fill($(id));
  const { operator, authenticated } = session.me ?? {};
  $("keys-barred").hidden = Boolean(operator);
  $("key-lists").hidden = !operator;
  $("keys-off").hidden = Boolean(authenticated);
  $("new-key").disabled = $("new-team").disabled = !authenticated;
}

export async function refresh(signal) {
  if (!session.me.operator) return;
  const [listed, named, changes, usage] = await Promise.all([
    firstItems("v1/keys", Infinity, signal, { cursor: "name", pageSize: 500 }),
    json("v1/teams", { signal }),
    json("v1/key_changes", { query: { limit: MOST_CHANGES }, signal }),
    json("v1/usage", { query: { month: thisMonth(), group_by: "team,caller" }, signal }),
  ]);
  const withSpend = (items, field) => {
    const rows = Map.groupBy(usage.data, (row) => row[field]);
    return items.map((item) => ({ ...item, spent: (rows.get(item.name) ?? []).reduce((sum, row) => sum + row.cost, 0) }));
  };
  const teamNames = new Set(named.data.map((team) => team.name));
  // A key in the file keeps the limits of a team that has been removed, and goes on working.
  const isTeamless = ({ source, team }) => source === "api" && team && !teamNames.has(team);
  keys = withSpend(listed.items, "caller").map((key) => ({ ...key, isTeamless: isTeamless(key) }));
  teams = withSpend(named.data, "team");
  showLists();
  paint($("key-changes"), changes.data, (all) =>
    all.length ? table(CHANGE_COLUMNS, all) : h("p.empty", "No key or team has been made or changed here yet."));
  return Math.max(15, keys.length / KEYS_A_SECOND);
}

function showLists() {
  showList("key", keys, KEY_COLUMNS);
  showList("team", teams, TEAM_COLUMNS);
}

function showList(kind, items, columns) {
  const wanted = $("key-search").value.trim().toLowerCase();
  const found = items.filter(({ name, team }) => `${name} ${team ?? ""}`.toLowerCase().includes(wanted));
  paint($(`${kind}s`), [found.slice(0, MOST_ROWS), found.length, items.length], ([shown]) => [
    shown.length ? table(columns, shown) : h("p.empty", items.length ? `No ${kind} matches.` : `There are no ${kind}s yet.`),
    found.length > MOST_ROWS && h("p.empty", `These are the first of ${count(found.length)}. Search for the others.`),
  ]);
}

const spendColumn = (field, by) => [
  "This month",
  ({ name, spent }) => h("a", { href: linkTo("usage", { period: thisMonth(), [field]: name, by }) }, dollars(spent)),
  "figure",
];
const actionsColumn = (actions) => [
  h("span.unseen", "Actions"),
  (item) => (item.source === "file" ? h("span.muted", "Set in the settings file") : h("div.actions", actions(item))),
  "controls",
];
const LIMITS_COLUMN = ["Limits", (item) => h("p.facts.muted", limitsOf(item).map((limit) => h("span", limit))), "limits"];
const KEY_COLUMNS = [
  ["Key", (key) => [h("p.facts", h("b", key.name), marks(key)), key.team && h("p.muted", `in ${key.team}`)]],
  LIMITS_COLUMN,
  spendColumn("caller", "model"),
  actionsColumn(keyActions),
];
const TEAM_COLUMNS = [
  ["Team", (team) => h("p.facts", h("b", team.name), team.hides_api_team && badge("hides a stored team", "warn"))],
  LIMITS_COLUMN,
  spendColumn("team", "caller"),
  actionsColumn(teamActions),
];
const CHANGE_COLUMNS = [
  ["Change", describeChange],
  ["When", ({ at }) => h("span.muted", moment(at)), "figure.wraps"],
];

function marks({ operator, expires, old_key_expires_at: graceEnd, hidden_by, hides_api_key, isTeamless }) {
  const isPast = (time) => toDate(time) < Date.now();
  return [
    operator && badge("operator", "accent"),
    expires && (isPast(expires) ? badge("expired", "bad") : badge(`expires ${moment(expires)}`)),
    graceEnd && !isPast(graceEnd) && badge(`old key ends ${moment(graceEnd)}`, "warn"),
    hidden_by && badge(`hidden by ${hidden_by} in the settings`, "bad"),
    isTeamless && badge("refused: no such team", "bad"),
    hides_api_key && badge("hides a stored key", "warn"),
  ];
}

function keyActions(key) {
  return [
    button("Edit", () => editKey(key, teams), key.name),
    button("Rotate", () => rotateKey(key), key.name),
    button("Revoke", () => revokeKey(key), key.name),
  ];
}

function teamActions(team) {
  const subject = `the team ${team.name}`;
  return [button("Edit", () => editTeam(team), subject), button("Delete", () => deleteTeam(team), subject)];
}

$("key-search").oninput = showLists;
$("new-key").onclick = () => editKey(null, teams);
$("new-team").onclick = () => editTeam(null);
