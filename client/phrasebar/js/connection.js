import { ClientError } from "./contract.js";
import { NO_MESSAGES } from "./history.js";

const SILENCE_MS = 7000; // the gateway answers within 5 s, if only with an error

/** @typedef {"ready" | "suggest" | "report" | "models"} Call */

/** One socket to a gateway, which is one stream at the server. It is never reopened. */
export class Connection {
  /** What the stream holds. */
  history = NO_MESSAGES;
  #socket;
  #onEnd;
  /** Called when the gateway is about to stop. */
  onDraining = () => {};
  /** @type {ClientError | undefined} */
  #failure;
  /** @type {Record<Call, {resolve: (answer: any) => void, reject: (error: ClientError) => void}[]>} */
  #waiting = { ready: [], suggest: [], report: [], models: [] };

  /** @param {WebSocket} socket @param {string} token @param {(error: ClientError) => void} onEnd */
  constructor(socket, token, onEnd) {
    this.#socket = socket;
    this.#onEnd = onEnd;
    socket.onopen = () => socket.send(JSON.stringify({ token }));
    socket.onmessage = ({ data }) => this.#receive(data);
    // A browser does not say why a socket failed to open.
    socket.onerror = () => this.end("UNAVAILABLE", "the gateway is unreachable, or does not allow this origin");
    socket.onclose = ({ code }) => {
      if (code === 1009) this.end("INVALID_ARGUMENT", "the request is larger than the gateway takes");
      else this.end("UNAVAILABLE", "the connection to the gateway was lost");
    };
    this.ready = this.#answer("ready");
  }

  /** @param {Exclude<Call, "ready">} call @param {object} request */
  call(call, request) {
    if (this.#failure) return Promise.reject(this.#failure);
    this.#socket.send(JSON.stringify({ [call]: request }));
    return this.#answer(call);
  }

  /** @param {string} code @param {string} message */
  end(code, message) {
    if (this.#failure) return;
    this.#failure = new ClientError(code, message);
    this.#socket.close();
    this.#onEnd(this.#failure);
    for (const { reject } of Object.values(this.#waiting).flat()) reject(this.#failure);
  }

  /** Each kind of call is answered in order. @param {Call} call @returns {Promise<any>} */
  #answer(call) {
    // A change of network leaves a socket open and silent.
    const timer = setTimeout(() => this.end("DEADLINE_EXCEEDED", "the gateway did not answer"), SILENCE_MS);
    return new Promise((resolve, reject) => this.#waiting[call].push({ resolve, reject }))
      .finally(() => clearTimeout(timer));
  }

  /** @param {string} frame */
  #receive(frame) {
    const [[kind, body]] = Object.entries(JSON.parse(frame));
    if (kind === "draining") return this.onDraining();
    if (kind !== "error") return this.#waiting[/** @type {Call} */ (kind)]?.shift()?.resolve(body);
    if (!body.call || body.code === "UNAUTHENTICATED") return this.end(body.code, body.message);
    if (body.call === "suggest") this.history = NO_MESSAGES; // the next request opens a new stream
    this.#waiting[/** @type {Call} */ (body.call)].shift()?.reject(new ClientError(body.code, body.message));
  }
}
