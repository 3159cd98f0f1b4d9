// What both pages do: connect, say how the connection is, offer the models, and keep the draft.

import { element, setText } from "/client/page/dom.js";
import { Client } from "/client/index.js";

/** @import { Keyboard } from "/client/index.js" */

export const $ = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
export const field = /** @type {HTMLTextAreaElement} */ ($("text"));

/** @returns {Promise<{token: string | null, swaps: string[]}>} */
export const fetchSession = async () => (await fetch("/session")).json();

// A phone's link brings its token. It is taken out of the address, which may be seen or shared.
function takeLinkToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  localStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
}
takeLinkToken();
addEventListener("hashchange", takeLinkToken);

export const client = new Client("/socket", {
  token: async () => (await fetchSession()).token ?? localStorage.getItem("token") ?? "",
});

/** @type {Record<string, string>} */
const TROUBLES = {
  DEADLINE_EXCEEDED: "the server is not answering",
  UNAUTHENTICATED: "the token was refused",
  RESOURCE_EXHAUSTED: "the server is busy",
  INVALID_ARGUMENT: "the request was refused",
};

/** @param {Keyboard} keyboard */
export function showConnection(keyboard) {
  const status = $("connection");
  keyboard.addEventListener("change", () => {
    const { error, policyVersion } = keyboard;
    status.classList.toggle("failing", Boolean(error));
    status.title = error?.message ?? "";
    if (error) setText(status, `No suggestions: ${TROUBLES[error.code] ?? "reconnecting"}`);
    else if (policyVersion) setText(status, "Connected");
  });
}

export const savedModel = () => localStorage.getItem("model") ?? "default";

/** The chooser shows only if the server has several. @param {Keyboard} keyboard */
export function offerModels(keyboard) {
  const chooser = /** @type {HTMLSelectElement} */ ($("model"));
  chooser.addEventListener("change", () => localStorage.setItem("model", (keyboard.model = chooser.value)));

  /** @param {string[]} names */
  function offer(names) {
    if (!names.includes(keyboard.model)) keyboard.model = names[0];
    chooser.replaceChildren(...names.map((name) => element("option", {}, name)));
    chooser.value = keyboard.model;
    chooser.hidden = names.length < 2;
  }

  // A server that has come back, or that refuses this model, may have others now.
  const ask = () => client.models().then(offer, () => {});
  let trouble = "";
  keyboard.addEventListener("change", () => {
    const code = keyboard.error?.code ?? "";
    if (code !== trouble && ["", "INVALID_ARGUMENT"].includes(code)) ask();
    trouble = code;
  });
  ask();
}

/** @param {string} key */
export function keepDraft(key) {
  field.value = localStorage.getItem(key) ?? "";
  field.scrollTop = field.scrollHeight;
  field.addEventListener("input", () => localStorage.setItem(key, field.value));
}
