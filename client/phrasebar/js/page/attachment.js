// Joins a keyboard to a field on the page. The field owns its text: the keyboard follows it, and
// writes to it only to accept a phrase, to undo that, or to add the space after it.

import { Bar } from "./bar.js";
import { hasFocus } from "./dom.js";
import { Inline } from "./inline.js";
import { revealCursor } from "./layout.js";
import { difference } from "../text.js";

/** @import { Keyboard } from "../keyboard.js" */
/** @typedef {HTMLTextAreaElement | HTMLInputElement} Field */

/**
 * @typedef {object} ViewSettings
 * @property {boolean} [inline] Grey text after the cursor, in place of a bar.
 * @property {Element} [container] Where the bar goes. By default it follows the field.
 */

/** After each acceptance there is an "accept" event, whose `detail` is `{slot, start, end}`. */
export class Attachment extends EventTarget {
  #detached = new AbortController();
  #isWriting = false;
  #isComposing = false;
  /** @type {number | null} Where a space is owed that would break the composition if written now. */
  #heldSpace = null;

  /** @param {Field} field @param {Keyboard} keyboard @param {ViewSettings} settings */
  constructor(field, keyboard, { inline, container }) {
    super();
    if (typeof field.selectionStart !== "number") {
      keyboard.close();
      throw new TypeError("attach needs a textarea, or an input that has a cursor");
    }
    this.field = field;
    this.keyboard = keyboard;
    this.signal = this.#detached.signal;
    /** @type {(type: string, listener: (event: any) => void) => void} */
    const on = (type, listener) => field.addEventListener(type, listener, { signal: this.signal });
    on("beforeinput", (event) => this.#intercept(event));
    on("input", (event) => this.#follow(event.inputType === "historyUndo"));
    for (const type of ["selectionchange", "focus"]) on(type, () => this.#follow());
    on("compositionstart", () => (this.#isComposing = true));
    on("compositionend", () => this.#endComposition());
    field.form?.addEventListener("reset", () => setTimeout(() => this.#follow()), { signal: this.signal });
    this.#follow();
    /** The bar, or the layer that holds the grey text. */
    this.element = (inline ? new Inline(this) : new Bar(this, container)).element;
  }

  /** Take the next `words` of a slot. Return false if it is empty. @param {number} slot */
  accept(slot, words = 1) {
    let start = 0;
    let isAccepted = false;
    this.#edit(() => {
      start = this.keyboard.cursor - (this.keyboard.slots[slot]?.deleteBefore.length ?? 0);
      return (isAccepted = this.keyboard.accept(slot, words));
    }, true);
    if (isAccepted) this.dispatchEvent(new CustomEvent("accept", { detail: { slot, start, end: this.keyboard.cursor } }));
    return isAccepted;
  }

  /** For keys of your own. @param {string} text */
  type(text) {
    this.#edit(() => this.keyboard.type(text));
  }

  backspace() {
    this.#edit(() => this.#hasSelection || this.keyboard.backspace());
  }

  /** The text was sent: add it to the history unless the field is private, empty it, and return it. */
  endMessage() {
    let text = "";
    this.field.setSelectionRange(this.field.selectionEnd, this.field.selectionEnd);
    this.#edit(() => (text = this.keyboard.endMessage()), true);
    return text;
  }

  detach() {
    this.#detached.abort();
    this.keyboard.close();
    this.element.remove();
  }

  get #hasSelection() {
    return this.field.selectionStart !== this.field.selectionEnd;
  }

  /** Only the keys that the browser would get wrong are taken from it. @param {InputEvent} event */
  #intercept(event) {
    if (this.#isWriting || this.#isComposing || !event.cancelable || event.defaultPrevented) return;
    this.#follow();
    if (this.#hasSelection) return;
    if (event.inputType === "insertText" && event.data && this.keyboard.owesSpace(event.data)) {
      event.preventDefault();
      this.type(event.data);
    } else if (event.inputType === "deleteContentBackward" && this.keyboard.textIfUndone !== null) {
      event.preventDefault();
      this.backspace();
    }
  }

  /** The keyboard sees the text without the selection, so whatever it inserts replaces that. */
  #read() {
    const { value, selectionStart, selectionEnd } = this.field;
    const cursor = selectionStart ?? 0;
    const text = value.slice(0, cursor) + value.slice(selectionEnd ?? 0);
    const space = this.#heldSpace;
    if (space === null || cursor <= space) return { text, cursor };
    return { text: `${text.slice(0, space)} ${text.slice(space)}`, cursor: cursor + 1 };
  }

  #follow(isUndo = false) {
    if (this.#isWriting) return;
    const { keyboard, field } = this;
    if (isUndo && field.value === keyboard.textIfUndone) {
      keyboard.backspace(); // which takes back the reward too
      field.setSelectionRange(keyboard.cursor, keyboard.cursor);
    }
    const { text, cursor } = this.#read();
    keyboard.setText(text, cursor);
    if (keyboard.text === text) return;
    if (this.#isComposing) this.#heldSpace = difference(text, keyboard.text).start;
    else this.#write();
  }

  #endComposition() {
    this.#follow();
    const isSpaceOwed = this.#heldSpace !== null;
    [this.#isComposing, this.#heldSpace] = [false, null];
    if (isSpaceOwed && this.keyboard.text !== this.field.value) this.#write();
  }

  /** @param {() => unknown} change Returns false if it changed nothing. */
  #edit(change, isOwnStep = false) {
    if (this.field.readOnly || this.field.disabled) return;
    if (this.#isComposing) this.field.blur(); // which commits it
    this.field.focus();
    this.#follow();
    if (change() !== false) this.#write(isOwnStep);
  }

  /** Make the field's text the keyboard's. `isOwnStep` keeps Undo from merging that with typing. */
  #write(isOwnStep = false) {
    const { field } = this;
    const { text, cursor } = this.keyboard;
    const { start, end, inserted } = difference(field.value, text, cursor);
    const endStep = () => isOwnStep && field.setSelectionRange(0, field.value.length);
    this.#isWriting = true;
    // It is deprecated, but nothing else edits a field and keeps its undo stack.
    if (hasFocus(field) && field.value !== text) {
      endStep();
      field.setSelectionRange(start, end);
      field.ownerDocument.execCommand(inserted ? "insertText" : "delete", false, inserted);
      const reached = field.selectionEnd;
      endStep();
      field.setSelectionRange(reached, reached);
    }
    if (field.value === text) field.setSelectionRange(cursor, cursor);
    // The page may have cut or changed it. The second call drops any space that the first adds.
    else for (let times = 2; times--;) this.keyboard.setText(field.value, field.selectionEnd ?? 0);
    this.#isWriting = false;
    revealCursor(field);
  }
}
