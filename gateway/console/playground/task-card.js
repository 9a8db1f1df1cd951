// One task: its state, its video, and what can be done with it.

import { blob, json, request } from "../shared/api.js";
import { badge, button, errorLine, fill, h, paint, showError, working } from "../shared/dom.js";
import { refresh } from "../shared/live.js";
import { saveFile } from "../shared/saving.js";
import { dollars, duration, moment, plain, spelt } from "../shared/words.js";

const RUNNING = ["queued", "in_progress"];
const TONES = { completed: "good", failed: "bad", queued: "accent", in_progress: "accent" };
const CHECK_MS = 5000;
const GONE = [404, 410];

export class TaskCard {
  /** When Vertex was last asked about it. */
  checkedAt = -Infinity;
  #screen = h("div.screen");
  #elapsed = h("p.muted");
  #details = h("div.details");
  #problem = h("p.note", { role: "status", hidden: true });
  #error = errorLine();
  element = h("article.card.task", this.#screen, this.#details, this.#problem, this.#error);
  #task;
  #path;
  #prompt;
  #isAwaited;
  #whyGone;
  #file;
  #url;

  /** The video of a task that `isAwaited`, or is seen running, is loaded as soon as it is ready. */
  constructor(id, prompt, isAwaited) {
    this.id = id;
    this.#path = `v1/tasks/${encodeURIComponent(id)}`;
    this.#prompt = prompt;
    this.#isAwaited = isAwaited;
  }

  get isRunning() {
    return RUNNING.includes(this.#task.status);
  }

  get #hasVideo() {
    return Boolean(this.#task.content_url) && !this.#whyGone;
  }

  name(prompt) {
    this.#prompt = prompt;
    this.update(this.#task);
  }

  update(task) {
    this.#task = task;
    const seconds = Math.max(1, Math.round(Date.now() / 1000 - task.created_at));
    this.#elapsed.textContent = `Working for ${duration(seconds * 1000)}`;
    if (!this.#url) paint(this.#screen, [task, this.#whyGone], () => this.#poster());
    paint(this.#details, [task, this.#whyGone, this.#prompt], () => this.#describe());
    if (!this.isRunning) showError(this.#problem, null);
    if (this.#isAwaited && this.#hasVideo) this.#load().catch((error) => showError(this.#error, error));
    this.#isAwaited = this.isRunning;
  }

  /** The list gives what the gateway last knew, which is old if it cannot reach Vertex. */
  async check() {
    if (performance.now() - this.checkedAt < CHECK_MS) return;
    this.checkedAt = Infinity;
    const { problem } = await json(`${this.#path}?check=true`).catch(() => ({}));
    this.checkedAt = performance.now();
    const message = problem && `The gateway cannot learn its state, and keeps trying. ${plain(problem.message)}`;
    showError(this.#problem, this.isRunning && problem ? { message } : null);
  }

  close() {
    URL.revokeObjectURL(this.#url);
  }

  #describe() {
    const { status, model, created_at, expires_at, expired, cost } = this.#task;
    const title = this.#prompt ?? `Task of ${moment(created_at)}`;
    const state = this.#whyGone || expired ? badge("Gone") : badge(spelt(status), TONES[status]);
    return [
      h("div.heading", h("h3", { title }, title), Object.assign(state, { role: "status" })),
      h("p.facts.muted", h("span", model), this.#prompt && h("span", moment(created_at)), cost > 0 && h("b", dollars(cost)),
        this.#hasVideo && h("span", `Expires ${moment(expires_at)}`)),
      h("code.muted", this.id),
      h(
        "div.actions",
        this.#hasVideo && this.#button("Download", () => this.#download()),
        this.isRunning ? this.#button("Cancel", () => this.#cancel()) : this.#button("Delete", () => this.#delete()),
      ),
    ];
  }

  #poster() {
    const { error, expired } = this.#task;
    if (this.isRunning) return [h("progress", { ariaLabel: "Making the video" }), this.#elapsed];
    if (this.#hasVideo) return this.#button("Play", () => this.#play());
    if (error) return h("p.bad", plain(error.message));
    return h("p.muted", this.#whyGone ?? (expired ? "It has expired." : "There is no video to play here."));
  }

  #button(words, action) {
    return button(words, ({ target }) => working(target, this.#error, action));
  }

  /** A video element cannot send the key, so the file is fetched and played as a blob. */
  async #load() {
    try {
      const file = await (this.#file ??= blob(`${this.#path}/content`));
      if (!this.#url) {
        this.#url = URL.createObjectURL(file);
        fill(this.#screen, h("video", { src: this.#url, controls: true, loop: true, playsInline: true }));
      }
      return file;
    } catch (error) {
      this.#file = null;
      if (!GONE.includes(error.status)) throw error;
      this.#whyGone = error.status === 404 ? "It has been deleted." : "Vertex AI no longer has this video.";
      this.update(this.#task);
    }
  }

  async #play() {
    if (!(await this.#load())) return;
    this.#screen.firstChild.focus();
    await this.#screen.firstChild.play().catch(() => {}); // A browser that will not start it still shows its controls.
  }

  /** It stays busy for a moment, as a browser may be slow to show that it has saved a file. */
  async #download() {
    const file = await this.#load();
    if (file) saveFile(file, `${this.id}.mp4`);
    await new Promise((resume) => setTimeout(resume, 1000));
  }

  async #cancel() {
    await request(`${this.#path}/cancel`, { method: "POST" }).finally(refresh);
  }

  async #delete() {
    if (!confirm("Delete this task and its video, here and at Vertex AI?")) return;
    await request(this.#path, { method: "DELETE" }).finally(refresh);
  }
}
