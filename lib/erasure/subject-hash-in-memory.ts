// `subjectHash` outside SQL, so that a feature read can test an id without asking the store. It is ClickHouse's
// `sipHash128`: SipHash-2-4 with a key of zeros, whose result is v0 ^ v1 and then v2 ^ v3. A test checks that the two
// agree.

const wrap = (value: bigint): bigint => BigInt.asUintN(64, value);
const rotate = (value: bigint, bits: bigint): bigint => wrap(value << bits) | (value >> (64n - bits));

function sipHash128(bytes: Buffer): Buffer {
  let [v0, v1, v2, v3] = [0x736f6d6570736575n, 0x646f72616e646f6dn, 0x6c7967656e657261n, 0x7465646279746573n];
  function mix(rounds: number): void {
    for (let round = 0; round < rounds; round++) {
      v0 = wrap(v0 + v1);
      v1 = rotate(v1, 13n) ^ v0;
      v2 = wrap(v2 + v3);
      v3 = rotate(v3, 16n) ^ v2;
      v0 = wrap(rotate(v0, 32n) + v3);
      v3 = rotate(v3, 21n) ^ v0;
      v2 = wrap(v2 + v1);
      v1 = rotate(v1, 17n) ^ v2;
      v2 = rotate(v2, 32n);
    }
  }
  // Whole words of 8 bytes, of which the last ends in the length.
  const padded = Buffer.concat([bytes], bytes.length + 8 - (bytes.length % 8));
  padded[padded.length - 1] = bytes.length % 256;
  for (let at = 0; at < padded.length; at += 8) {
    const word = padded.readBigUInt64LE(at);
    v3 ^= word;
    mix(2);
    v0 ^= word;
  }
  v2 ^= 0xffn;
  mix(4);
  const hash = Buffer.alloc(16);
  hash.writeBigUInt64LE(v0 ^ v1, 0);
  hash.writeBigUInt64LE(v2 ^ v3, 8);
  return hash;
}

const KINDS = { user: sipHash128(Buffer.from("user")), session: sipHash128(Buffer.from("session")) };

/** Returns the hash in decimal, as `toString(mark)` does. `id` is the stored id, so a user's is already hashed. */
export function subjectHashInMemory(kind: keyof typeof KINDS, id: string): string {
  // With several arguments, ClickHouse hashes their hashes.
  const hash = sipHash128(Buffer.concat([KINDS[kind], sipHash128(Buffer.from(id))]));
  return String(hash.readBigUInt64LE(0) | (hash.readBigUInt64LE(8) << 64n));
}
