// What the bar and inline completion share. Text is only ever set as text.

// Each rule has no specificity, so any rule of the page's wins.
const STYLES = `
:where(.phrasebar) { display: grid; gap: 2px; user-select: none; }
:where(.phrasebar-slot) {
  display: flex; height: 2.75rem; overflow: auto hidden; scrollbar-width: none; border-radius: .5rem;
  background: color-mix(in srgb, currentColor 7%, transparent);
}
:where(.phrasebar-slot button) {
  flex: none; min-width: 2.75rem; padding: 0 .35rem; border: 0; background: none; color: inherit;
  font: inherit; cursor: pointer; touch-action: manipulation; outline-offset: -2px;
}
:where(.phrasebar-slot button:first-child) { padding-inline: .75rem; font-weight: 600; text-align: start; }
:where(.phrasebar-slot.stale button) { opacity: .4; transition: opacity .1s .25s; }
@media (hover: hover) {
  :where(.phrasebar-slot :is(button:hover, button:has(~ button:hover))) { text-decoration: underline; }
}
:where(.phrasebar-layer) {
  position: absolute; box-sizing: border-box; overflow: hidden; visibility: hidden; user-select: none;
}
:where(.phrasebar-layer > div) { unicode-bidi: inherit; }
:where(.phrasebar-ghost) { visibility: visible; cursor: pointer; color: color-mix(in srgb, var(--ink) 65%, transparent); }
:where(.phrasebar-spoken) { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }
`;

/** @type {CSSStyleSheet | undefined} */
let sheet;

/** @param {Element} node */
const rootOf = (node) => /** @type {Document | ShadowRoot} */ (node.getRootNode());

/** @param {Element} node */
export const hasFocus = (node) => rootOf(node).activeElement === node;

/** A constructed sheet needs no exception in a Content-Security-Policy. @param {Element} beside */
export function addStyles(beside) {
  if (!sheet) (sheet = new CSSStyleSheet()).replaceSync(STYLES);
  const root = beside.isConnected ? rootOf(beside) : document;
  if (!root.adoptedStyleSheets.includes(sheet)) root.adoptedStyleSheets = [sheet, ...root.adoptedStyleSheets];
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

/** Leaves equal text alone, or a screen reader would repeat it. @param {Element} node @param {string} text */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** That of its first letter, as the browser judges it; empty if it has none. @param {string} text */
export function directionOf(text) {
  if (!/\p{L}/u.test(text)) return "";
  return element("span", { dir: "auto" }, text).matches(":dir(rtl)") ? "rtl" : "ltr";
}

export const liveRegion = () => element("div", { class: "phrasebar-spoken", "aria-live": "polite" });
