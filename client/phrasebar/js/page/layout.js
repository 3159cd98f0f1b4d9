// A field does not say where its cursor is drawn, so an unseen copy of its text is laid out alike.

import { directionOf, element } from "./dom.js";

/** @import { Field } from "./attachment.js" */

const PROPERTIES = [
  "font-family", "font-size", "font-style", "font-weight", "font-stretch", "font-variant", "font-kerning",
  "font-feature-settings", "line-height", "letter-spacing", "word-spacing", "tab-size", "text-align",
  "text-indent", "text-transform", "direction", "unicode-bidi", "padding", "white-space", "overflow-wrap",
  "word-break",
];

/** Lay a layer, which is the field's sibling, exactly over it. @param {Field} field @param {HTMLElement} layer */
export function cover(field, { style }) {
  const computed = getComputedStyle(field);
  for (const name of PROPERTIES) style.setProperty(name, computed.getPropertyValue(name));
  style.setProperty("--ink", computed.color);
  if (field instanceof HTMLInputElement) Object.assign(style, { whiteSpace: "pre", alignContent: "center" });
  style.left = `${field.offsetLeft + field.clientLeft}px`;
  style.top = `${field.offsetTop + field.clientTop}px`;
  style.width = `${field.clientWidth}px`;
  style.height = `${field.clientHeight}px`;
}

/**
 * That of the line with the cursor. With dir="auto", each line of a textarea has its own.
 * @param {Field} field @param {string} next What an empty line is about to hold.
 */
export function lineDirection(field, next) {
  const { direction, unicodeBidi } = getComputedStyle(field);
  const line = field.value.slice(0, field.selectionEnd ?? 0).split("\n").at(-1) || next;
  return unicodeBidi === "plaintext" ? directionOf(line) || "ltr" : direction;
}

/** Browsers scroll to the cursor after a key, but not after a script's edit. @param {Field} field */
export function revealCursor(field) {
  const { value, selectionEnd, clientHeight, clientWidth } = field;
  if (field.type === "password" || (field.scrollHeight <= clientHeight && field.scrollWidth <= clientWidth)) return;
  const cursor = element("span", {}, "\u2060");
  const layer = element("div", { class: "phrasebar-layer" }, value.slice(0, selectionEnd ?? 0), cursor);
  cover(field, layer);
  field.after(layer);
  const { offsetTop: top, offsetLeft: left, offsetHeight: line } = cursor;
  layer.remove();
  field.scrollTop = Math.max(Math.min(field.scrollTop, top - line / 2), top + 1.5 * line - clientHeight);
  field.scrollLeft = Math.max(Math.min(field.scrollLeft, left - line), left + line - clientWidth);
}
