import { element, setText } from "/client/page/dom.js";
import { History } from "/client/index.js";
import { $, client, field, keepDraft, offerModels, savedModel, showConnection } from "./page.js";

const conversation = $("conversation");
const transcript = () => [...conversation.children].map((message) => message.textContent.replace(/\s+/g, " ")).join("\n");

keepDraft("reply-draft");
const saved = () => History.load(localStorage.getItem("history"));
export const attachment = client.attach(field, { inline: true, replyTo: transcript(), history: saved(), model: savedModel() });
const { keyboard } = attachment;
showConnection(keyboard);
offerModels(keyboard);
addEventListener("storage", ({ key }) => key === "history" && (keyboard.history = saved())); // from another tab

/** @param {string} notice */
function saveHistory(notice) {
  localStorage.setItem("history", keyboard.history.save());
  setText($("notice"), notice);
}

function send() {
  if (!field.value.trim()) return;
  conversation.append(element("p", { class: "own", dir: "auto" }, attachment.endMessage().trim()));
  conversation.scrollTop = conversation.scrollHeight;
  keyboard.replyTo = transcript();
  saveHistory("");
}

$("reply").addEventListener("submit", (event) => {
  event.preventDefault();
  send();
});
field.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send();
});
$("memory").addEventListener("submit", (event) => {
  event.preventDefault();
  const word = /** @type {HTMLInputElement} */ ($("word"));
  keyboard.forget(word.value);
  saveHistory(`“${word.value}” is out of your history.`);
  word.value = "";
});
$("clear").addEventListener("click", () => {
  keyboard.history.clear();
  saveHistory("Your history is empty.");
});
