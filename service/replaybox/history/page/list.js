"use strict";

// Controls that would hide or reorder text are shown by number.
const HIDDEN = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

function element(tag, classes = "", text = "") {
  const made = document.createElement(tag);
  made.className = classes;
  made.textContent = String(text)
    .replace(/\r(?!\n)/g, "␍")
    .replace(HIDDEN, (control) => `‹${control.charCodeAt(0).toString(16)}›`);
  return made;
}

/** A list box that holds only the rows in view, so its length costs nothing. */
class List {
  static ROW = 26; // pixels, as in the style sheet

  constructor(box, draw, choose) {
    Object.assign(this, { box, draw, choose, items: [], chosen: null });
    this.rows = element("div");
    this.empty = element("p", "soft", "Nothing to show.");
    box.append(this.rows, this.empty);
    box.addEventListener("scroll", () => this.paint());
    box.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => this.paint()).observe(box);
  }

  fill(items) {
    this.items = items;
    this.rows.style.height = `${items.length * List.ROW}px`;
    this.empty.hidden = items.length > 0;
    this.select(this.chosen);
  }

  select(item) {
    this.chosen = item;
    const { box } = this;
    const top = this.items.indexOf(item) * List.ROW;
    if (top >= 0 && (top < box.scrollTop || top + List.ROW > box.scrollTop + box.clientHeight)) {
      box.scrollTop = top - box.clientHeight / 2;
    }
    this.paint();
  }

  press(event) {
    const page = Math.floor(this.box.clientHeight / List.ROW);
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Enter: 0 };
    const move = { ...moves, Home: -Infinity, End: Infinity }[event.key];
    if (move === undefined || !this.items.length) return;
    event.preventDefault();
    const place = this.items.indexOf(this.chosen) + move;
    this.choose(this.items[Math.max(0, Math.min(place, this.items.length - 1))]);
  }

  paint() {
    const { box, items } = this;
    const first = Math.max(Math.floor(box.scrollTop / List.ROW) - 5, 0);
    const shown = items.slice(first, first + Math.ceil(box.clientHeight / List.ROW) + 10);
    box.removeAttribute("aria-activedescendant");
    this.rows.replaceChildren(...shown.map((item, offset) => this.row(item, first + offset)));
  }

  row(item, place) {
    const row = this.draw(item);
    row.id = `${this.box.id}-${place}`;
    row.style.top = `${place * List.ROW}px`;
    row.setAttribute("role", "option");
    row.setAttribute("aria-selected", item === this.chosen);
    row.setAttribute("aria-posinset", place + 1);
    row.setAttribute("aria-setsize", this.items.length);
    row.addEventListener("click", () => this.choose(item));
    if (item === this.chosen) this.box.setAttribute("aria-activedescendant", row.id);
    return row;
  }
}
