// Between a key's settings and the fields of its form. A field is named by its path, as in `per_user.concurrency`.

import { toDate } from "../shared/words.js";

const list = (text) => text.split(",").map((each) => each.trim()).filter(Boolean);
const settingFields = (form) => [...form.elements].filter((field) => field.name);

function shown(field, value) {
  if (value == null) return "";
  if (field.name === "models") return value.join(", ");
  if (field.name === "labels") return Object.entries(value).map((pair) => pair.join("=")).join(", ");
  if (field.type !== "datetime-local") return String(value);
  const date = toDate(value);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

export function showKey(form, key) {
  for (const field of settingFields(form)) {
    const value = field.name.split(".").reduce((holder, step) => holder?.[step], key);
    if (field.type === "checkbox") field.checked = Boolean(value);
    else field.value = shown(field, value);
    field.dataset.before = typed(field);
  }
}

const typed = (field) => (field.type === "checkbox" ? String(field.checked) : field.value.trim());

function read(field, key) {
  const text = typed(field);
  if (field.type === "checkbox") return field.checked;
  if (field.name === "labels") return labels(text, key?.labels);
  if (!text) return null;
  if (field.name === "models") return list(text);
  if (field.type === "datetime-local") return new Date(text).toISOString();
  return field.type === "number" ? field.valueAsNumber : text;
}

/** Labels are merged, so one that was taken out must be sent as null. */
function labels(text, before = {}) {
  const pairs = list(text).map((label) => label.split("=").map((part) => part.trim()));
  if (pairs.some((pair) => pair.length !== 2)) throw new Error("Write each label as name=value, with commas between them.");
  return Object.fromEntries([...Object.keys(before).map((name) => [name, null]), ...pairs]);
}

/** Only what was edited, so that another operator's changes to the other fields stay. */
export function editsIn(form, key) {
  const patch = {};
  for (const field of settingFields(form).filter((each) => typed(each) !== each.dataset.before)) {
    const [outer, inner] = field.name.split(".");
    patch[outer] = inner ? { ...patch[outer], [inner]: read(field, key) } : read(field, key);
  }
  return patch;
}
