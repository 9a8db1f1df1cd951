// A stacked bar for each day or month.

import { h, percent, styled } from "../shared/dom.js";

const COLOURS = 5; // Series after this many share one.

export const sum = (rows, measure) => rows.reduce((total, row) => total + measure(row), 0);
export const colourOf = (place) => `series-${Math.min(place, COLOURS)}`;

/** Each of `series` has a `name` and `rows`, the largest first. */
export function chart(title, measure, format, { steps, stepOf, nameOf, unit }, series) {
  const others = { name: "all others", rows: series.slice(COLOURS).flatMap(({ rows }) => rows) };
  const layers = [...series.slice(0, COLOURS), others]
    .map(({ name, rows }) => ({ name, byStep: Map.groupBy(rows, stepOf) }));
  const stacks = steps.map((step) => layers.map(({ byStep }) => sum(byStep.get(step) ?? [], measure)));
  const top = roundedUp(Math.max(...stacks.map((amounts) => sum(amounts, Number))));
  const bar = (step, amount, place) => {
    const title = `${nameOf(step)}, ${layers[place].name}: ${format(amount)}`;
    return amount > 0 && styled(h(`div.${colourOf(place)}`, { title }), { height: percent(amount, top) });
  };
  const columns = stacks.map((amounts, at) => h("div.day", amounts.map((amount, place) => bar(steps[at], amount, place))));
  return h(
    "figure.card.chart",
    h("figcaption", title),
    h(
      "div.plot",
      { role: "img", ariaLabel: `${title} by ${unit}. The tables below have the figures.` },
      h("div.scale", [top, top / 2, 0].map((mark) => h("span", format(mark)))),
      h("div.days", columns),
      h("div.axis", [steps[0], steps[steps.length >> 1], steps.at(-1)].map((step) => h("span", nameOf(step)))),
    ),
  );
}

function roundedUp(most) {
  if (!most) return 1;
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([1, 1.6, 2, 3, 4, 6, 8].find((step) => step * unit >= most) ?? 10);
}
