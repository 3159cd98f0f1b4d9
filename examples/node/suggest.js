// Accepts two words of a suggestion and reports it, using nothing but the .proto file.
// Usage: node suggest.js [HOST:PORT]
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const proto = fileURLToPath(new URL("../../proto/phrasebar/v1/suggestion.proto", import.meta.url));
const definition = loader.loadSync(proto, { defaults: true, enums: String });
const { SuggestionService } = grpc.loadPackageDefinition(definition).phrasebar.v1;
const client = new SuggestionService(process.argv[2] ?? "127.0.0.1:50051", grpc.credentials.createInsecure());
const call = (method, request) => promisify(client[method]).call(client, request, { deadline: Date.now() + 5000 });

let text = "The food was del";
const { suggestions, ticket } = await call("suggest", { textBeforeCursor: text, writerId: "example" });

const outcome = { ticket, wordsAccepted: 0 }; // report a bar even if it is ignored
if (suggestions.length) {
  const { deleteBefore, insertions, slot } = suggestions[0];
  const accepted = insertions.slice(0, 2);
  text = text.slice(0, text.length - deleteBefore.length) + accepted.join("");
  Object.assign(outcome, { slot, wordsAccepted: accepted.length });
}
console.log(text);

if (ticket.length) console.log((await call("reportOutcomes", { outcomes: [outcome] })).statuses[0]);
client.close();
