// Numbers, money and times, as people write them.

const ISO_TIME = /\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)/g;
const AMOUNT = /\$(\d+(?:\.\d+)?)/g;
const LEAST_DOLLARS = 0.0001;
const UNITS = [["day", 86_400_000], ["hour", 3_600_000], ["minute", 60_000]];

export const count = (number, maximumFractionDigits = 0) => number.toLocaleString("en-US", { maximumFractionDigits });
export const compact = (number) => number.toLocaleString("en-US", { notation: "compact" });
export const several = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** `some_name` as "Some name". */
export const spelt = (name) => name.toLowerCase().replace(/[_.]/g, " ").replace(/^./, (first) => first.toUpperCase());

export function dollars(amount) {
  if (amount == null) return "unknown";
  if (amount > 0 && amount < LEAST_DOLLARS) return `<${dollars(LEAST_DOLLARS)}`;
  const maximumFractionDigits = amount < 0.01 ? 4 : amount < 0.1 ? 3 : 2;
  return amount.toLocaleString("en-US", { style: "currency", currency: "USD", maximumFractionDigits });
}

export function duration(ms) {
  if (ms < 1000) return `${count(ms, ms < 10 ? 1 : 0)} ms`;
  const [unit, size] = UNITS.find(([, each]) => ms >= 2 * each) ?? [];
  return unit ? several(Math.round(ms / size), unit) : `${count(ms / 1000, ms < 10_000 ? 1 : 0)} s`;
}

/** The routes give a time as text, or in seconds since 1970. */
export const toDate = (time) => new Date(typeof time === "number" ? time * 1000 : time);

function written(time, options) {
  const date = toDate(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString("en-US", { year, month: "short", day: "numeric", ...options });
}

/** In the reader's time zone. */
export const moment = (time, options) => written(time, { hour: "numeric", minute: "2-digit", ...options });
/** Usage and retirements go by days in UTC. */
export const utcDay = (day, options) => written(day, { timeZone: "UTC", ...options });
export const utcMonth = (month, length = "long") => utcDay(month, { year: "numeric", month: length, day: undefined });

export function fromNow(time) {
  const ms = toDate(time) - Date.now();
  return ms < 0 ? `${duration(-ms)} ago` : `in ${duration(ms)}`;
}

/** The gateway's messages are exact, for programs and logs. */
export function plain(message) {
  return message
    .replace(ISO_TIME, (time) => moment(time))
    .replace(AMOUNT, (_, amount) => dollars(Number(amount)));
}
