// Numbers and times for people.

export const count = (number) => number.toLocaleString("en");
export const percent = (share, digits = 1) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);
export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

const collator = new Intl.Collator("en", { numeric: true });
export const byName = (a, b) => collator.compare(String(a), String(b));

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];

export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? UNITS.at(-1);
  return plural(Math.round(seconds / size), unit);
}

export function time(unix) {
  const date = new Date(1000 * unix);
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString() : date.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}
