/** @import { Outcome } from "./contract.js" */

export const LINGER_MS = 2000; // most revisions come within this, and so cost no second report
const BATCH = 200;
const BATCH_CHARACTERS = 1 << 19;

/**
 * Outcomes waiting to be sent. Only the latest revision of each ticket is kept.
 * Each has a key of its own in the storage, so tabs cannot overwrite one another's.
 */
export class Outbox {
  /** Bars shown while the outbox was full. */
  dropped = 0;
  /** Outcomes that the server refused for good. */
  rejected = 0;
  /** @type {Map<string, {outcome: Outcome, changed: number}>} */
  #waiting = new Map();
  #size;
  #storage;
  #prefix;

  /** @param {number} size @param {Storage | null} storage */
  constructor(size, storage = null, prefix = "") {
    this.#size = size;
    this.#storage = storage;
    this.#prefix = prefix;
    const keys = Array.from({ length: storage?.length ?? 0 }, (_, index) => storage?.key(index) ?? "");
    for (const ticket of keys.filter((key) => key.startsWith(prefix)).map((key) => key.slice(prefix.length))) {
      const outcome = this.#stored(ticket);
      if (outcome) this.#waiting.set(ticket, { outcome, changed: -Infinity });
    }
  }

  get length() {
    return this.#waiting.size;
  }

  /**
   * Add a newly shown bar, if there is room.
   * A bar is kept or dropped whole, before its reward is known, or learning would be biased.
   * @param {Outcome} outcome
   */
  admit(outcome) {
    if (this.length >= this.#size) {
      this.dropped++;
      return false;
    }
    this.revise(outcome);
    return true;
  }

  /** @param {Outcome} outcome */
  revise(outcome) {
    const { ticket, ...rest } = outcome;
    this.#waiting.delete(ticket);
    this.#waiting.set(ticket, { outcome, changed: performance.now() });
    try {
      this.#storage?.setItem(this.#prefix + ticket, JSON.stringify(rest));
    } catch {
      // The storage is full. The outcome is still sent, unless the tab closes first.
    }
  }

  /** The oldest outcomes unchanged for `linger` ms. They stay until settled. @param {number} linger */
  batch(linger) {
    const batch = [];
    const ripe = performance.now() - linger;
    let size = 0;
    for (const { outcome, changed } of this.#waiting.values()) {
      size += outcome.ticket.length;
      if (changed > ripe || batch.length === BATCH || (batch.length && size > BATCH_CHARACTERS)) break;
      batch.push(outcome);
    }
    return batch;
  }

  /** @param {Outcome[]} batch @param {string[]} statuses */
  settle(batch, statuses) {
    this.rejected += statuses.filter((status) => status !== "OUTCOME_STATUS_STORED").length;
    for (const { ticket, revision } of batch) {
      if (this.#waiting.get(ticket)?.outcome.revision === revision) this.#waiting.delete(ticket);
      if ((this.#stored(ticket)?.revision ?? 0) <= revision) this.#storage?.removeItem(this.#prefix + ticket);
    }
  }

  /** @param {string} ticket @returns {Outcome | null} */
  #stored(ticket) {
    try {
      const saved = this.#storage?.getItem(this.#prefix + ticket);
      return saved ? { ...JSON.parse(saved), ticket } : null;
    } catch {
      return null; // something else has written there
    }
  }
}
