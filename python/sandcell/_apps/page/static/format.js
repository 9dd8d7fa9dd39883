// Numbers and times as text. Times and durations are microseconds.

export const number = (value) => value.toLocaleString("en-US");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

const digits = (value) => Number(value.toPrecision(3));

export function duration(micros) {
  if (micros == null) return "";
  if (micros < 999_500) return `${digits(micros / 1e3)} ms`;
  if (micros < 60e6) return `${digits(micros / 1e6)} s`;
  const seconds = Math.round(micros / 1e6);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  const hours = Math.floor(seconds / 3600);
  if (hours >= 48) return `${Math.floor(hours / 24)} days ${hours % 24} h`;
  return `${hours} h ${Math.floor((seconds % 3600) / 60)} min`;
}

export function bytes(count) {
  if (count < 1024) return counted(count, "byte");
  return count < 2 ** 20 ? `${digits(count / 1024)} KiB` : `${digits(count / 2 ** 20)} MiB`;
}

const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });
const ZONED = new Intl.DateTimeFormat("en-GB", { timeStyle: "long" });

export const clock = (micros) => CLOCK.format(micros / 1e3);
export const day = (micros) => DAY.format(micros / 1e3);
export const moment = (micros) => `${day(micros)}, ${ZONED.format(micros / 1e3)}`;

export const short = (id) => id.slice(0, 8);

/** The line that best says what a script is for: its first, imports aside. */
export function headline(code) {
  const lines = code
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
  const line = lines.find((it) => !/^(import |from \S+ import )/.test(it)) ?? lines[0];
  const words = line?.replace(/^#+ */, "") || "(no code)";
  return words.length > 160 ? `${words.slice(0, 160)}…` : words;
}
