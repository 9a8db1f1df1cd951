// One choice of a reply: what the page shows of it, and the messages that go back in the history.

import { badge, h } from "../shared/dom.js";
import { ENDINGS } from "../shared/outcomes.js";
import { bytesOf, wavOf } from "./media.js";

export class Answer {
  #text = h("p.text");
  #thoughts = h("p.text");
  #reasoning = h("details.reasoning", { open: true, hidden: true }, h("summary", "Reasoning"), this.#thoughts);
  #calls = [];
  #images = [];
  #speech = [];
  #closing = {};
  #onResults;
  element = h("div.answer", this.#reasoning, this.#text);

  /** With no `onResults`, its tool calls take no results. */
  constructor(onResults) {
    this.#onResults = onResults;
  }

  get hasCalls() {
    return this.#calls.length > 0;
  }

  name(words) {
    this.element.prepend(h("h3.muted", words));
  }

  /** Takes a chunk's delta with its `finish_reason`, or all that `kept` gave. */
  add({ content, reasoning_content, images = [], audio = [], tool_calls = [], ...closing }) {
    if (content) this.#text.append(content);
    if (reasoning_content) {
      this.#reasoning.hidden = false;
      this.#thoughts.append(reasoning_content);
    }
    for (const { index, ...image } of images) {
      this.#images.push(image);
      this.element.append(h("img", { src: image.image_url.url, alt: "An image that the model made" }));
    }
    this.#speech.push(...[audio].flat());
    for (const piece of tool_calls) {
      (this.#calls[piece.index] ??= this.#beginCall(piece)).written.append(piece.function.arguments);
    }
    if (closing.finish_reason) this.#close(closing);
  }

  kept(withMedia) {
    const hasMedia = this.#images.length + this.#speech.length > 0;
    return {
      ...this.#closing,
      content: this.#text.textContent,
      reasoning_content: this.#thoughts.textContent,
      tool_calls: this.#calls.map((call, index) => ({ index, result: call.result.value, ...asSent(call) })),
      ...(withMedia ? { images: this.#images, audio: this.#speech } : hasMedia && { lostMedia: true }),
    };
  }

  messages() {
    const said = {
      role: "assistant",
      content: this.#text.textContent,
      extra_content: this.#closing.extra_content,
      ...(this.#images.length > 0 && { images: this.#images }),
      ...(this.hasCalls && { tool_calls: this.#calls.map(asSent) }),
    };
    return [said, ...this.#calls.map(({ id, result }) => ({ role: "tool", tool_call_id: id, content: result.value }))];
  }

  lock(isLocked) {
    for (const { result } of this.#calls) result.readOnly = isLocked;
  }

  #close(closing) {
    const { annotations = [], finish_reason, lostMedia } = (this.#closing = closing);
    const sources = new Map(annotations.map(({ url_citation: { url, title } }) => [url, title || url]));
    const additions = [
      this.#speech.length > 0 &&
        h("audio", { controls: true, src: URL.createObjectURL(wavOf(this.#speech.map((piece) => bytesOf(piece.data)))) }),
      sources.size > 0 && h("ol.sources", { ariaLabel: "Sources" }, [...sources].map(source)),
      finish_reason in ENDINGS && h("p.muted.warn", `${ENDINGS[finish_reason]}.`),
      lostMedia && h("p.muted.warn", "Its pictures or sound were too large for this tab to keep."),
    ];
    this.element.append(...additions.filter(Boolean));
  }

  #beginCall({ id, function: { name }, result: value = "" }) {
    const written = h("span");
    const result = h("input.code", { value, placeholder: "Type the tool's answer", ariaLabel: `Result of ${name}` });
    result.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing || result.readOnly) return;
      event.preventDefault();
      const unanswered = this.#calls.find((call) => call.result !== result && !call.result.value);
      if (unanswered) unanswered.result.focus();
      else this.#onResults();
    };
    const call = h("div", badge("tool call", "accent"), h("pre", h("b", name), " ", written));
    this.element.append(h("div.call", call, this.#onResults && h("label", badge("result"), result)));
    return { id, name, written, result };
  }
}

const asSent = ({ id, name, written }) => ({ id, type: "function", function: { name, arguments: written.textContent } });

/** The model chooses the address, so only one of the web becomes a link. */
function source([url, title]) {
  return h("li", /^https?:/i.test(url) ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, title) : title);
}
