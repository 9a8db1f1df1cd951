// The periods that a report can cover, in UTC.

import { utcDay, utcMonth } from "../shared/words.js";

const DAY_MS = 86_400_000;
const MONTHS = 12;

const dayOf = (time) => new Date(time).toISOString().slice(0, 10);
const today = () => dayOf(Date.now());

function monthsAgo(number) {
  const now = new Date();
  return dayOf(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - number)).slice(0, 7);
}

export const thisMonth = () => monthsAgo(0);
const lastMonths = () => Array.from({ length: MONTHS }, (_, place) => monthsAgo(place));

export const periods = () => [
  ["", "Last 31 days"],
  ["7", "Last 7 days"],
  ["90", "Last 90 days"],
  ["months", `Last ${MONTHS} months`],
  ...lastMonths().map((month) => [month, utcMonth(month)]),
];

/** Its `range` for the route, and the `steps` of its chart: days or months. */
export function periodOf(value) {
  if (value === "months") {
    const steps = lastMonths().reverse();
    const range = { from: `${steps[0]}-01`, to: today() };
    const nameOf = (month) => utcMonth(month, "short");
    return { range, steps, unit: "month", stepOf: (row) => row.day.slice(0, 7), nameOf };
  }
  const steps = value?.includes("-") ? daysIn(value) : lastDays(Number(value || 31));
  const range = { from: steps[0], to: steps.at(-1) };
  return { range, steps, unit: "day", stepOf: (row) => row.day, nameOf: (day) => utcDay(day, { year: undefined }) };
}

const daysFrom = (time, length) => Array.from({ length }, (_, place) => dayOf(time + place * DAY_MS));
const lastDays = (length) => daysFrom(Date.now() - (length - 1) * DAY_MS, length);
const daysIn = (month) => daysFrom(Date.parse(month), 31).filter((day) => day.startsWith(month));
