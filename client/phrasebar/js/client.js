import { Attachment } from "./page/attachment.js";
import { Connection } from "./connection.js";
import { ClientError } from "./contract.js";
import { Keyboard } from "./keyboard.js";
import { LINGER_MS, Outbox } from "./outbox.js";

/** @import { Settings } from "./field.js" */
/** @import { Field, ViewSettings } from "./page/attachment.js" */

/**
 * @typedef {object} ClientSettings
 * @property {string | (() => string | Promise<string>)} token A writer token, or a function that fetches one.
 * @property {number} [deadline] Milliseconds before a late bar becomes a keyboard's `error`.
 * @property {number} [outboxSize]
 * @property {Storage | null} [storage] Where unsent outcomes outlast the tab.
 */

const SEND_EVERY_MS = 5000;
const TOKEN_MS = 10_000;

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Random, so that the clients of a restarted gateway do not return all at once. @param {number} failures */
const retryDelay = (failures) => Math.min(100 * 2 ** failures, 4000) * (0.5 + Math.random() / 2);

/** One writer's connection to a gateway. Its keyboards share one socket. */
export class Client {
  #url;
  #settings;
  #token = "";
  /** @type {Promise<Connection> | null} */
  #connection = null;
  /** @type {Set<Keyboard>} */
  #keyboards = new Set();
  /** @type {Set<Keyboard>} Those that wait their turn for a bar. */
  #queue = new Set();
  #isFilling = false;
  /** @type {Promise<boolean> | null} */
  #sending = null;
  #closed = new AbortController();

  /** @param {string | URL} url The gateway's, such as wss://suggest.example.com. @param {ClientSettings} settings */
  constructor(url, settings) {
    if (!settings?.token) throw new TypeError("a client needs a writer token, or a function that fetches one");
    this.#url = new URL(url, globalThis.location?.href).href.replace(/^http/, "ws");
    if (!/^wss?:/.test(this.#url)) throw new TypeError(`${url} is not a ws:// or wss:// address`);
    this.#settings = settings;
    const { outboxSize = 1000, storage = pageStorage() } = settings;
    this.outbox = new Outbox(outboxSize, storage, `phrasebar-outbox ${this.#url} `);
    const { signal } = this.#closed;
    const timer = setInterval(() => this.#send(LINGER_MS), SEND_EVERY_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
    globalThis.document?.addEventListener("visibilitychange", () => document.hidden && this.#send(0), { signal });
  }

  /** Open a text field of your own making. @param {Settings} [settings] */
  keyboard(settings) {
    const keyboard = new Keyboard(this.outbox, settings);
    keyboard.addEventListener("change", () => this.#ask(keyboard));
    keyboard.addEventListener("close", () => this.#keyboards.delete(keyboard));
    this.#keyboards.add(keyboard);
    this.#ask(keyboard);
    return keyboard;
  }

  /** Add a bar, or inline completion, to a field on the page. @param {Field} field @param {Settings & ViewSettings} settings */
  attach(field, settings = {}) {
    const count = settings.inline ? 1 : settings.count;
    const privacy = field.type === "password" ? "PRIVACY_SECRET" : settings.privacy;
    return new Attachment(field, this.keyboard({ ...settings, count, privacy }), settings);
  }

  /** The names of the server's models. @returns {Promise<string[]>} */
  async models() {
    return (await (await this.#connect()).call("models", {})).names;
  }

  /** Send the whole outbox, retrying for `timeout` ms. Return whether it is empty. */
  async flush(timeout = 5000) {
    const giveUp = performance.now() + timeout;
    while (this.outbox.length && performance.now() < giveUp) {
      if (!(await this.#send(0))) await sleep(retryDelay(2));
    }
    return !this.outbox.length;
  }

  async close() {
    this.#keyboards.clear();
    await this.flush();
    this.#closed.abort();
    (await this.#connection?.catch(() => null))?.end("CANCELLED", "the client is closed");
  }

  /** @param {Keyboard} keyboard */
  #ask(keyboard) {
    this.#queue.add(keyboard);
    if (!this.#isFilling) this.#fillBars();
  }

  /** Keep one request in flight, always for the latest text. */
  async #fillBars() {
    this.#isFilling = true;
    await null; // edits made together share a request
    let [failures, refusals] = [0, 0];
    for (const keyboard of this.#queue) {
      this.#queue.delete(keyboard);
      if (!this.#keyboards.has(keyboard) || keyboard.paused || (keyboard.isCurrent && !keyboard.error)) continue;
      const { edits } = keyboard;
      try {
        await this.#fill(keyboard);
        failures = refusals = 0;
      } catch (cause) {
        const error = /** @type {ClientError} */ (cause);
        // These wait for the next edit. A new token is tried once, so a broken sign-in is not hammered.
        const isFinal = error.code === "INVALID_ARGUMENT" || (error.code === "UNAUTHENTICATED" && refusals++ > 0);
        keyboard.error = error;
        if (isFinal && keyboard.edits === edits) this.#queue.delete(keyboard);
        else this.#queue.add(keyboard);
        await sleep(retryDelay(failures++));
      }
    }
    this.#isFilling = false;
  }

  /** @param {Keyboard} keyboard */
  async #fill(keyboard) {
    const late = setTimeout(() => {
      keyboard.error ??= new ClientError("DEADLINE_EXCEEDED", "the server did not answer in time");
    }, this.#settings.deadline ?? 2000);
    try {
      const connection = await this.#connect();
      const response = await connection.call("suggest", keyboard.request(connection));
      keyboard.error = null;
      if (this.#keyboards.has(keyboard) && !keyboard.paused) keyboard.show(response);
    } finally {
      clearTimeout(late);
    }
  }

  /** @param {number} linger @returns {Promise<boolean>} */
  #send(linger) {
    const send = async () => {
      for (let outcomes; (outcomes = this.outbox.batch(linger)).length;) {
        const { statuses } = await (await this.#connect()).call("report", { outcomes });
        this.outbox.settle(outcomes, statuses);
      }
      return true;
    };
    return (this.#sending ??= send().catch(() => false).finally(() => (this.#sending = null)));
  }

  #connect() {
    return (this.#connection ??= this.#open().catch((error) => {
      this.#connection = null;
      throw error;
    }));
  }

  async #open() {
    this.#token ||= await this.#fetchToken();
    if (this.#closed.signal.aborted) throw new ClientError("CANCELLED", "the client is closed");
    const socket = new WebSocket(this.#url);
    const connection = new Connection(socket, this.#token, (error) => {
      this.#connection = null;
      if (error.code === "UNAUTHENTICATED") this.#token = "";
      // A request that was itself at fault is its own keyboard's affair.
      if (error.code !== "INVALID_ARGUMENT") for (const keyboard of this.#keyboards) keyboard.error = error;
    });
    connection.onDraining = async () => {
      await this.#sending;
      await this.#send(0);
      connection.end("UNAVAILABLE", "the gateway is stopping");
    };
    await connection.ready;
    return connection;
  }

  async #fetchToken() {
    const { token } = this.#settings;
    if (typeof token === "string") return token;
    try {
      const timeout = AbortSignal.timeout(TOKEN_MS);
      const late = new Promise((_, reject) => (timeout.onabort = () => reject(timeout.reason)));
      late.catch(() => {});
      return /** @type {string} */ (await Promise.race([token(), late]));
    } catch (cause) {
      throw new ClientError("ABORTED", `no token could be fetched: ${cause}`);
    }
  }
}

function pageStorage() {
  try {
    return window.localStorage;
  } catch {
    return null; // this is no page, or one that may store nothing
  }
}
