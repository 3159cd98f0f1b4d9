// Node 20 has no WebSocket of its own.

import { WebSocket } from "ws";
import { Client as BrowserClient } from "./client.js";

export * from "./index.js";

export class Client extends BrowserClient {
  /** @param {string | URL} url @param {import("./client.js").ClientSettings} settings */
  constructor(url, settings) {
    super(url, { WebSocket, ...settings });
  }
}
