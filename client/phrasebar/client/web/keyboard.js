// The page sends edits to the bridge and draws the state that comes back. It never builds HTML
// from text.

const $ = (id) => document.getElementById(id);
const field = $("text");
const LAYOUTS = {
  letters: ["qwertyuiop", "asdfghjkl'", "⇧zxcvbnm⌫", "#, .⏎"],
  symbols: ["1234567890", '-/:;()$&@"', "?!%+=*_⌫", "#, .⏎"],
};
const KEY_NAMES = { "⇧": "Shift", "⌫": "Backspace", "⏎": "New line", " ": "Space", "#": "Letters or symbols" };

let socket;
let edits = 0;
let slots = [];
let known = { text: "", cursor: 0 }; // what the bridge last knew of the field
let layout = "letters";
let shifted = false;
let composing = false;

function element(tag, properties = {}, children = []) {
  const { slot, label, ...rest } = properties;
  const node = Object.assign(document.createElement(tag), rest);
  if (slot != null) node.dataset.slot = slot;
  if (label) node.setAttribute("aria-label", label);
  node.append(...children);
  return node;
}

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text; // or a screen reader would repeat it
}

const connected = () => socket.readyState === WebSocket.OPEN;

function send(message) {
  if (connected()) socket.send(JSON.stringify({ ...message, edit: ++edits }));
}

// Tell the bridge of whatever the browser did by itself: a paste, a click, an arrow key.
function sync() {
  const { value: text, selectionEnd: cursor } = field;
  if (composing || (text === known.text && cursor === known.cursor)) return;
  known = { text, cursor };
  send({ do: "set", before: text.slice(0, cursor), after: text.slice(cursor) });
}

function edit(message) {
  if (field.selectionStart !== field.selectionEnd && message.do !== "accept") {
    field.setRangeText(message.text ?? "", field.selectionStart, field.selectionEnd, "end");
    return sync();
  }
  sync();
  send(message);
}

function accept(slot, count) {
  if (slots[slot]) edit({ do: "accept", slot, words: slots[slot].words.slice(0, count) });
}

function drawField({ runs, before }) {
  const text = runs.map((run) => run.text).join("");
  if (text !== known.text || before.length !== known.cursor) {
    field.value = text;
    field.setSelectionRange(before.length, before.length);
    if (before.length === text.length) field.scrollTop = field.scrollHeight;
    known = { text, cursor: before.length };
  }
  const spans = runs.flatMap(({ slot, text }, index) => {
    const lead = runs[index - 1]?.slot === slot ? "" : text.match(/^ */)[0];
    return [lead, element("span", { slot }, [text.slice(lead.length)])];
  });
  $("mirror").replaceChildren(...spans, "\n");
  $("mirror").scrollTop = field.scrollTop;
}

const phrase = (words) => words.join(" ").replace(/ (?=[.,!?;:])/g, "");

function drawBar(next) {
  if (JSON.stringify(next) === JSON.stringify(slots)) return;
  const focused = document.activeElement.closest(".slot")?.dataset.slot;
  slots = next;
  $("bar").replaceChildren(...slots.map((offer, slot) => {
    const buttons = (offer?.words ?? []).map((word, index) => element("button", {
      label: `Accept ${offer.words.slice(0, index + 1).join(" ")}`,
      tabIndex: index ? -1 : 0,
      onclick: () => accept(slot, index + 1),
    }, [word]));
    return element("div", { slot, className: offer?.kept ? "slot kept" : "slot" }, buttons);
  }));
  if (focused) ($("bar").children[focused].firstChild ?? field).focus();

  $("propensities").replaceChildren(...slots.flatMap((offer, slot) => offer ? [element("tr", { slot }, [
    element("td", {}, [phrase(offer.words)]),
    element("td", {}, [chance(offer.logPropensity)]),
  ])] : []));
  setText($("spoken"), slots.map((offer, slot) => offer ? `${slot + 1}: ${phrase(offer.words)}` : "").join("; "));
}

function chance(logPropensity) {
  const p = Math.exp(logPropensity);
  return p >= 0.0001 ? `${(100 * p).toPrecision(2).replace("1.0e+2", "100")}%` : p.toExponential(1);
}

function draw(state) {
  if (state.edit !== edits || composing) return; // a later edit is on its way
  if (field.selectionEnd !== known.cursor) return sync();
  drawField(state);
  $("bar").setAttribute("aria-busy", !state.current);
  if (state.current || state.error) drawBar(state.slots);
  setText($("policy"), state.policy || "–");
  setText($("notice"), state.notice);
  setText($("connection"), state.error ? `No suggestions: the server is ${state.error.toLowerCase()}` : "Connected");
  if (!$("swaps").children.length) {
    $("swaps").append(...state.swaps.map((name) =>
      element("button", { label: `Swap to ${name}`, onclick: () => send({ do: "swap", name }) }, [name])));
  }
}

function press(key) {
  if (key === "#") layout = layout === "letters" ? "symbols" : "letters";
  else if (key === "⌫") edit({ do: "backspace" });
  else if (key !== "⇧") edit({ do: "type", text: key === "⏎" ? "\n" : shifted ? key.toUpperCase() : key });
  const wasShifted = shifted;
  shifted = key === "⇧" && !shifted;
  if (key === "#" || shifted !== wasShifted) drawKeys();
}

function drawKeys() {
  const focused = document.activeElement.dataset.key;
  $("keys").replaceChildren(...LAYOUTS[layout].map((row) => element("div", {}, [...row].map((key) => {
    const face = key === "#" ? { letters: "123", symbols: "abc" }[layout] : shifted ? key.toUpperCase() : key;
    const button = element("button", { label: KEY_NAMES[key], tabIndex: -1, onclick: () => press(key) }, [face]);
    button.dataset.key = key;
    if (key === "⇧") button.setAttribute("aria-pressed", shifted);
    return button;
  }))));
  [...$("keys").querySelectorAll("button")].find((button) => button.dataset.key === focused)?.focus();
}

function connect() {
  socket = new WebSocket(`ws://${location.host}/socket`);
  socket.onopen = () => {
    edits = 0;
    known = { text: "", cursor: 0 };
    sync();
  };
  socket.onmessage = (event) => draw(JSON.parse(event.data));
  socket.onclose = () => {
    setText($("connection"), "Reconnecting…");
    drawBar(slots.map(() => null));
    setTimeout(connect, 1000);
  };
}

field.addEventListener("beforeinput", (event) => {
  const message = {
    insertText: { do: "type", text: event.data },
    insertLineBreak: { do: "type", text: "\n" },
    deleteContentBackward: { do: "backspace" },
  }[event.inputType];
  if (!message || message.text === null || composing || !connected()) return;
  event.preventDefault();
  edit(message);
});
field.addEventListener("compositionstart", () => { composing = true; });
field.addEventListener("compositionend", () => { composing = false; sync(); });
field.addEventListener("input", sync);
field.addEventListener("scroll", () => { $("mirror").scrollTop = field.scrollTop; });
document.addEventListener("selectionchange", sync);
document.addEventListener("keydown", (event) => {
  const digit = event.altKey && !event.ctrlKey && event.code.match(/^Digit([123])$/);
  if (!digit) return;
  event.preventDefault();
  accept(digit[1] - 1, event.shiftKey ? Infinity : 1);
});
// Tapping a key or a word must not take the caret out of the field.
for (const id of ["bar", "keys", "swaps"]) $(id).addEventListener("mousedown", (event) => event.preventDefault());

drawKeys();
connect();
