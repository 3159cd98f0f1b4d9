export { Attachment } from "./page/attachment.js";
export { Client } from "./client.js";
export { ClientError } from "./contract.js";
export { Slot, TextField } from "./field.js";
export { History } from "./history.js";
export { Keyboard } from "./keyboard.js";
export { Outbox } from "./outbox.js";
