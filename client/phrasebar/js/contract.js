// The messages of suggestion.proto, in their JSON form.

/**
 * @typedef {object} Suggestion
 * @property {string[]} words
 * @property {string[]} insertions
 * @property {number[]} logPropensities
 * @property {string} deleteBefore
 * @property {string} deleteAfter
 * @property {number} slot
 * @property {boolean[]} joinsNext Empty if no word does.
 */

/**
 * @typedef {object} SuggestResponse
 * @property {Suggestion[]} suggestions
 * @property {string} ticket Base64, and empty if the bar is not to be reported.
 * @property {string} policyVersion
 * @property {string} requestId
 */

/** @typedef {{keystrokes: number, wordsShown: number, characters: number}} Episode */

/**
 * @typedef {object} Outcome
 * @property {string} ticket
 * @property {number} slot
 * @property {number} wordsAccepted
 * @property {number} revision
 * @property {Episode} [episode]
 */

/** @typedef {"PRIVACY_UNSPECIFIED" | "PRIVACY_INCOGNITO" | "PRIVACY_SECRET"} Privacy */

// All that the server reads, in code points.
export const WINDOW_BEFORE = 1000;
export const WINDOW_AFTER = 100;
export const WINDOW_OF_REPLY = 1000;

/** A call failed. `code` is the name of a gRPC status, such as "UNAVAILABLE". */
export class ClientError extends Error {
  name = "ClientError";

  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}
