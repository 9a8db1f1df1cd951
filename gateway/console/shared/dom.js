// Pages are built from nodes and text, never from markup, so nothing that a model or a user writes can become HTML.

export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** `h("p.muted", {title: "…"}, "text", node)`. Children that are false, null or undefined are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...present(children));
  return element;
}

const painted = new WeakMap();

export function fill(element, ...children) {
  painted.delete(element);
  element.replaceChildren(...present(children));
  return element;
}

/** Fills an element only if its data has changed, so that a live view leaves the selection and the focus alone. */
export function paint(element, data, render) {
  const signature = JSON.stringify(data);
  if (painted.get(element) === signature) return;
  const { label } = element.contains(document.activeElement) ? document.activeElement.dataset : {};
  painted.set(fill(element, render(data)), signature);
  if (label) element.querySelector(`[data-label="${CSS.escape(label)}"]`)?.focus({ preventScroll: true });
}

/** Makes these the children. One that stays is not moved, so a video in it plays on. */
export function arrange(parent, children) {
  const staying = new Set(children);
  for (const child of [...parent.children]) if (!staying.has(child)) child.remove();
  for (const [place, child] of children.entries()) {
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place]);
  }
}

/** The policy allows no style attribute, but a script may set these. */
export function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

export const percent = (part, all) => `${all ? (100 * part) / all : 0}%`;
export const badge = (words, tone = "") => h(`span.badge.${tone}`, words);
export const errorLine = () => h("p.error", { role: "alert", hidden: true });

/** `subject` tells it from the like buttons of other rows. */
export function button(words, onclick, subject) {
  const element = h("button", { type: "button", onclick }, words);
  if (subject) element.ariaLabel = element.dataset.label = `${words} ${subject}`;
  return element;
}

export function showError(element, error) {
  element.textContent = error?.message ?? "";
  element.hidden = !error;
}

/** Does a button's work once at a time, shows that it is busy, and puts any failure on that line. */
export async function working(pressed, line, work) {
  if (pressed.ariaBusy) return;
  pressed.ariaBusy = "true";
  showError(line, null);
  try {
    await work();
  } catch (error) {
    if (error.name !== "AbortError") showError(line, error);
    line.scrollIntoView({ block: "nearest" });
  } finally {
    pressed.ariaBusy = null;
  }
}

/** As `working`, for a form that has one submit button and one line for errors. */
export function onSubmit(form, work) {
  form.onsubmit = (event) => {
    event.preventDefault();
    working(form.querySelector(".primary"), form.querySelector(".error"), work);
  };
}

/** A column is `[heading, cell, classes]`. The class `figure` sets it to the right, and `wide` hides it on a phone. */
export function table(columns, rows) {
  const cells = (tag, content) => h("tr", columns.map((column) => h(`${tag}.${column[2] ?? ""}`, content(column))));
  const body = rows.map((row) => cells("td", ([, cell]) => [cell(row)]));
  return h("table", h("thead", cells("th", ([heading]) => heading)), h("tbody", body));
}

/** Fills a menu with values or `[value, words]`, and chooses the first of `preferred` that is on offer. */
export function offer(select, choices, ...preferred) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  const chosen = preferred.find((wanted) => pairs.some(([value]) => value === wanted));
  fill(select, pairs.map(([value, words]) => h("option", { value, selected: value === chosen }, words)));
}
