export const count = (number: number): string => number.toLocaleString("en-US");
export const plural = (number: number, noun: string): string => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Rounded down, so that 100% means all. */
export const percent = (rate: number | null): string =>
  rate === null ? "-" : `${(Math.floor(rate * 1000 + 1e-9) / 10).toFixed(1)}%`;
