import type { ConfigFile } from "../../schemas/types/config.ts";

export type Limits = Required<NonNullable<ConfigFile["limits"]>>;

const MIB = 2 ** 20;

export const DEFAULT_LIMITS: Limits = {
  body_bytes: 5 * MIB,
  batch_events: 5000,
  event_bytes: MIB,
  nesting: 32,
  name_length: 256,
  object_members: 10_000,
  pending_bytes: 64 * MIB,
  quarantine_bytes: 1024 * MIB,
  read_entities: 1000,
  online_bytes: 1024 * MIB,
  events_per_second: 100_000,
  bytes_per_second: 64 * MIB,
  client_bytes_per_second: 8 * MIB,
  load_jobs: 2,
  load_rows_per_second: 20_000,
};
