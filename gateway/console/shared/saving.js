// Ways out of the page: a file, and the clipboard.

import { h } from "./dom.js";

const DOWNLOAD_MS = 60_000;

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}

/** False if it could not: browsers offer the clipboard only over https and on localhost. */
export async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return false;
  }
}
