// A live list of jobs, newest first, with a card for each.

import { firstItems } from "./api.js";
import { arrange, button, h } from "./dom.js";
import { refresh } from "./live.js";

const PAGE = 30;

export class CardList {
  #cards = new Map();
  #wanted = PAGE;
  #older = button("Show older", () => {
    this.#wanted += PAGE;
    refresh();
  });

  /** A card has an `element` and `update(item)`, and may have `close()`. */
  constructor(element, path, makeCard, whenEmpty) {
    Object.assign(this, { element, path, makeCard, nothing: h("p.empty", whenEmpty) });
    this.#older.classList.add("older");
  }

  get cards() {
    return [...this.#cards.values()];
  }

  /** All that shows is read again, as any of it may have been changed or deleted elsewhere. */
  async read(signal) {
    const { items, hasMore } = await firstItems(this.path, this.#wanted, signal);
    this.#replace(new Map(items.map(({ id }) => [id, this.#cards.get(id) ?? this.makeCard(id)])));
    for (const item of items) this.#cards.get(item.id).update(item);
    const last = hasMore ? [this.#older] : items.length ? [] : [this.nothing];
    arrange(this.element, [...this.cards.map((card) => card.element), ...last]);
  }

  clear() {
    this.#replace(new Map());
    this.#wanted = PAGE;
    arrange(this.element, []);
  }

  #replace(cards) {
    for (const [id, card] of this.#cards) if (!cards.has(id)) card.close?.();
    this.#cards = cards;
  }
}
