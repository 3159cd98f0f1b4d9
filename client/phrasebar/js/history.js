import { IN_WORD, codePoints, sendable, tail } from "./text.js";

const MOST_MESSAGES = 1000;
const MOST_CHARACTERS = 100_000; // both are half of what the server takes
const FORMAT = 1;

/** @type {readonly string[]} */
export const NO_MESSAGES = Object.freeze([]);

/** A writer's own newest messages, oldest first. Several fields may share one. */
export class History {
  #messages;

  /** @param {readonly string[]} messages */
  constructor(messages = []) {
    if (!Array.isArray(messages)) throw new TypeError("a history is a list of messages");
    this.#messages = newest(messages);
  }

  /** The same object until something changes, so a keystroke need not compare them. */
  get messages() {
    return this.#messages;
  }

  /** @param {string} message */
  add(message) {
    this.#messages = newest([...this.#messages, message]);
  }

  /**
   * Cut each message in two at the word, so that its neighbours do not become a pair.
   * @param {string} word
   */
  forget(word) {
    let messages = this.#messages;
    for (const part of fold(word).match(/\S+/g) ?? []) messages = messages.flatMap((message) => split(message, part));
    this.#messages = newest(messages);
  }

  clear() {
    this.#messages = NO_MESSAGES;
  }

  /** Text to keep on the device, in the Python client's format. */
  save() {
    return JSON.stringify({ format: FORMAT, messages: this.#messages });
  }

  /** @param {string | null} [saved] Nothing is an empty history. */
  static load(saved) {
    if (!saved) return new History();
    const { format, messages } = JSON.parse(saved) ?? {};
    if (format > FORMAT) throw new TypeError("the history was saved by a later release");
    return new History(messages ?? null);
  }
}

/** @param {History | readonly string[]} [messages] */
export const asHistory = (messages) => (messages instanceof History ? messages : new History(messages));

/** @param {readonly string[]} messages @returns {readonly string[]} */
function newest(messages) {
  const kept = [];
  let room = MOST_CHARACTERS;
  for (let message of messages.map((message) => message.trim()).reverse()) {
    // Its end, from the start of a word.
    if (codePoints(message) > MOST_CHARACTERS) message = tail(message, MOST_CHARACTERS + 1).replace(/^\S*\s*/, "");
    room -= codePoints(message);
    if (room < 0 || kept.length === MOST_MESSAGES) break;
    if (message) kept.push(sendable(message));
  }
  return kept.length ? Object.freeze(kept.reverse()) : NO_MESSAGES;
}

/** @param {string} text */
const fold = (text) => text.toLowerCase().toUpperCase().normalize().replaceAll("’", "'");

/** What clings to the word goes with it, as in "Anneke's,". @param {string} message @param {string} word */
function split(message, word) {
  const pieces = [""];
  for (const chunk of message.split(/(\s+)/)) {
    if (holds(fold(chunk), word)) pieces.push("");
    else pieces[pieces.length - 1] += chunk;
  }
  return pieces;
}

/**
 * Whether the word is there, and not only as part of a longer one. In scripts without case, any place
 * counts: their words take particles, or have no spaces between them.
 * @param {string} chunk @param {string} word
 */
function holds(chunk, word) {
  const joins = (/** @type {string} */ left, /** @type {string} */ right) =>
    [tail(left, 1), [...right][0] ?? ""].every((side) => IN_WORD.test(side) && !/\p{Lo}/u.test(side));
  for (let at = chunk.indexOf(word); at >= 0; at = chunk.indexOf(word, at + word.length)) {
    if (!joins(chunk.slice(0, at), word) && !joins(word, chunk.slice(at + word.length))) return true;
  }
  return false;
}
