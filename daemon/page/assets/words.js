// Numbers, times and symbols in words.

import { h } from "./dom.js";
import { ANSWERS } from "./state.js";

export const START = "<start>";
export const END = "<end>";
export const KINDS = {
  order: "Events came in an unusual order",
  novelty: "An event is new, or was rare",
  composition: "The session has too much or too little of something",
  timing: "An event came too early or too late",
  silence: "Events stopped coming",
};

export const isKnownKind = (kind) => Object.hasOwn(KINDS, kind);

export const whole = (number) => Math.round(number).toLocaleString("en");
export const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const counted = (number, noun) => `${whole(number)} ${noun}${Math.round(number) === 1 ? "" : "s"}`;
export const counts = (byName) =>
  Object.entries(byName)
    .map(([name, count]) => `${name} ${whole(count)}`)
    .join(", ");
export const capital = (text) => text.replace(/^[a-z]/, (letter) => letter.toUpperCase());

export function percent(share) {
  if (share > 0 && share < 0.0001) return "<0.01%";
  if (share >= 0.995 && share < 1) return ">99%";
  return `${share >= 0.095 ? Math.round(100 * share) : Number((100 * share).toPrecision(2))}%`;
}

export const odds = (p) => (p < 1e-9 ? "under 1 in a billion" : `1 in ${whole(Number((1 / p).toPrecision(2)))}`);

export function duration(seconds) {
  const [unit, size] =
    [
      ["d", 86400],
      ["h", 3600],
      ["min", 60],
      ["s", 0.5],
    ].find(([, size]) => seconds >= 2 * size) ?? [];
  return unit ? `${Number((seconds / Math.max(size, 1)).toPrecision(2))} ${unit}` : `${Math.round(1000 * seconds)} ms`;
}

/** In the browser's time zone, with the date unless it is today. */
export function moment(seconds) {
  const date = new Date(1000 * seconds);
  if (seconds === null || Number.isNaN(date.getTime())) return "";
  const isToday = !ANSWERS && date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString("sv") : date.toLocaleString("sv");
}

/** A log template's heading, such as its level and logger, and its message. Other symbols have no heading. */
export function parts(symbol) {
  if (symbol === START || symbol === END) return ["", symbol.slice(1, -1)];
  const text = symbol.replace(/^(<\*>\W+)+(?=\w)/, "").replaceAll("<*>", "∗");
  const colon = text.length > 40 ? text.indexOf(": ") : -1;
  return colon > 0 && colon < 70 && text.length - colon > 8
    ? [text.slice(0, colon), text.slice(colon + 2)]
    : ["", text || '""'];
}

/** Ids and paths differ at their ends, so it is the middle that goes. */
export function clipped(text, length) {
  const [letters, tail] = [[...text], Math.floor(length / 4)];
  if (letters.length <= 1.15 * length) return text;
  return `${letters
    .slice(0, length - tail)
    .join("")
    .trimEnd()}…${letters.slice(-tail).join("")}`;
}

export const shortName = (symbol, length = 90) => clipped(parts(symbol)[1], length);

/** A long symbol in one word: the longest of those that the fewest `others` have. */
export function nickname(symbol, others) {
  const message = parts(symbol)[1];
  const rarity = (word) => others.filter((other) => other.includes(word)).length;
  const words = message.length > 22 ? (message.match(/\p{L}{3,}/gu) ?? []).slice(0, 20) : [];
  return clipped(words.sort((a, b) => rarity(a) - rarity(b) || b.length - a.length)[0] ?? message, 20);
}

export function symbolText(symbol) {
  const [heading, message] = parts(symbol);
  const isMark = symbol === START || symbol === END;
  return h(
    `span.symbol.${isMark ? "mark" : ""}`,
    { title: symbol },
    heading && h("small", {}, heading),
    clipped(message, 300),
  );
}

/** A summary, with its symbols set off and long templates cut down. An `alert` tells which words are symbols. */
export function sentence(summary, alert) {
  const names = new Set(alert?.recent && [alert, ...alert.recent, ...alert.expected].map((each) => each.symbol));
  const word = (text, at) => (names.has(text) ? h("b", {}, text) : at ? text : capital(text));
  const quote = (text) => {
    const [head, tail] = text.split("…");
    const name = (tail && [...names].find((each) => each.startsWith(head) && each.endsWith(tail))) || text;
    return h("q", { title: name }, shortName(name));
  };
  return summary.split(/(?<=^|\s)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")/).map((piece, at) => {
    if (at % 2) return quote(piece.slice(1, -1));
    return piece.split(/([,;]?\s)/).map((text, place) => word(text, at + place));
  });
}
