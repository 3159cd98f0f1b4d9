import { phrase } from "/client/page/bar.js";
import { element, setText } from "/client/page/dom.js";
import { addKeys } from "./keys.js";
import { colourAcceptedWords } from "./mirror.js";
import { $, client, fetchSession, field, keepDraft, offerModels, savedModel, showConnection } from "./page.js";

keepDraft("keyboard-draft");
export const attachment = client.attach(field, { container: $("bar"), model: savedModel() });
const { keyboard } = attachment;
showConnection(keyboard);
offerModels(keyboard);
colourAcceptedWords(attachment, $("mirror"));
addKeys(attachment, $("keys"), $("own-keys"));

keyboard.addEventListener("change", () => {
  if (!keyboard.isCurrent) return;
  setText($("policy"), keyboard.policyVersion || "–");
  $("propensities").replaceChildren(...keyboard.slots.flatMap((slot, index) => (slot ? [
    element("dt", { "data-slot": index, dir: "auto" }, phrase(slot)),
    element("dd", {}, chance(Math.exp(slot.logPropensity))),
  ] : [])));
});

/** @param {number} p */
function chance(p) {
  return p >= 0.0001 ? `${Number((100 * p).toPrecision(2))}%` : p.toExponential(1);
}

/** @param {string} name */
function swapButton(name) {
  const button = element("button", { class: "pill", "aria-label": `Swap to ${name}` }, name);
  button.onmousedown = (event) => event.preventDefault(); // the cursor stays in the field
  button.onclick = () => {
    const socket = new WebSocket(`ws://${location.host}/swap`);
    socket.onopen = () => socket.send(`${name} ${keyboard.model}`);
    socket.onmessage = ({ data }) => setText($("notice"), data);
    socket.onerror = () => setText($("notice"), "Nothing was published: the keyboard’s process is away.");
  };
  return button;
}

fetchSession().then(({ swaps }) => $("swaps").append(...swaps.map(swapButton)));
