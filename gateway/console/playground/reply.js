// One streamed reply: its answers, and what it took.

import { gatewayHeaders } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { findRecord } from "../shared/history.js";
import { count, dollars, duration } from "../shared/words.js";
import { Answer } from "./answer.js";

export class Reply {
  headers = new Headers();
  /** Once it has ended: a promise of its record in the history, or of null. */
  record = null;
  element = h("article.assistant", { ariaBusy: "true" });
  #answers = [];
  #facts = {};
  #footer = h("p.facts.muted");
  #started = performance.now();
  #wasSlowToBegin = false;
  #onResults;

  constructor(onResults) {
    this.#onResults = onResults;
  }

  static restore({ answers, facts }, onResults) {
    const reply = new Reply(onResults);
    answers.forEach((answer, index) => reply.#answer(index).add(answer));
    reply.#facts = facts;
    reply.element.ariaBusy = "false";
    reply.element.append(reply.#writeFooter());
    return reply;
  }

  kept(withMedia) {
    return { answers: this.#answers.map((answer) => answer.kept(withMedia)), facts: this.#facts };
  }

  get hasCalls() {
    return Boolean(this.#answers[0]?.hasCalls);
  }

  /** Of several answers, the conversation goes on from the first. */
  messages() {
    return this.#answer(0).messages();
  }

  /** While its results are being sent, and after. */
  lock(isLocked = true) {
    this.#answers[0]?.lock(isLocked);
  }

  add(chunk) {
    if (!chunk) return (this.#wasSlowToBegin ||= !this.#answers.length);
    this.#facts.usage = chunk.usage ?? this.#facts.usage;
    for (const { index, delta, finish_reason } of chunk.choices) this.#answer(index).add({ ...delta, finish_reason });
  }

  end(failure) {
    this.element.ariaBusy = "false";
    this.record = findRecord(this.headers);
    if (failure) return this.element.append(h("p.error", failure.message));
    const [model, location, adjusted] = gatewayHeaders(this.headers, "model", "location", "adjusted");
    Object.assign(this.#facts, { adjusted, ms: performance.now() - this.#started });
    // The headers of a stream that was slow to begin may name a target that then failed.
    if (!this.#wasSlowToBegin) Object.assign(this.#facts, { model, location });
    this.element.append(this.#writeFooter());
    this.record.then((record) => {
      if (!record) return;
      const { served_model, location, attempts, adjusted } = record;
      Object.assign(this.#facts, { model: served_model, location, attempts });
      if (this.#wasSlowToBegin) this.#facts.adjusted = adjusted?.join(", ");
      this.#writeFooter();
    });
  }

  #answer(index) {
    while (this.#answers.length <= index) {
      const answer = new Answer(this.#answers.length ? null : this.#onResults);
      this.element.append(answer.element);
      this.#answers.push(answer);
      if (this.#answers.length === 2) this.#answers[0].name("Answer 1, from which the chat goes on");
      if (this.#answers.length > 1) answer.name(`Answer ${this.#answers.length}`);
    }
    return this.#answers[index];
  }

  #writeFooter() {
    const { model, location, usage, ms, attempts, adjusted } = this.#facts;
    const reasoning = usage.completion_tokens_details?.reasoning_tokens;
    return fill(
      this.#footer,
      model && h("span", `${model} in ${location}`),
      attempts > 1 && h("span", `${attempts} calls`),
      h("span", `${count(usage.prompt_tokens)} in, ${count(usage.completion_tokens)} out`,
        reasoning > 0 && ` (${count(reasoning)} reasoning)`),
      h("span", duration(ms)),
      h("b", usage.cost == null ? "price unknown" : dollars(usage.cost)),
      adjusted && h("span.warn", `adjusted: ${adjusted}`),
    );
  }
}
