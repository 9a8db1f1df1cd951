// From base64 to what a browser can show or play.

const RATE = 24_000;
const SAMPLE_BYTES = 2;

export const bytesOf = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

/** Streamed speech is bare 16-bit mono samples, which need a header to be played. */
export function wavOf(pieces) {
  const samples = new Blob(pieces);
  const long = (...numbers) => Uint32Array.from(numbers);
  const short = (...numbers) => Uint16Array.from(numbers);
  const format = [short(1, 1), long(RATE, RATE * SAMPLE_BYTES), short(SAMPLE_BYTES, 8 * SAMPLE_BYTES)];
  const parts = ["RIFF", long(36 + samples.size), "WAVEfmt ", long(16), ...format, "data", long(samples.size), samples];
  return new Blob(parts, { type: "audio/wav" });
}
