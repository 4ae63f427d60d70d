import { readTextFile } from "../json/yaml-file.ts";
import { UserError } from "../user-error.ts";

const MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512"] as const;

export interface KafkaSettings {
  brokers: string[];
  prefix: string;
  tls?: { ca?: string; cert?: string; key?: string };
  sasl?: { mechanism: (typeof MECHANISMS)[number]; username: string; password: string };
}

function saslOf(env: NodeJS.ProcessEnv): KafkaSettings["sasl"] {
  const { KAFKA_USERNAME: username, KAFKA_PASSWORD: password, KAFKA_SASL_MECHANISM: named } = env;
  if (!username && !password && !named) return undefined;
  const mechanism = MECHANISMS.find((known) => known === (named || "scram-sha-512").toLowerCase());
  if (!mechanism) throw new UserError("invalid", `KAFKA_SASL_MECHANISM must be one of ${MECHANISMS.join(", ")}`);
  if (!username || !password) throw new UserError("invalid", "SASL needs both KAFKA_USERNAME and KAFKA_PASSWORD");
  return { mechanism, username, password };
}

/** Undefined unless KAFKA_BROKERS is set. A password or a certificate turns TLS on. */
export function readKafkaSettings(env: NodeJS.ProcessEnv): KafkaSettings | undefined {
  if (!env.KAFKA_BROKERS) return undefined;
  const brokers = env.KAFKA_BROKERS.trim().split(/\s*,\s*/);
  if (!brokers.every((broker) => /^[\w.-]+:\d+$/.test(broker))) {
    throw new UserError("invalid", "KAFKA_BROKERS must look like host:9092,other-host:9092");
  }
  const prefix = env.KAFKA_TOPIC_PREFIX || "joinery";
  if (!/^[\w.-]{1,200}$/.test(prefix)) {
    throw new UserError("invalid", "KAFKA_TOPIC_PREFIX may hold letters, digits, dots, dashes and underscores");
  }
  const sasl = saslOf(env);
  const [ca, cert, key] = [env.KAFKA_CA_FILE, env.KAFKA_CERT_FILE, env.KAFKA_KEY_FILE].map((file) =>
    file ? readTextFile(file).text : undefined,
  );
  const wantsTls = env.KAFKA_TLS || String(Boolean(sasl || ca || cert));
  if (!["true", "false"].includes(wantsTls)) throw new UserError("invalid", "KAFKA_TLS must be true or false");
  return { brokers, prefix, sasl, tls: wantsTls === "true" ? { ca, cert, key } : undefined };
}
