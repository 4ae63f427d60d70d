// A map from text to text that lives in buffers. Millions of strings on the heap would slow every garbage collection,
// and so every read. Keys are spread over segments. Each is a log of records with an open-addressing index into it, and
// is small enough to rebuild without a noticeable pause.

const SEGMENT_BITS = 6;
/**
 * Byte offsets in a record, which holds its expiry, the lengths of its key and its text, the sequence number of its
 * write, and then the key and the text.
 */
const [KEY_LENGTH, TEXT_LENGTH, SEQUENCE, HEADER] = [8, 12, 16, 22];
/** The expiry of a record that was replaced or dropped. */
const DEAD = -Infinity;
/** A log is rebuilt at this many times its live bytes, and an index at this many slots for each record. */
const [LOG_SLACK, INDEX_SLACK] = [1.5, 2.5];

interface Segment {
  log: Buffer;
  end: number;
  /** Pairs of a hash and a record's offset plus one, so that 0 is a free slot. A slot stays taken until a rebuild. */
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

const sequenceOf = (log: Buffer, offset: number): number => log.readUIntLE(offset + SEQUENCE, HEADER - SEQUENCE);
const keyEnd = (log: Buffer, offset: number): number => offset + HEADER + log.readUInt32LE(offset + KEY_LENGTH);
const recordEnd = (log: Buffer, offset: number): number => keyEnd(log, offset) + log.readUInt32LE(offset + TEXT_LENGTH);

function hasKey(log: Buffer, offset: number, key: Buffer): boolean {
  if (log.readUInt32LE(offset + KEY_LENGTH) !== key.length) return false;
  for (let at = 0; at < key.length; at++) if (log[offset + HEADER + at] !== key[at]) return false;
  return true;
}

/** The slot of the key, or else the free one where it belongs. */
function slotOf({ log, index }: Segment, hash: number, key?: Buffer): number {
  for (let slot = 2 * (hash % (index.length / 2)); ; slot = (slot + 2) % index.length) {
    const offset = (index[slot + 1] as number) - 1;
    if (offset < 0 || (key && index[slot] === hash && hasKey(log, offset, key))) return slot;
  }
}

/** Compacts a segment: keeps its live records in their order, and leaves room for `extra` bytes. */
function rebuild(segment: Segment, extra: number): void {
  const { log: old, end } = segment;
  const log = Buffer.allocUnsafeSlow(Math.ceil(LOG_SLACK * segment.liveBytes) + extra);
  const index = new Uint32Array(2 * (Math.ceil(INDEX_SLACK * segment.live) + 4));
  Object.assign(segment, { log, index, end: 0, taken: segment.live });
  let runStart = 0;
  for (let offset = 0; offset <= end; ) {
    const next = offset < end ? recordEnd(old, offset) : Infinity;
    if (offset < end && old.readDoubleLE(offset) !== DEAD) {
      const hash = hashOf(old, offset + HEADER, keyEnd(old, offset));
      const slot = slotOf(segment, hash);
      index[slot] = hash;
      index[slot + 1] = segment.end + offset - runStart + 1;
    } else {
      if (offset > runStart) segment.end += old.copy(log, segment.end, runStart, offset);
      runStart = next;
    }
    offset = next;
  }
}

function markDead(segment: Segment, offset: number): void {
  if (segment.log.readDoubleLE(offset) === DEAD) return;
  segment.log.writeDoubleLE(DEAD, offset);
  segment.live--;
  segment.liveBytes -= recordEnd(segment.log, offset) - offset;
}

function oldestSequences({ log, end }: Segment, count: number): number[] {
  const sequences: number[] = [];
  for (let offset = 0; offset < end && sequences.length < count; offset = recordEnd(log, offset))
    if (log.readDoubleLE(offset) !== DEAD) sequences.push(sequenceOf(log, offset));
  return sequences;
}

export class PackedMap {
  readonly #segments = new Map<number, Segment>();
  readonly #onDrop: (key: string) => void;
  #sweeper?: Iterator<Segment>;
  #sweepCredit = 0;
  #sequence = 0;

  /** `onDrop` is told of each key that expires or is evicted. */
  constructor(onDrop: (key: string) => void) {
    this.#onDrop = onDrop;
  }

  get size(): number {
    let size = 0;
    for (const { live } of this.#segments.values()) size += live;
    return size;
  }

  /** The memory that it takes, including the room that it keeps for growing. */
  get bytes(): number {
    let bytes = 0;
    for (const { live, liveBytes } of this.#segments.values()) bytes += LOG_SLACK * liveBytes + 8 * INDEX_SLACK * live;
    return Math.ceil(bytes);
  }

  get({ bytes, hash }: PackedKey): string | undefined {
    const segment = this.#segments.get(hash >>> (32 - SEGMENT_BITS));
    if (!segment) return undefined;
    const { log, index } = segment;
    const offset = (index[slotOf(segment, hash, bytes) + 1] as number) - 1;
    if (offset < 0 || log.readDoubleLE(offset) === DEAD) return undefined;
    return log.toString("utf8", keyEnd(log, offset), recordEnd(log, offset));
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
    if (index[slot + 1]) markDead(segment, (index[slot + 1] as number) - 1);
    else segment.taken++;
    log.writeDoubleLE(expiry, end);
    log.writeUInt32LE(bytes.length, end + KEY_LENGTH);
    log.writeUIntLE(this.#sequence++, end + SEQUENCE, HEADER - SEQUENCE);
    log.set(bytes, end + HEADER);
    log.writeUInt32LE(log.write(text, end + HEADER + bytes.length), end + TEXT_LENGTH);
    index[slot] = hash;
    index[slot + 1] = end + 1;
    segment.end += length;
    segment.live++;
    segment.liveBytes += length;
  }

  /** Checks about `count` records, going on from the last sweep, and drops those that have expired. */
  sweep(count: number, now: number): void {
    for (this.#sweepCredit += count; this.#sweepCredit > 0; ) {
      this.#sweeper ??= this.#segments.values();
      const { value: segment, done } = this.#sweeper.next();
      if (done) {
        [this.#sweeper, this.#sweepCredit] = [undefined, 0];
        return;
      }
      this.#sweepCredit -= segment.live;
      this.#drop(segment, (log, offset) => log.readDoubleLE(offset) <= now);
    }
  }

  /** Drops about this share of the keys, starting with those that were written longest ago. */
  evict(share: number): void {
    const segments = [...this.#segments.values()];
    // Keys are spread evenly, so the oldest `2 * share` of each segment holds nearly all of the oldest overall.
    const sequences = Float64Array.from(
      segments.flatMap((segment) => oldestSequences(segment, 2 * share * segment.live)),
    );
    const last = sequences.sort()[Math.ceil(share * this.size) - 1] ?? -1;
    for (const segment of segments) this.#drop(segment, (log, offset) => sequenceOf(log, offset) <= last);
  }

  #drop(segment: Segment, shouldDrop: (log: Buffer, offset: number) => boolean): void {
    const { log, end } = segment;
    for (let offset = 0; offset < end; offset = recordEnd(log, offset)) {
      if (log.readDoubleLE(offset) === DEAD || !shouldDrop(log, offset)) continue;
      markDead(segment, offset);
      this.#onDrop(log.toString("utf8", offset + HEADER, keyEnd(log, offset)));
    }
    if (log.length > 1.1 * LOG_SLACK * segment.liveBytes + 1024) rebuild(segment, 0);
  }
}
