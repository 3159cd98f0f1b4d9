// Offsets count UTF-16 units, as the DOM's do. The contract's limits count code points.

/** @param {string} text */
export const codePoints = (text) => [...text].length;

/** @param {string} text @param {number} count */
export const head = (text, count) => [...text.slice(0, 2 * count)].slice(0, count).join("");

/** @param {string} text @param {number} count */
export const tail = (text, count) => [...text.slice(-2 * count)].slice(-count).join("");

/** Half a surrogate pair cannot be sent; "?" keeps its length. @param {string} text */
export const sendable = (text) => text.replace(/\p{Cs}/gu, "?");

const graphemes = new Intl.Segmenter();

/** @param {string} text */
export const lastGrapheme = (text) => [...graphemes.segment(text)].at(-1)?.segment ?? "";

/**
 * The least that must be replaced to turn one text into another, never half of a pair.
 * @param {string} from @param {string} to
 * @param {number} cursor In `to`. Where repeated letters leave a choice, the change ends there.
 */
export function difference(from, to, cursor = 0) {
  let start = 0;
  let kept = 0;
  const shorter = Math.min(from.length, to.length);
  while (kept < Math.min(shorter, to.length - cursor) && from.at(-kept - 1) === to.at(-kept - 1)) kept++;
  if (isInsidePair(to, to.length - kept) || isInsidePair(from, from.length - kept)) kept--;
  while (start < shorter - kept && from[start] === to[start]) start++;
  if (isInsidePair(to, start) || isInsidePair(from, start)) start--;
  return { start, end: from.length - kept, inserted: to.slice(start, to.length - kept) };
}

/** @param {string} text @param {number} offset */
const isInsidePair = (text, offset) => (text.codePointAt(offset - 1) ?? 0) > 0xffff;

/** @param {string} text */
export const continuesWord = (text) => /^(?:[\p{L}\p{M}\p{N}'’_·׳״-]|\u200c|\u200d)+$/u.test(text);

export const IN_WORD = /[\p{L}\p{M}\p{N}]/u;

/**
 * Whether one more key can make the text of the character, as in Korean ㅎ, 하, 학, 하가.
 * @param {string} character @param {string} text
 */
export function buildsOn(character, text) {
  const [before, after] = [character, text].map((each) => codePoints(each.normalize("NFKD")));
  return IN_WORD.test(character) && continuesWord(text) && codePoints(text) <= 2 && text !== character && after >= before;
}

const OPENS = /^[\p{L}\p{N}\p{Ps}\p{Sc}\p{So}\u{1f000}-\u{1faff}¿¡#&]/u;
// Quotes that open in one language and close in another, each with the quote that it would close.
const PARTNERS = new Map([['"', '"'], ["“", "„"], ["‘", "‚"], ["«", "»"], ["»", "«"]]);

/**
 * Whether what is typed straight after an accepted word needs a space before it.
 * @param {string} before @param {string} text
 */
export function needsSpace(before, text) {
  if (!before) return false;
  const partner = PARTNERS.get(text[0]);
  if (!partner) return OPENS.test(text);
  const [opened, closed] = [partner, text[0]].map((quote) => before.split(quote).length - 1);
  return text[0] === partner ? opened % 2 === 0 : opened <= closed;
}
