// A key's or a team's settings, and changes to them, in plain words.

import { h } from "../shared/dom.js";
import { count, dollars, moment, several, spelt } from "../shared/words.js";

const ALLOWANCES = {
  monthly_budget_usd: (amount) => `${dollars(amount)} a month`,
  daily_budget_usd: (amount) => `${dollars(amount)} a day`,
  requests_per_minute: (most) => `${several(most, "request")} a minute`,
  tokens_per_minute: (most) => `${several(most, "token")} a minute`,
  concurrency: (most) => `${count(most)} at once`,
};
const SETTINGS = {
  ...ALLOWANCES,
  per_user: (limits) => `each user: ${phrases(limits, ALLOWANCES).join(", ") || "no limits"}`,
  models: (names) => (names.length ? `only ${names.join(", ")}` : "no models"),
  weight: (weight) => weight !== 1 && `weight ${weight}`,
  labels: (labels) => Object.entries(labels).map((pair) => pair.join("=")).join(", "),
};
const CHANGES = {
  ...SETTINGS,
  team: (team) => `team ${team}`,
  operator: () => "operator",
  expires: (time) => `expires ${moment(time)}`,
  old_key_expires_at: (time) => `old key ends ${moment(time)}`,
  user_header: (name) => `users from ${name}`,
};
const VERBS = { create: "made", update: "changed", rotate: "rotated", revoke: "revoked", delete: "deleted" };

const phrases = (settings, writers) =>
  Object.entries(writers).map(([name, write]) => settings[name] != null && write(settings[name])).filter(Boolean);

export function limitsOf(settings) {
  const limits = phrases(settings, SETTINGS);
  return limits.length ? limits : [settings.team ? "No limits of its own" : "No limits"];
}

export function describeChange({ object, by, action, name, changes }) {
  const said = (field, value) => (value != null && (CHANGES[field]?.(value) ?? `${spelt(field)} ${value}`)) || "none";
  const edits = Object.entries(action === "update" ? changes : {}).map(([field, { from, to }]) =>
    h("p.muted", `${said(field, from)} → ${said(field, to)}`));
  return [h("p", `${by} ${VERBS[action]} `, object === "team.change" && "the team ", h("b", name)), edits];
}
