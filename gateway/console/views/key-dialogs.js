// Making, changing, rotating and revoking a key, and the same for a team.

import { json, setKey } from "../shared/api.js";
import { $, offer, onSubmit, showError } from "../shared/dom.js";
import { refresh } from "../shared/live.js";
import { copy } from "../shared/saving.js";
import { session } from "../shared/session.js";
import { editsIn, showKey } from "./key-form.js";

const pathOf = ({ object, name }) => `v1/${object}s/${encodeURIComponent(name)}`;

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** `send` gives the route's reply, which may have a new secret. */
function ask(dialog, title, send) {
  dialog.querySelector("h2").textContent = title;
  showError(dialog.querySelector(".error"), null);
  onSubmit(dialog.querySelector("form"), async () => {
    const reply = await send();
    dialog.close();
    if (reply.key) showSecret(reply);
    refresh();
  });
  dialog.showModal();
}

/** `kind` is "key" or "team", whose fields are some of a key's. With no item, it makes one. */
function edit(kind, item) {
  const form = $("key-settings");
  for (const part of form.querySelectorAll("[data-key-only]")) part.hidden = kind !== "key";
  form.elements.name.closest("label").classList.toggle("whole", kind === "team");
  showKey(form, item);
  form.elements.name.readOnly = Boolean(item);
  form.querySelector(".primary").textContent = item ? "Save" : `Make ${kind}`;
  $("reuse-name").hidden = true;
  const save = () => json(pathOf(item), { method: "PATCH", body: editsIn(form, item) });
  const title = item ? `Edit the ${kind} ${item.name}` : `New ${kind}`;
  ask($("edit-dialog"), title, item ? save : () => create(kind, editsIn(form)));
}

export function editKey(key, teams) {
  const names = new Set([...teams.map((team) => team.name), key?.team].filter(Boolean));
  offer($("key-settings").elements.team, [["", "No team"], ...names]);
  edit("key", key);
}

export const editTeam = (team) => edit("team", team);

async function create(kind, body) {
  try {
    return await json(`v1/${kind}s`, { body });
  } catch (error) {
    if (error.code !== "name_was_used") throw error;
    $("reuse-name").hidden = false;
    throw new Error("A key with this name was revoked. Choose another name, or tick the box to take over that one.");
  }
}

export function rotateKey(key) {
  ask($("rotate-dialog"), `Rotate ${key.name}`, async () => {
    const reply = await json(`${pathOf(key)}/rotate`, { body: { grace_seconds: Number($("grace").value) } });
    if (key.name === session.me.name) setKey(($("key").value = reply.key)); // Or this tab would lock itself out.
    return reply;
  });
}

export function revokeKey(key) {
  ask($("revoke-dialog"), `Revoke ${key.name}?`, () => json(pathOf(key), { method: "DELETE" }));
}

export function deleteTeam(team) {
  ask($("delete-team-dialog"), `Delete the team ${team.name}?`, () => json(pathOf(team), { method: "DELETE" }));
}

function showSecret({ name, key }) {
  $("secret-dialog").querySelector("h2").textContent = `The key for ${name}`;
  $("secret").textContent = key;
  $("copy-secret").textContent = "Copy";
  $("secret-dialog").showModal();
}

$("copy-secret").onclick = async ({ target }) => {
  getSelection().selectAllChildren($("secret"));
  target.textContent = (await copy($("secret").textContent)) ? "Copied" : "Copy the selected text";
};
$("secret-dialog").onclose = () => ($("secret").textContent = "");
for (const closer of document.querySelectorAll("dialog .close")) closer.onclick = () => closer.closest("dialog").close();
