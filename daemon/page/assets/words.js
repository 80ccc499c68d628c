// Numbers, times and symbols in words.

const START = "<start>";
const END = "<end>";
const KINDS = {
  order: "Events came in an unusual order",
  novelty: "An event is new, or was rare",
  composition: "The session has too much or too little of something",
  timing: "An event came too early or too late",
  silence: "Events stopped coming",
};

const whole = (number) => Math.round(number).toLocaleString("en");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const counted = (number, noun) => `${whole(number)} ${noun}${Math.round(number) === 1 ? "" : "s"}`;
const counts = (byName) => Object.entries(byName).map(([name, count]) => `${name} ${whole(count)}`).join(", ");
const capital = (text) => text[0].toUpperCase() + text.slice(1);

function percent(share) {
  if (share > 0 && share < 0.0001) return "<0.01%";
  return `${share >= 0.095 ? Math.round(100 * share) : Number((100 * share).toPrecision(2))}%`;
}

const odds = (p) => (p < 1e-9 ? "under 1 in a billion" : `1 in ${whole(Number((1 / p).toPrecision(2)))}`);

function duration(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60], ["s", 0.5]].find(([, size]) => seconds >= 2 * size) ?? [];
  return unit ? `${Number((seconds / Math.max(size, 1)).toPrecision(2))} ${unit}` : `${Math.round(1000 * seconds)} ms`;
}

/** In the browser's time zone, with the date unless it is today. */
function moment(seconds) {
  const date = new Date(1000 * seconds);
  if (seconds === null || Number.isNaN(date.getTime())) return "";
  const isToday = !ANSWERS && date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString("sv") : date.toLocaleString("sv");
}

/** A log template's heading, such as its level and logger, and its message. Other symbols have no heading. */
function parts(symbol) {
  if (symbol === START || symbol === END) return ["", symbol.slice(1, -1)];
  const text = symbol.replace(/^(<\*>\W+)+(?=\w)/, "").replaceAll("<*>", "∗");
  const colon = text.length > 40 ? text.indexOf(": ") : -1;
  return colon > 0 && colon < 70 && text.length - colon > 8 ? [text.slice(0, colon), text.slice(colon + 2)] : ["", text || '""'];
}

function clipped(text, length) {
  const letters = [...text];
  const half = length >> 1;
  return letters.length > length ? `${letters.slice(0, length - half - 1).join("")}…${letters.slice(-half).join("")}` : text;
}

const shortName = (symbol, length = 70) => clipped(parts(symbol)[1], length);

function symbolText(symbol) {
  const [heading, message] = parts(symbol);
  const isMark = symbol === START || symbol === END;
  return h(`span.symbol.${isMark ? "mark" : ""}`, { title: symbol }, heading && h("small", {}, heading), clipped(message, 300));
}

/** A summary, with the long templates that it quotes cut down to their messages. */
function sentence(summary) {
  return summary.split(/(?<=^|\s)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")/).map((piece, at) => {
    const quoted = piece.slice(1, -1);
    return at % 2 ? h("q", { title: quoted }, shortName(quoted)) : at ? piece : piece && capital(piece);
  });
}
