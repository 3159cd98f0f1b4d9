// Reads cases in the form of keyboard-cases.json, and prints the state after each of their steps.

import { json } from "node:stream/consumers";
import { NO_MESSAGES } from "../../client/phrasebar/js/history.js";
import { Outbox, TextField } from "../../client/phrasebar/js/index.js";

function replay({ settings = {}, steps }) {
  const outbox = new Outbox(settings.outboxSize ?? 1000);
  const field = new TextField(outbox, settings);
  const stream = { history: NO_MESSAGES };
  const requestId = (late) => String(field.edits - Number(late));
  const complete = (offer) => ({ logPropensities: [], joinsNext: [], deleteBefore: "", deleteAfter: "", ...offer });
  const actions = {
    type: (text) => field.type(text),
    backspace: () => field.backspace(),
    setText: (marked) => field.setText(marked.replace("│", ""), marked.indexOf("│")),
    accept: ({ slot, words }) => field.accept(slot, words),
    show: ({ ticket, suggestions = [] }, late) =>
      field.show({ ticket, suggestions: suggestions.map(complete), requestId: requestId(late) }),
    endMessage: () => field.endMessage(),
    forget: (word) => field.forget(word),
    replyTo: (text) => (field.replyTo = text),
    model: (name) => (field.model = name),
    reconnect: () => (stream.history = NO_MESSAGES),
  };
  return steps.filter((step) => !step.expect).map(({ late = false, ...step }) => {
    const [[action, argument]] = Object.entries(step);
    actions[action](argument, late);
    return {
      text: `${field.text.slice(0, field.cursor)}│${field.text.slice(field.cursor)}`,
      slots: field.slots.map((slot) => slot?.words ?? null),
      history: field.history.messages,
      request: field.request(stream),
      outcomes: outbox.batch(0),
    };
  });
}

console.log(JSON.stringify((await json(process.stdin)).map(replay)));
