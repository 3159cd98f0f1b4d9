// The on-screen keys. A key acts as it goes down, so thumbs that overlap type in order.

import { element } from "/client/page/dom.js";

/** @import { Attachment } from "/client/index.js" */

/** @type {Record<string, string[]>} Keys are parted by spaces. One with a layout's name switches to it. */
const LAYOUTS = {
  abc: ["q w e r t y u i o p", "a s d f g h j k l '", "⇧ z x c v b n m ⌫", "123 é☺ , ␣ . ⏎"],
  123: ["1 2 3 4 5 6 7 8 9 0", '- / : ; ( ) $ & @ "', "# ? ! % + = * _ ⌫", "abc é☺ , ␣ . ⏎"],
  "é☺": ["😀 😂 😊 😍 😢 👍 🙏 🎉 ❤️ 🔥", "é è ê á à ä í ó ö ñ", "⇧ ú ü ç ß å ø € ⌫", "123 abc , ␣ . ⏎"],
};
/** @type {Record<string, string>} */
const NAMES = {
  "⇧": "Shift", "⌫": "Backspace", "⏎": "New line", "␣": "Space",
  abc: "abc: letters", 123: "123: digits and symbols", "é☺": "é☺: accents and emoji",
};
/** @type {Record<string, string>} */
const TEXTS = { "⏎": "\n", "␣": " " };
const HOLD_MS = 400;
const REPEAT_MS = 50;

/** @param {Attachment} attachment @param {HTMLElement} board @param {HTMLElement} toggle Gives way to the device's own keyboard. */
export function addKeys(attachment, board, toggle) {
  let layout = "abc";
  let isShifted = false;
  let repeat = 0;
  const face = (/** @type {string} */ key) => (isShifted && !NAMES[key] && key !== "ß" ? key.toUpperCase() : key);

  function draw() {
    board.replaceChildren(...LAYOUTS[layout].map((row) => element("div", {}, ...row.split(" ").map((key) => {
      const button = element("button", { "data-key": key, tabindex: -1 }, key === "␣" ? "" : face(key));
      if (NAMES[key]) button.ariaLabel = NAMES[key];
      if (key === "⇧") button.ariaPressed = String(isShifted);
      return button;
    }))));
  }

  /** @param {Event} event */
  function press({ target }) {
    const key = /** @type {HTMLElement} */ (target).dataset.key;
    if (!key) return null;
    const before = [layout, isShifted].join();
    if (key in LAYOUTS) layout = key;
    else if (key === "⌫") attachment.backspace();
    else if (key !== "⇧") attachment.type(TEXTS[key] ?? face(key));
    isShifted = key === "⇧" && !isShifted;
    if ([layout, isShifted].join() !== before) draw();
    return key;
  }

  /** @param {number} delay */
  function eraseAfter(delay) {
    repeat = setTimeout(() => {
      attachment.backspace();
      eraseAfter(REPEAT_MS);
    }, delay);
  }

  board.addEventListener("pointerdown", (event) => {
    clearTimeout(repeat);
    if (event.button === 0 && press(event) === "⌫") eraseAfter(HOLD_MS);
  });
  for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => clearTimeout(repeat));
  board.addEventListener("click", (event) => event.detail === 0 && press(event)); // as from a screen reader
  // The cursor stays in the field, and a held key opens no menu.
  for (const type of ["mousedown", "contextmenu"]) board.addEventListener(type, (event) => event.preventDefault());

  toggle.addEventListener("click", () => {
    board.hidden = !board.hidden;
    toggle.ariaPressed = String(board.hidden);
    attachment.field.inputMode = board.hidden ? "text" : "none";
    attachment.field.blur(); // a phone reads the mode when the field gains focus
    attachment.field.focus();
  });
  draw();
}
