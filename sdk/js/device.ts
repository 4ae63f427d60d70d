import { uuid } from "./ids.ts";
import { TAB_LEASE_MS } from "./limits.ts";
import type { QueueStorage } from "./outbox.ts";

/** What the browser client keeps in localStorage. Without consent it neither reads nor writes there. */
export interface Device extends QueueStorage {
  /** `get` and `set` fall back to memory when localStorage fails. */
  get<Value>(name: string): Value | undefined;
  set(name: string, value: unknown): void;
  /** Renews or ends this tab's lease. Other tabs take over the unsent events of a tab whose lease has ended. */
  mark(isAlive: boolean): void;
  clear(): void;
}

export function openDevice(url: string, isAllowed: () => boolean): Device {
  const prefix = `joinery ${url} `;
  const tab = uuid();
  const memory = new Map<string, unknown>();
  const names = (): string[] => Object.keys(localStorage).flatMap((key) => key.split(prefix)[1] ?? []);
  const drop = (name: string): void => localStorage.removeItem(prefix + name);

  function quietly<Result>(work: () => Result): Result | undefined {
    try {
      return work();
    } catch {
      return undefined;
    }
  }

  const device: Device = {
    // An event has an entry of its own, named for its tab, so that tabs neither overwrite nor repeat each other's.
    save: (key, json) => isAllowed() && localStorage.setItem(`${prefix}event ${tab} ${key}`, json),
    remove: (key) => isAllowed() && drop(`event ${tab} ${key}`),
    load() {
      device.mark(true);
      return (isAllowed() ? names().sort() : []).flatMap((name): [string, string][] => {
        const [kind, owner, key = ""] = name.split(" ");
        if (!owner || owner === tab || Math.abs(Date.now() - (device.get(`tab ${owner}`) as number)) < TAB_LEASE_MS)
          return [];
        const json = localStorage.getItem(prefix + name);
        drop(name);
        if (kind !== "event" || !json) return [];
        quietly(() => device.save(key, json));
        return [[key, json]];
      });
    },
    get: (name) =>
      memory.get(name) ?? quietly(() => isAllowed() && JSON.parse(localStorage.getItem(prefix + name) as string)),
    set(name, value) {
      if (!isAllowed()) return;
      memory.set(name, value);
      quietly(() => {
        localStorage.setItem(prefix + name, JSON.stringify(value));
        memory.delete(name);
      });
    },
    mark: (isAlive) =>
      isAlive ? device.set(`tab ${tab}`, Date.now()) : quietly(() => isAllowed() && drop(`tab ${tab}`)),
    clear() {
      memory.clear();
      quietly(() => names().forEach(drop));
    },
  };
  return device;
}
