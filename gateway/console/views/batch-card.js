// One batch: its progress and cost, and what can be done with it.

import { blob, request } from "../shared/api.js";
import { badge, button, errorLine, h, paint, percent, styled, working } from "../shared/dom.js";
import { refresh } from "../shared/live.js";
import { saveFile } from "../shared/saving.js";
import { count, dollars, moment, plain, spelt } from "../shared/words.js";

const CANCELLABLE = ["validating", "in_progress"];
const RUNNING = [...CANCELLABLE, "finalizing", "cancelling"];
const CUT_SHORT = ["cancelled", "expired"];
const TONES = { completed: "good", failed: "bad", expired: "warn" };
const TIERS = { flex: "at the flex price", default: "at full price", mixed: "partly at the flex price" };
const MOST_ERRORS = 5;

export class BatchCard {
  #details = h("div.result");
  #actions = h("div.actions");
  #error = errorLine();
  element = h("article.card.result.batch", this.#details, this.#actions, this.#error);
  isRunning = false;

  update(batch) {
    const { id, status, output_file_id, error_file_id } = batch;
    this.isRunning = RUNNING.includes(status);
    paint(this.#details, batch, () => this.#describe(batch));
    // The buttons are apart from the figures, so that progress does not replace one that is being pressed.
    paint(this.#actions, [status, output_file_id, error_file_id], () => [
      output_file_id && this.#button("Download results", () => download(output_file_id, `${id}-results.jsonl`)),
      error_file_id && this.#button("Download errors", () => download(error_file_id, `${id}-errors.jsonl`)),
      CANCELLABLE.includes(status) && this.#button("Cancel", () => cancel(id)),
    ]);
  }

  #describe(batch) {
    const { id, status, metadata, endpoint, cost, service_tier, notice, errors, created_at, expires_at } = batch;
    const { total, completed, failed } = batch.request_counts;
    const done = completed + failed;
    const howFailed = CUT_SHORT.includes(status) ? "failed or were not run" : "failed";
    const part = (tone, lines) => styled(h(`span.${tone}`), { width: percent(lines, total) });
    const progress = { role: "progressbar", ariaLabel: "Requests done", ariaValueMax: total, ariaValueNow: done };
    const problems = errors?.data ?? [];
    return [
      h("div.heading", h("h3", metadata?.name ?? `Batch of ${moment(created_at)}`),
        badge(spelt(status), this.isRunning ? "accent" : TONES[status])),
      total > 0 && [
        h("div.meter", progress, part(this.isRunning ? "accent" : "good", completed), part("bad", failed)),
        h("p.facts", h("span", h("b", count(completed)), ` of ${count(total)} answered`),
          failed > 0 && h("span.bad", `${count(failed)} ${howFailed}`),
          h("span", cost == null ? "Cost not known" : [h("b", dollars(cost)), this.isRunning && " so far"],
            service_tier in TIERS && `, ${TIERS[service_tier]}`)),
      ],
      notice && h("p.note", plain(notice)),
      problems.slice(0, MOST_ERRORS).map(({ line, message }) => h("p.error", line ? `Line ${line}: ` : "", plain(message))),
      problems.length > MOST_ERRORS && h("p.muted", `And ${count(problems.length - MOST_ERRORS)} more.`),
      h("p.facts.muted", h("span", `Started ${moment(created_at)}`),
        this.isRunning && expires_at && h("span", `Ends by ${moment(expires_at)}`), h("code", endpoint), h("code", id)),
    ];
  }

  #button(words, action) {
    return button(words, ({ target }) => working(target, this.#error, action));
  }
}

async function download(fileId, name) {
  saveFile(await blob(`v1/files/${encodeURIComponent(fileId)}/content`), name);
}

async function cancel(id) {
  if (!confirm("Cancel this batch? The answers so far are kept, and paid for.")) return;
  await request(`v1/batches/${encodeURIComponent(id)}/cancel`, { method: "POST" }).finally(refresh);
}
