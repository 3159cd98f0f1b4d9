import { element } from "/client/page/dom.js";
import { difference } from "/client/text.js";

/** @import { Attachment } from "/client/index.js" */

/** Colours each accepted word by its slot, on a layer behind the field. @param {Attachment} attachment @param {HTMLElement} mirror */
export function colourAcceptedWords(attachment, mirror) {
  const { field } = attachment;
  let text = field.value;
  /** @type {{slot: number, start: number, end: number}[]} In order, and none overlapping. */
  let spans = [];

  /** Drop the spans that a change touches, and move those after it. @param {number} start @param {number} end */
  function clear(start, end, growth = 0) {
    spans = spans
      .filter((span) => span.end <= start || span.start >= end)
      .map((span) => (span.start < end ? span : { ...span, start: span.start + growth, end: span.end + growth }));
  }

  function draw() {
    const pieces = spans.flatMap(({ slot, start, end }, index) => [
      text.slice(spans[index - 1]?.end ?? 0, start),
      element("span", { "data-slot": slot }, text.slice(start, end)),
    ]);
    mirror.replaceChildren(...pieces, spans.length ? `${text.slice(spans.at(-1)?.end)}\n` : "");
    mirror.scrollTop = field.scrollTop;
  }

  field.addEventListener("input", () => {
    const { start, end } = difference(text, field.value, field.selectionEnd ?? 0);
    clear(start, end, field.value.length - text.length);
    text = field.value;
    draw();
  });
  attachment.addEventListener("accept", (event) => {
    const { slot, start, end } = /** @type {CustomEvent} */ (event).detail;
    const from = spans.find((span) => span.end === start && span.slot === slot)?.start;
    clear(from ?? start, end);
    spans.push({ slot, start: from ?? (text[start] === " " ? start + 1 : start), end });
    spans.sort((one, other) => one.start - other.start);
    draw();
  });
  field.addEventListener("scroll", () => (mirror.scrollTop = field.scrollTop));
}
