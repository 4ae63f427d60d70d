// Text by key, in buffers. Millions of strings on the heap would slow every garbage collection, and so every read.
// A segment is a log of records and an open-addressing index into it, and is small enough to rebuild without a pause.

const SEGMENT_BITS = 6;
/** A record is its expiry, the lengths of its key and its text, its turn among all writes, and then the key and text. */
const [KEY_LENGTH, TEXT_LENGTH, TURN, HEADER] = [8, 12, 16, 22];
/** The expiry of a record that was replaced or dropped. */
const DEAD = -Infinity;
/** A log is rebuilt at this many times its live bytes, and an index at this many slots for each record. */
const [LOG_SLACK, INDEX_SLACK] = [1.5, 2.5];

interface Segment {
  log: Buffer;
  end: number;
  /** Pairs of a hash and a record's place plus one. A slot stays taken until the next rebuild. */
  index: Uint32Array;
  taken: number;
  live: number;
  liveBytes: number;
}

export interface PackedKey {
  bytes: Buffer;
  hash: number;
}

export function packKey(key: string): PackedKey {
  const bytes = Buffer.from(key);
  return { bytes, hash: hashOf(bytes, 0, bytes.length) };
}

/** Chosen at start, so that nobody can send keys that all land in one slot. */
const SEED = Math.random() * 2 ** 32;

function hashOf(bytes: Buffer, start: number, end: number): number {
  let hash = SEED | 0;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ (hash >>> 15) ^ (bytes[at] as number), 0x85ebca6b);
  return Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35) >>> 0;
}

const turnOf = (log: Buffer, place: number): number => log.readUIntLE(place + TURN, HEADER - TURN);
const keyEnd = (log: Buffer, place: number): number => place + HEADER + log.readUInt32LE(place + KEY_LENGTH);
const recordEnd = (log: Buffer, place: number): number => keyEnd(log, place) + log.readUInt32LE(place + TEXT_LENGTH);

function hasKey(log: Buffer, place: number, key: Buffer): boolean {
  if (log.readUInt32LE(place + KEY_LENGTH) !== key.length) return false;
  for (let at = 0; at < key.length; at++) if (log[place + HEADER + at] !== key[at]) return false;
  return true;
}

/** The slot of the key, or else the free one where it belongs. */
function slotOf({ log, index }: Segment, hash: number, key?: Buffer): number {
  for (let slot = 2 * (hash % (index.length / 2)); ; slot = (slot + 2) % index.length) {
    const place = (index[slot + 1] as number) - 1;
    if (place < 0 || (key && index[slot] === hash && hasKey(log, place, key))) return slot;
  }
}

/** Keeps the live records in their order, with room for `extra` bytes. */
function rebuild(segment: Segment, extra: number): void {
  const { log: old, end } = segment;
  const log = Buffer.allocUnsafeSlow(Math.ceil(LOG_SLACK * segment.liveBytes) + extra);
  const index = new Uint32Array(2 * (Math.ceil(INDEX_SLACK * segment.live) + 4));
  Object.assign(segment, { log, index, end: 0, taken: segment.live });
  let runStart = 0;
  for (let place = 0; place <= end; ) {
    const next = place < end ? recordEnd(old, place) : Infinity;
    if (place < end && old.readDoubleLE(place) !== DEAD) {
      const hash = hashOf(old, place + HEADER, keyEnd(old, place));
      const slot = slotOf(segment, hash);
      index[slot] = hash;
      index[slot + 1] = segment.end + place - runStart + 1;
    } else {
      if (place > runStart) segment.end += old.copy(log, segment.end, runStart, place);
      runStart = next;
    }
    place = next;
  }
}

function kill(segment: Segment, place: number): void {
  if (segment.log.readDoubleLE(place) === DEAD) return;
  segment.log.writeDoubleLE(DEAD, place);
  segment.live--;
  segment.liveBytes -= recordEnd(segment.log, place) - place;
}

function oldestTurns({ log, end }: Segment, count: number): number[] {
  const turns: number[] = [];
  for (let place = 0; place < end && turns.length < count; place = recordEnd(log, place))
    if (log.readDoubleLE(place) !== DEAD) turns.push(turnOf(log, place));
  return turns;
}

export class PackedMap {
  readonly #segments = new Map<number, Segment>();
  readonly #onDrop: (key: string) => void;
  #sweeper?: Iterator<Segment>;
  #sweepCredit = 0;
  #turn = 0;

  /** `onDrop` is told of each key that expires or is evicted. */
  constructor(onDrop: (key: string) => void) {
    this.#onDrop = onDrop;
  }

  get size(): number {
    let size = 0;
    for (const { live } of this.#segments.values()) size += live;
    return size;
  }

  /** With the room that it keeps for growing. */
  get bytes(): number {
    let bytes = 0;
    for (const { live, liveBytes } of this.#segments.values()) bytes += LOG_SLACK * liveBytes + 8 * INDEX_SLACK * live;
    return Math.ceil(bytes);
  }

  get({ bytes, hash }: PackedKey): string | undefined {
    const segment = this.#segments.get(hash >>> (32 - SEGMENT_BITS));
    if (!segment) return undefined;
    const { log, index } = segment;
    const place = (index[slotOf(segment, hash, bytes) + 1] as number) - 1;
    if (place < 0 || log.readDoubleLE(place) === DEAD) return undefined;
    return log.toString("utf8", keyEnd(log, place), recordEnd(log, place));
  }

  set({ bytes, hash }: PackedKey, text: string, expiry: number): void {
    const number = hash >>> (32 - SEGMENT_BITS);
    let segment = this.#segments.get(number);
    if (!segment) {
      segment = { log: Buffer.alloc(0), end: 0, index: new Uint32Array(0), taken: 0, live: 0, liveBytes: 0 };
      this.#segments.set(number, segment);
    }
    const length = HEADER + bytes.length + Buffer.byteLength(text);
    if (segment.end + length > segment.log.length || 3 * (segment.taken + 1) > segment.index.length)
      rebuild(segment, length);
    const { log, index, end } = segment;
    const slot = slotOf(segment, hash, bytes);
    if (index[slot + 1]) kill(segment, (index[slot + 1] as number) - 1);
    else segment.taken++;
    log.writeDoubleLE(expiry, end);
    log.writeUInt32LE(bytes.length, end + KEY_LENGTH);
    log.writeUIntLE(this.#turn++, end + TURN, HEADER - TURN);
    log.set(bytes, end + HEADER);
    log.writeUInt32LE(log.write(text, end + HEADER + bytes.length), end + TEXT_LENGTH);
    index[slot] = hash;
    index[slot + 1] = end + 1;
    segment.end += length;
    segment.live++;
    segment.liveBytes += length;
  }

  /** Drops what has expired among about `count` more records. */
  sweep(count: number, now: number): void {
    for (this.#sweepCredit += count; this.#sweepCredit > 0; ) {
      this.#sweeper ??= this.#segments.values();
      const { value: segment, done } = this.#sweeper.next();
      if (done) {
        [this.#sweeper, this.#sweepCredit] = [undefined, 0];
        return;
      }
      this.#sweepCredit -= segment.live;
      this.#drop(segment, (log, place) => log.readDoubleLE(place) <= now);
    }
  }

  /** Drops at least this share of the keys, from those that were written longest ago. */
  evict(share: number): void {
    const segments = [...this.#segments.values()];
    // Keys are spread evenly, so twice a segment's share holds nearly all that it has to give.
    const turns = Float64Array.from(segments.flatMap((segment) => oldestTurns(segment, 2 * share * segment.live)));
    const last = turns.sort()[Math.ceil(share * this.size) - 1] ?? -1;
    for (const segment of segments) this.#drop(segment, (log, place) => turnOf(log, place) <= last);
  }

  #drop(segment: Segment, goes: (log: Buffer, place: number) => boolean): void {
    const { log, end } = segment;
    for (let place = 0; place < end; place = recordEnd(log, place)) {
      if (log.readDoubleLE(place) === DEAD || !goes(log, place)) continue;
      kill(segment, place);
      this.#onDrop(log.toString("utf8", place + HEADER, keyEnd(log, place)));
    }
    if (log.length > 1.1 * LOG_SLACK * segment.liveBytes + 1024) rebuild(segment, 0);
  }
}
