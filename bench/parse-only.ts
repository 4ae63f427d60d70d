import Fastify from "fastify";

// What ingest is compared with: a route that parses the same bodies and stores nothing.
const app = Fastify();
app.post<{ Body: { events: unknown[] } }>("/v1/events", async ({ body }) => ({ accepted: body.events.length }));
console.log(await app.listen({ host: "127.0.0.1", port: 0 }));
