// Work that outlasts a reload. It stays in this tab, and never goes to the gateway.

const PREFIX = "vertex-gateway.kept.";

export const recall = (name) => JSON.parse(sessionStorage.getItem(PREFIX + name));

/** False if the browser has no room for it. */
export function keep(name, value) {
  try {
    sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

const property = (field) => (field.type === "checkbox" ? "checked" : "value");
const fieldsOf = (form) => [...form.elements].filter((field) => field.name && field.type !== "file");

/** Puts back what was last typed in a form, and keeps what is typed from now on. */
export function keepForm(form) {
  const typed = recall(form.id) ?? {};
  for (const field of fieldsOf(form)) if (field.name in typed) field[property(field)] = typed[field.name];
  form.addEventListener("input", () =>
    keep(form.id, Object.fromEntries(fieldsOf(form).map((field) => [field.name, field[property(field)]]))));
}
