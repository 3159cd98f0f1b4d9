import { phrase } from "./bar.js";
import { addStyles, directionOf, element, hasFocus, liveRegion, setText } from "./dom.js";
import { cover, lineDirection } from "./layout.js";

/** @import { Attachment } from "./attachment.js" */
/** @import { Slot } from "../field.js" */

/** Grey text after the cursor, on a layer that lays out an unseen copy of the field's text. */
export class Inline {
  #attachment;
  #ghost = element("span", { class: "phrasebar-ghost" });
  #copy = new Text();
  #scrolled = element("div", {}, this.#copy, this.#ghost);
  #layer = element("div", { class: "phrasebar-layer", "aria-hidden": "true" }, this.#scrolled);
  #spoken = liveRegion();
  #dismissedAt = -1;
  element = element("span", {}, this.#layer, this.#spoken);

  /** @param {Attachment} attachment */
  constructor(attachment) {
    const { keyboard, signal } = (this.#attachment = attachment);
    const field = /** @type {HTMLElement} */ (attachment.field);
    const draw = () => this.#draw();
    this.element.style.display = "contents";
    field.after(this.element);
    addStyles(field);
    keyboard.addEventListener("change", draw, { signal });
    for (const type of ["focus", "blur", "input", "selectionchange", "scroll"]) field.addEventListener(type, draw, { signal });
    field.addEventListener("keydown", (event) => this.#onKey(event), { signal });
    this.#ghost.addEventListener("mousedown", (event) => event.preventDefault());
    this.#ghost.addEventListener("click", (event) => event.detail < 2 && this.#acceptWhatShows());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw, { signal });
    const observer = new ResizeObserver(draw);
    observer.observe(field);
    signal.addEventListener("abort", () => observer.disconnect());
    draw();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const isPlain = !(event.shiftKey || event.altKey || event.ctrlKey || event.metaKey || event.isComposing);
    if (!isPlain || !this.#ghost.textContent) return;
    const forward = this.#ghost.dir === "rtl" ? "ArrowLeft" : "ArrowRight";
    if (event.key === "Tab") this.#acceptWhatShows();
    else if (event.key === forward) this.#attachment.accept(0);
    else if (event.key === "Escape") this.#dismissedAt = this.#attachment.keyboard.edits;
    else return;
    event.preventDefault();
    this.#draw();
  }

  /** The end of a phrase may fall outside the field. */
  #acceptWhatShows() {
    const edge = this.#layer.getBoundingClientRect();
    const shown = [...this.#ghost.children].map((word) => word.getBoundingClientRect())
      .filter(({ bottom, left, right }) => bottom <= edge.bottom && left >= edge.left - 1 && right <= edge.right + 1);
    this.#attachment.accept(0, Math.max(shown.length, 1));
  }

  #draw() {
    const { field, keyboard } = this.#attachment;
    const { text, cursor, edits, slots: [slot] } = keyboard;
    // Grey text would cover what follows the cursor, or the placeholder.
    const hasRoom = cursor > 0 && !text.slice(cursor).trim() && field.selectionStart === field.selectionEnd;
    keyboard.paused = !(hasFocus(field) && hasRoom) || edits === this.#dismissedAt;
    const shown = keyboard.paused ? null : slot;
    this.#layer.hidden = !shown;
    // A direction of its own also isolates it, so that it cannot reorder the copy of the typed text.
    if (shown) this.#ghost.dir = lineDirection(field, phrase(shown));
    const pieces = shown ? completion(shown, this.#ghost.dir) : [];
    // Replacing it between a press and its release would lose the click.
    if (pieces.join("") !== this.#ghost.textContent) this.#ghost.replaceChildren(...pieces.map((piece) => element("span", {}, piece)));
    setText(this.#spoken, shown ? `${phrase(shown)}. Tab accepts, Escape dismisses.` : "");
    if (!shown) return;
    cover(field, this.#layer);
    this.#copy.data = text.slice(0, cursor);
    this.#scrolled.style.translate = `${-field.scrollLeft}px ${-field.scrollTop}px`;
  }
}

/**
 * What each word would add or, for a correction, put in the typed word's place.
 * A word that runs against its line is shown whole too, since its end has no room beside its start.
 * @param {Slot} slot @param {string} direction
 */
function completion({ insertions: [first, ...later], deleteBefore }, direction) {
  const goesOn = first.toLowerCase().startsWith(deleteBefore.toLowerCase()) && ["", direction].includes(directionOf(deleteBefore));
  if (!goesOn) return [` ${direction === "rtl" ? "←" : "→"} ${first.trim()}`, ...later];
  // A line may break before it, or a word that no longer fits would take its typed start along.
  return [`\u200b${first.slice(deleteBefore.length)}`, ...later];
}
