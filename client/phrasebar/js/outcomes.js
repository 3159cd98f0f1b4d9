/** @import { Episode, Outcome } from "./contract.js" */
/** @import { Outbox } from "./outbox.js" */

const LONGEST_EPISODE = 64;

/** What became of each bar that one text field showed. A bar is known by its latest outcome. */
export class OutcomeTracker {
  #outbox;
  /** @type {{bar: Outcome, episode: Episode}[]} Those to report, since this word began. */
  #open = [];

  /** @param {Outbox} outbox */
  constructor(outbox) {
    this.#outbox = outbox;
  }

  /** @param {string} ticket @param {number} words @returns {Outcome} */
  show(ticket, words) {
    const bar = { ticket, slot: 0, wordsAccepted: 0, revision: 0 };
    if (ticket && this.#outbox.admit({ ...bar })) {
      const episode = { keystrokes: 0, wordsShown: 0, characters: 0 };
      this.#open = [...this.#open.slice(-LONGEST_EPISODE), { bar, episode }];
    } else {
      bar.ticket = "";
    }
    for (const { episode } of this.#open) episode.wordsShown += words;
    return bar;
  }

  /** @param {Outcome} bar @param {number} slot @param {number} wordsAccepted */
  credit(bar, slot, wordsAccepted) {
    this.#revise(Object.assign(bar, { slot, wordsAccepted }));
  }

  /** @param {number} characters @param {boolean} endsWord */
  keystroke(characters, endsWord) {
    for (const { bar, episode } of this.#open) {
      episode.keystrokes++;
      episode.characters += Math.max(characters, 0);
      if (endsWord) this.#revise(Object.assign(bar, { episode }));
    }
    if (endsWord) this.#open = [];
  }

  abandonEpisode() {
    this.#open = [];
  }

  /** @param {Outcome} bar */
  #revise(bar) {
    if (!bar.ticket) return;
    bar.revision++;
    this.#outbox.revise({ ...bar });
  }
}
