import { createCipheriv, createHash } from "node:crypto";
import { v4 } from "uuid";

/** The same seed gives the same draws on every machine. */
export interface Random {
  /** From 0 up to 1. */
  next(): number;
  chance(probability: number): boolean;
  /** A whole number from `least` to `most`. */
  between(least: number, most: number): number;
  pick<Item>(items: readonly Item[]): Item;
  uuid(): string;
}

const POOL_BYTES = 64 * 1024;

export function createRandom(seed: number): Random {
  const keystream = createCipheriv("aes-256-ctr", createHash("sha256").update(String(seed)).digest(), Buffer.alloc(16));
  let pool = Buffer.alloc(0);
  let used = 0;

  function take(bytes: number): number {
    if (used + bytes > pool.length) [pool, used] = [keystream.update(Buffer.alloc(POOL_BYTES)), 0];
    used += bytes;
    return used - bytes;
  }

  function next(): number {
    const at = take(6);
    return pool.readUIntBE(at, 6) / 2 ** 48;
  }

  const between = (least: number, most: number): number => least + Math.floor(next() * (most - least + 1));
  return {
    next,
    between,
    chance: (probability) => next() < probability,
    pick: (items) => items[between(0, items.length - 1)] as (typeof items)[number],
    uuid() {
      const at = take(16);
      return v4({ random: pool.subarray(at, at + 16) });
    },
  };
}
