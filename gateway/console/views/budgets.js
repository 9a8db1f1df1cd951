// Budgets as they stand now, the fullest first.

import { badge, h, percent, styled } from "../shared/dom.js";
import { count, dollars, moment } from "../shared/words.js";

const MOST = 24;
const NEARLY_SPENT = 0.8;

const share = ({ spent, limit }) => (limit ? spent / limit : 1);

export function budgetList(budgets) {
  if (!budgets.length) return null;
  const fullest = budgets.toSorted((a, b) => share(b) - share(a)).slice(0, MOST);
  return [
    h("div.heading", h("h2", "Budgets"), h("p.muted", "Held money is set aside for calls and tasks that are running.")),
    h("div.cards", fullest.map(budget)),
    budgets.length > MOST &&
      h("p.muted", `These are the fullest, of ${count(budgets.length)}. Filter by team or key for others.`),
  ];
}

function budget(standing) {
  const { caller, team, period, limit, spent, reserved, remaining, resets_at } = standing;
  const used = share(standing);
  const tone = used >= 1 ? "bad" : used >= NEARLY_SPENT ? "warn" : "accent";
  const part = (kind, fraction) => styled(h(`span.${kind}`), { width: percent(fraction, 1) });
  return h(
    "article.card.budget",
    h("div.heading", h("h3", caller ?? team, h("span.muted", caller ? " key" : " team")),
      badge(used >= 1 ? "Spent" : `${Math.floor(100 * used)}%`, tone)),
    h(`div.meter.${tone}`, part("spent", used), part("held", limit && reserved / limit)),
    h("p.facts", [[spent, "spent"], [reserved, "held"], [remaining, "left"]].map(([amount, words]) =>
      h("span", h("b", dollars(amount)), ` ${words}`))),
    h("p.muted", `${dollars(limit)} a ${period}. It resets ${moment(resets_at)}.`),
  );
}
