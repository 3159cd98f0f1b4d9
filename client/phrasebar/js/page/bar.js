import { addStyles, directionOf, element, liveRegion, setText } from "./dom.js";

/** @import { Attachment } from "./attachment.js" */
/** @import { Slot } from "../field.js" */

/** A row for each phrase. Rows never change height, and even a long first word shows whole. */
export class Bar {
  #attachment;
  #rows;
  #spoken = liveRegion();

  /** @param {Attachment} attachment @param {Element} [container] */
  constructor(attachment, container) {
    const { field, keyboard, signal } = (this.#attachment = attachment);
    this.#rows = keyboard.slots.map((_, slot) => element("div", { class: "phrasebar-slot", "data-slot": slot }));
    this.element = element("div", { class: "phrasebar", role: "group", "aria-label": "Suggestions" }, ...this.#rows, this.#spoken);
    if (container) container.append(this.element);
    else field.after(this.element);
    addStyles(this.element);
    // Tapping a word must not take the cursor out of the field.
    this.element.addEventListener("mousedown", (event) => event.preventDefault());
    /** @type {HTMLElement} */ (field).addEventListener("keydown", (event) => this.#onKey(event), { signal });
    keyboard.addEventListener("change", () => this.#draw(), { signal });
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const slot = Number(event.code.match(/^Digit([1-8])$/)?.[1]) - 1;
    // On some layouts Alt and a digit is the only way to type # or [.
    const isSymbol = !event.shiftKey && /^[#@[\]{}|\\]$/.test(event.key);
    if (!event.altKey || event.ctrlKey || event.metaKey || isSymbol || !this.#rows[slot]) return;
    event.preventDefault();
    this.#attachment.accept(slot, event.shiftKey ? Infinity : 1);
  }

  #draw() {
    const { slots, isCurrent, error, paused } = this.#attachment.keyboard;
    const isAwaited = !isCurrent && !error && !paused;
    this.element.setAttribute("aria-busy", String(isAwaited));
    this.#rows.forEach((row, index) => {
      const slot = slots[index];
      // Old words stay until the new ones come, or the bar would flicker with each key.
      row.classList.toggle("stale", isAwaited && !slot);
      row.classList.toggle("kept", Boolean(slot?.taken));
      if (slot || !isAwaited) this.#fill(row, index, slot);
    });
    if (isAwaited) return;
    // For the rows that are empty, or hold no letter.
    this.element.dir = this.#rows.find((row) => row.dir)?.dir ?? this.element.dir;
    setText(this.#spoken, slots.flatMap((slot, index) => (slot ? [`${index + 1}: ${phrase(slot)}`] : [])).join("; "));
  }

  /** @param {HTMLElement} row @param {number} index @param {Slot | null} slot */
  #fill(row, index, slot) {
    const words = slot?.words ?? [];
    if (words.length === row.children.length && words.every((word, at) => word === row.children[at].textContent)) return;
    const hadFocus = row.matches(":focus-within");
    row.replaceChildren(...words.map((word, at) => {
      const label = `Accept ${words.slice(0, at + 1).join(" ")}`;
      const button = element("button", { type: "button", dir: "auto", "aria-label": label, tabindex: at ? -1 : 0 }, word);
      button.addEventListener("click", (event) => this.#onClick(event, index, at + 1));
      return button;
    }));
    // Right-to-left text often quotes a Latin name, and seldom the other way round.
    row.dir = words.map(directionOf).includes("rtl") ? "rtl" : directionOf(words.join(""));
    row.scrollLeft = 0;
    if (hadFocus) (row.querySelector("button") ?? this.#attachment.field).focus();
  }

  /** @param {PointerEvent} event @param {number} index @param {number} words */
  #onClick(event, index, words) {
    // A double click is one acceptance. Quick taps may run along a phrase, but not into the next bar.
    const runsAlong = event.pointerType === "touch" && this.#attachment.keyboard.slots[index]?.taken;
    if (event.detail < 2 || runsAlong) this.#attachment.accept(index, words);
  }
}

/** @param {Slot} slot */
export const phrase = (slot) => slot.insertions.join("").trim();
