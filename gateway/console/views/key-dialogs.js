// Making, changing, rotating and revoking a key.

import { json, setKey } from "../shared/api.js";
import { $, offer, onSubmit, showError } from "../shared/dom.js";
import { refresh } from "../shared/live.js";
import { copy } from "../shared/saving.js";
import { session } from "../shared/session.js";
import { editsIn, showKey } from "./key-form.js";

const pathOf = (key) => `v1/keys/${encodeURIComponent(key.name)}`;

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

/** With no key, it makes one. */
export function editKey(key, teams) {
  const form = $("key-settings");
  const names = new Set([...teams.map((team) => team.name), key?.team].filter(Boolean));
  offer(form.elements.team, [["", "No team"], ...names]);
  showKey(form, key);
  form.elements.name.readOnly = Boolean(key);
  form.querySelector(".primary").textContent = key ? "Save" : "Make key";
  $("reuse-name").hidden = true;
  const save = () => json(pathOf(key), { method: "PATCH", body: editsIn(form, key) });
  ask($("edit-dialog"), key ? `Edit ${key.name}` : "New key", key ? save : () => create(editsIn(form)));
}

async function create(body) {
  try {
    return await json("v1/keys", { body });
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
