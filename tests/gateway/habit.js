// Sends a phrase four times, types its first letter, and prints the bar.
// Usage: node habit.js URL TOKEN PHRASE

import { Client } from "../../client/phrasebar/js/index.js";

const [url, token, phrase] = process.argv.slice(2);
const client = new Client(url, { token });
const keyboard = client.keyboard();
for (const text of [phrase, phrase, phrase, phrase, phrase[0]]) {
  keyboard.endMessage();
  keyboard.type(text);
  await keyboard.wait(10_000);
}
console.log(JSON.stringify(keyboard.slots.map((slot) => slot?.insertions.join(""))));
await client.close();
