// An endpoint for a vector feature (docs/loads.md). It hashes an entity's words into 16 numbers, where yours runs a model.
//   node examples/embedder.js [port]
import { createHash } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const MODEL_VERSION = "hashed-words-1";
const DIMENSIONS = 16;

function embed({ attributes, activity, has_history }) {
  const inputs = [...Object.values(attributes), ...(has_history ? Object.values(activity) : [])];
  const words = inputs.flat().flatMap(
    (value) =>
      String(value ?? "")
        .toLowerCase()
        .match(/[\p{L}\d]+/gu) ?? [],
  );
  const vector = new Array(DIMENSIONS).fill(0);
  for (const word of words) {
    const [place, sign] = createHash("sha256").update(word).digest();
    vector[place % DIMENSIONS] += sign % 2 ? 1 : -1;
  }
  const length = Math.hypot(...vector) || 1;
  return vector.map((number) => number / length);
}

const server = createServer(async (request, response) => {
  try {
    const { entities } = await json(request);
    response.end(JSON.stringify({ model_version: MODEL_VERSION, vectors: entities.map(embed) }));
  } catch (error) {
    response.writeHead(400).end(error.message);
  }
});
server.listen(process.argv[2] ?? 7350, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
