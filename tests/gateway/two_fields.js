// Two fields with their own histories share a socket, whose token is renewed and whose stream fails.
// Usage: node two_fields.js URL TOKEN. It prints what each step sent, and the error that it left.

import { Client } from "../../client/phrasebar/js/index.js";

const [url, token] = process.argv.slice(2);
const tokens = ["not.a.token", token];
const sent = [];

globalThis.WebSocket = class extends WebSocket {
  send(frame) {
    const { suggest } = JSON.parse(frame);
    if (suggest) sent.push(suggest.history);
    super.send(frame);
  }
};

async function step(keyboard, text) {
  keyboard.type(text);
  await keyboard.wait(10_000);
  console.log(JSON.stringify([sent.splice(0), keyboard.error?.code]));
}

const client = new Client(url, { token: () => tokens.shift(), deadline: 10_000 });
const one = client.keyboard({ history: ["one"] });
await step(one, "a");
await step(one, "b");
await step(client.keyboard(), "a");
await step(one, "c");

const refused = client.keyboard({ count: 99, history: one.history });
await new Promise((resolve) => refused.addEventListener("change", resolve));
console.log(JSON.stringify([sent.splice(0), refused.error.code]));
await step(one, "d");
await client.close();
