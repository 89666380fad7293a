// Numbers and times, in words.

export const DAY = 86400e3;

export const whole = new Intl.NumberFormat("en").format;
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

export const day = (time) => new Date(time).toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });

export const moment = (time) =>
  `${new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short", timeZone: "UTC" })} UTC`;

export const counted = (count, noun, plural = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : plural}`;

export function duration(milliseconds) {
  const units = [["day", DAY], ["hour", 3600e3], ["minute", 60e3]];
  const [unit, size] = units.find(([, size]) => milliseconds >= 2 * size) ?? ["second", 1e3];
  return counted(Math.max(0, Math.round(milliseconds / size)), unit);
}
