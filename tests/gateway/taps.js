// For each case: types a text, taps a word, types on, and prints the text.
// Usage: node taps.js URL TOKEN CASES

import { Client } from "../../client/phrasebar/js/index.js";

const [url, token, cases] = process.argv.slice(2);
const client = new Client(url, { token });
for (const [model, typed, word, then] of JSON.parse(cases)) {
  const keyboard = client.keyboard({ model, count: 8 });
  keyboard.type(typed);
  await keyboard.wait(10_000);
  keyboard.accept(keyboard.slots.findIndex((slot) => slot?.words[0] === word));
  keyboard.type(then);
  console.log(JSON.stringify(keyboard.text));
  keyboard.close();
}
await client.close();
