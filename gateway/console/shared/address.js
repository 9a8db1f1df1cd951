// The address names the view and its filters, as in `#requests?caller=shop`, so that either can be linked to.

import { search } from "./api.js";

export const viewName = () => location.hash.slice(1).split("?")[0];
export const parameters = () => Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));
export const linkTo = (view, given = {}) => `#${view}?${search(given)}`.replace(/\?$/, "");

/** Shows the address's filters in a form. */
export function showFilters(form) {
  form.reset();
  for (const [name, value] of Object.entries(parameters())) {
    const field = form.elements.namedItem(name);
    if (field) field.value = value;
  }
}

export const filtersOf = (form) =>
  Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));

/** A change to the form goes into the address, from which the view is shown. */
export function followFilters(form) {
  form.onchange = form.onsubmit = (event) => {
    event.preventDefault();
    location.hash = linkTo(viewName(), filtersOf(form));
  };
}
