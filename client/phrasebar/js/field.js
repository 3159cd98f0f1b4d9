// A text field and its bar, with no I/O: what each key, tap and response does to them.
// It mirrors the Python client's field.py, and keyboard-cases.json holds them equal.

import { WINDOW_AFTER, WINDOW_BEFORE, WINDOW_OF_REPLY } from "./contract.js";
import { asHistory } from "./history.js";
import { OutcomeTracker } from "./outcomes.js";
import { buildsOn, codePoints, continuesWord, head, lastGrapheme, needsSpace, sendable, tail } from "./text.js";

/** @import { Outcome, Privacy, Suggestion, SuggestResponse } from "./contract.js" */
/** @import { History } from "./history.js" */
/** @import { Outbox } from "./outbox.js" */

/**
 * @typedef {object} Settings
 * @property {string} [model]
 * @property {number} [count]
 * @property {number} [maxWords]
 * @property {Privacy} [privacy]
 * @property {string[]} [blockedWords]
 * @property {string[]} [personalWords]
 * @property {string} [replyTo]
 * @property {History | string[]} [history]
 */

const MOST_PASSED_OVER = 96;
const DEAD_KEY = /^[´`^ˆ¨~˜'"]$/; // shown alone until the next key makes a letter of it
const PRIVACIES = ["PRIVACY_UNSPECIFIED", "PRIVACY_INCOGNITO", "PRIVACY_SECRET"];

/** A phrase on offer, of which `taken` words have been accepted already. */
export class Slot {
  /** @param {Suggestion} suggestion @param {Outcome} bar */
  constructor(suggestion, bar, taken = 0) {
    this.suggestion = suggestion;
    this.bar = bar;
    this.taken = taken;
    /** The words still on offer, and the text that each would add. */
    this.words = suggestion.words.slice(taken);
    this.insertions = suggestion.insertions.slice(taken);
    this.deleteBefore = taken ? "" : suggestion.deleteBefore;
    this.deleteAfter = taken ? "" : suggestion.deleteAfter;
    this.logPropensity = suggestion.logPropensities.slice(taken).reduce((sum, term) => sum + term, 0);
  }
}

/** Read `text`, `cursor` and `slots`; change them only through the methods. Each change is a "change" event. */
export class TextField extends EventTarget {
  text = "";
  cursor = 0;
  /** @type {(Slot | null)[]} */
  slots;
  policyVersion = "";
  #preferences;
  #replyTo;
  #outcomes;
  #edits = 0;
  #answered = -1; // the number of edits when the bar was last filled
  #deadKey = 0; // where one was typed while a word's space was owed
  /** @type {string[]} */
  #passedOver = [];
  /** @type {{start: number, slot: Slot, owesSpace: boolean}[]} Since the last edit of another kind. */
  #accepted = [];

  /** @param {Outbox} outbox @param {Settings} settings */
  constructor(outbox, settings = {}) {
    super();
    const { model = "", count = 3, maxWords = 6, privacy = "PRIVACY_UNSPECIFIED", replyTo = "" } = settings;
    // Or a misspelt "secret" would send a password.
    if (!PRIVACIES.includes(privacy)) throw new TypeError(`privacy must be one of ${PRIVACIES.join(", ")}`);
    const [blockedWords, personalWords] = [settings.blockedWords, settings.personalWords].map((words = []) =>
      words.filter((word) => word === sendable(word)));
    this.#preferences = { model: sendable(model), count, maxWords, privacy, blockedWords, personalWords };
    this.#replyTo = sendable(tail(replyTo, WINDOW_OF_REPLY));
    this.#outcomes = new OutcomeTracker(outbox);
    this.slots = Array(count).fill(null);
    this.history = asHistory(settings.history);
  }

  /** How many there have been. */
  get edits() {
    return this.#edits;
  }

  /** Whether the bar answers the text as it is now. */
  get isCurrent() {
    return this.#answered === this.#edits;
  }

  /** The end of the text being answered. Setting it asks for a new bar. */
  get replyTo() {
    return this.#replyTo;
  }

  set replyTo(text) {
    const end = sendable(tail(text, WINDOW_OF_REPLY));
    if (end === this.#replyTo) return;
    this.#replyTo = end;
    this.#edited(this.slots.find((slot) => slot?.taken));
  }

  /** Its name, or empty for the default. Setting it asks for a new bar, and keeps the text. */
  get model() {
    return this.#preferences.model;
  }

  set model(name) {
    if (name === this.model) return;
    this.#preferences.model = sendable(name);
    this.#outcomes.abandonEpisode(); // or one model's bars would answer for another's
    this.#passedOver = [];
    this.#edited();
  }

  /** The text without the last acceptance, or null if something came after that. */
  get textIfUndone() {
    const undo = this.#accepted.at(-1);
    if (!undo) return null;
    return this.text.slice(0, undo.start) + undo.slot.deleteBefore + undo.slot.deleteAfter + this.text.slice(this.cursor);
  }

  /** Whether typing this would bring the space of an accepted word. @param {string} text */
  owesSpace(text) {
    return Boolean(this.#accepted.at(-1)?.owesSpace) && needsSpace(this.#before, text);
  }

  /** Insert at the cursor. A word typed straight after an accepted one gets its space. @param {string} text */
  type(text) {
    const deadKey = this.#accepted.at(-1)?.owesSpace && DEAD_KEY.test(text) ? this.cursor : 0;
    this.#replace(this.cursor, this.cursor, this.owesSpace(text) ? ` ${text}` : text);
    this.#noteTyping(text, codePoints(text));
    this.#deadKey = deadKey;
  }

  /** Undo the last acceptance if nothing came after it; otherwise delete one character. */
  backspace() {
    this.#outcomes.abandonEpisode();
    const undo = this.#accepted.pop();
    if (undo) {
      const { start, slot } = undo;
      this.#replace(start, this.cursor, slot.deleteBefore + slot.deleteAfter);
      this.cursor -= slot.deleteAfter.length;
      this.#outcomes.credit(slot.bar, slot.suggestion.slot, slot.taken);
      this.#passedOver = slot.taken ? [] : [slot.words[0]];
      this.#edited(slot.taken ? slot : null);
    } else if (this.cursor) {
      this.#replace(this.cursor - lastGrapheme(tail(this.#before, 32)).length, this.cursor, "");
      this.#restart();
    }
  }

  /**
   * Follow a field that something else edits: a paste, a cursor move, or plain typing.
   * The space after an accepted word is added here too, so read `text` and `cursor` back.
   * @param {string} text
   */
  setText(text, cursor = text.length) {
    if (!(cursor >= 0 && cursor <= text.length)) throw new RangeError("the cursor is outside the text");
    if (text === this.text && cursor === this.cursor) return;
    const typed = text.slice(this.cursor, cursor);
    const isInserted = typed && text === this.text.slice(0, this.cursor) + typed + this.text.slice(this.cursor);
    if (isInserted && (this.#accepted.length || codePoints(typed) === 1)) return this.type(typed);
    const last = tail(this.#before, 1);
    const start = this.cursor - last.length;
    const built = text.slice(start, cursor);
    const isRebuilt = text === this.text.slice(0, start) + built + this.text.slice(this.cursor);
    if (isRebuilt && !this.#accepted.length && buildsOn(last, built)) {
      this.#replace(start, this.cursor, built);
      return this.#noteTyping(built, codePoints(built) - 1);
    }
    const key = this.#deadKey;
    const isAccented = key && text.startsWith(this.text.slice(0, key)) && /^\p{L}/u.test(text.slice(key));
    this.text = isAccented ? `${text.slice(0, key)} ${text.slice(key)}` : text;
    this.cursor = isAccented && cursor > key ? cursor + 1 : cursor;
    this.#outcomes.abandonEpisode();
    this.#restart();
  }

  /** Take the next `words` of a slot in one gesture. Return false if it is empty. @param {number} index */
  accept(index, words = 1) {
    const slot = this.slots[index];
    if (!slot || words < 1) return false;
    const accepted = slot.words.slice(0, words);
    const taken = slot.taken + accepted.length;
    const start = this.cursor - slot.deleteBefore.length;
    const joins = slot.suggestion.joinsNext.slice(slot.taken, taken);
    this.#accepted.push({ start, slot, owesSpace: !joins.at(-1) });
    this.#replace(start, this.cursor + slot.deleteAfter.length, slot.insertions.slice(0, words).join(""));
    this.#outcomes.credit(slot.bar, index, taken);
    const gained = codePoints(`${accepted.join(" ")} `) - joins.filter(Boolean).length - codePoints(slot.deleteBefore);
    this.#outcomes.keystroke(gained, true);
    this.#passedOver = [];
    this.#edited(accepted.length < slot.words.length ? new Slot(slot.suggestion, slot.bar, taken) : null);
    return true;
  }

  /** The text was sent: add it to the history unless the field is private, and empty it. */
  endMessage() {
    const { text } = this;
    if (this.#preferences.privacy === "PRIVACY_UNSPECIFIED") this.history.add(text);
    this.#replace(0, text.length, "");
    this.#outcomes.abandonEpisode();
    this.#restart();
    return text;
  }

  /** Take a word out of the history, and ask for a new bar. @param {string} word */
  forget(word) {
    this.history.forget(word);
    this.#edited();
  }

  /**
   * The request for the text as it is now, with the history if the stream does not hold it yet.
   * @param {{history: readonly string[]}} stream
   */
  request(stream) {
    const requestId = String(this.#edits);
    const { model, privacy } = this.#preferences;
    if (privacy === "PRIVACY_SECRET") return { requestId, model, privacy }; // a password does not leave the device
    const { messages } = this.history;
    const history = messages === stream.history ? [] : messages.length ? messages : [""];
    stream.history = messages;
    const kept = this.slots.find((slot) => slot?.taken);
    return {
      requestId,
      ...this.#preferences,
      privacy: privacy === "PRIVACY_UNSPECIFIED" ? undefined : privacy, // the gateway reads names slowly
      textBeforeCursor: sendable(this.#before),
      textAfterCursor: sendable(head(this.text.slice(this.cursor), WINDOW_AFTER)),
      wordFinished: this.#accepted.length > 0,
      passedOverWords: this.#passedOver,
      continuing: kept ? { slot: kept.suggestion.slot, nextWord: kept.words[0] } : undefined,
      replyTo: this.#replyTo,
      history,
    };
  }

  /**
   * Fill the bar, unless an edit has overtaken the response. Such a bar is never reported.
   * @param {SuggestResponse} response
   */
  show({ requestId, suggestions, ticket, policyVersion }) {
    if (requestId !== String(this.#edits) || this.isCurrent) return false;
    this.#answered = this.#edits;
    this.policyVersion = policyVersion || this.policyVersion;
    const bar = this.#outcomes.show(ticket, suggestions.flatMap(({ words }) => words).length);
    this.slots = [...this.slots];
    for (const suggestion of suggestions) this.slots[suggestion.slot] = new Slot(suggestion, bar);
    this.dispatchEvent(new Event("change"));
    return true;
  }

  get #before() {
    return tail(this.text.slice(0, this.cursor), WINDOW_BEFORE);
  }

  /** @param {number} start @param {number} end @param {string} text */
  #replace(start, end, text) {
    this.text = this.text.slice(0, start) + text + this.text.slice(end);
    this.cursor = start + text.length;
  }

  /** @param {string} text @param {number} gained */
  #noteTyping(text, gained) {
    const inWord = continuesWord(text);
    this.#outcomes.keystroke(gained, !inWord);
    const offered = this.slots.flatMap((slot) => (slot ? [slot.words[0]] : []));
    this.#restart(inWord ? [...this.#passedOver, ...offered].slice(-MOST_PASSED_OVER) : []);
  }

  /** @param {string[]} passedOver */
  #restart(passedOver = []) {
    [this.#passedOver, this.#accepted] = [passedOver, []];
    this.#edited();
  }

  /** Empty the bar, whose deletions no longer fit, except for a phrase in progress. @param {Slot | null} [kept] */
  #edited(kept) {
    this.#edits++;
    this.#deadKey = 0;
    this.slots = this.slots.map((_, index) => (kept?.suggestion.slot === index ? kept : null));
    this.dispatchEvent(new Event("change"));
  }
}
