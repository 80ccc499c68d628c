// How a stream is doing: one line, whatever is wrong, and its figures over time.

import { refresh } from "./app.js";
import { tile } from "./charts.js";
import { $, h, patch, segments } from "./dom.js";
import { byUrgency, isOpen, linkTo } from "./feed.js";
import { ANSWERS } from "./state.js";
import { brief, counted, counts, duration, moment, percent, sentence, whole } from "./words.js";

const SPANS = { "5m": "5 min", "1h": "1 hour", "24h": "24 hours" };
export const health = { span: "5m" };
const REJECTIONS = {
  syntax: "not in the stream's format",
  size: "too large",
  nesting: "nested too deeply",
  key: "no usable key",
  symbol: "no usable symbol",
  label: "no usable label",
};
export const TROUBLES = {
  disconnected: "The broker cannot be reached. Messages wait there, and offbeat keeps trying.",
  stalled: "The journal cannot be written, so input has stopped. Make room on the disk.",
};

const total = (byName) => Object.values(byName).reduce((sum, count) => sum + count, 0);

function causesOf(rejected) {
  const causes = Object.entries(rejected);
  return causes
    .map(([cause, count]) => (REJECTIONS[cause] ?? cause) + (causes.length > 1 ? `: ${whole(count)}` : ""))
    .join("; ");
}

/** A tone, a title, and a line more. */
function verdict(stream) {
  const { status } = stream;
  const open = [...stream.notices.values()].filter(isOpen).sort(byUrgency);
  const sessions = status.sessions + status.open_sessions;
  const read = counted(status.events, "event") + (sessions ? ` in ${counted(sessions, "session")}` : "");
  if (!status.events) {
    if (ANSWERS && !total(status.rejected)) return ["idle", "No events", `${status.source} holds none.`];
    if (total(status.rejected))
      return ["bad", "Input arrives, but none can be read", "offbeat parse shows how a sample of it is read."];
    return [
      "idle",
      "Waiting for events",
      `Publish to ${status.topics.join(" or ")}. The command offbeat send publishes a file.`,
    ];
  }
  if (status.warm_up < 1) {
    if (ANSWERS)
      return [
        "warn",
        "Too little to judge",
        `${status.source} ended ${percent(status.warm_up)} of the way through warm-up, so nothing could alert.`,
      ];
    const progress = h("progress", { value: status.warm_up, "aria-label": "Warm-up" });
    return [
      "idle",
      `Warming up: ${percent(status.warm_up)}`,
      [progress, "Learning what is normal. Nothing alerts yet."],
    ];
  }
  if (ANSWERS) {
    const incidents = [...stream.notices.values()].filter((notice) => notice.type === "incident").length;
    return [
      incidents ? "bad" : status.alerts ? "warn" : "good",
      `${counted(incidents, "incident")} and ${counted(status.alerts, "alert")}`,
      `${status.source}: ${read}`,
    ];
  }
  if (status.worker > 0) {
    return [
      "idle",
      `Worker ${status.worker} of ${status.workers}`,
      "Alerts and incidents are on the page of worker 0.",
    ];
  }
  if (open.length) {
    const words = sentence(open[0].summary, stream.alerts.get(open[0].example));
    return ["bad", counted(open.length, "open incident"), h("a", { href: linkTo("incidents", open[0].id) }, words)];
  }
  // With no input, the lack of incidents says nothing.
  if (TROUBLES[status.state]) return ["bad", "Not reading its input", `${read} so far`];
  const quiet = status.time - stream.samples.find((sample) => sample.events === status.events)?.time;
  if (quiet >= 120)
    return ["idle", "No open incidents, and no input", `No event has come for at least ${duration(quiet)}.`];
  return ["good", "No open incidents", `${read} so far${status.workers > 1 ? " on this worker" : ""}`];
}

function notes({
  state,
  behind,
  backlog_seconds: backlog,
  learning,
  rejected,
  last_rejection: last,
  dropped,
  receivers,
  overflowed,
}) {
  const causes = causesOf(rejected);
  return [
    TROUBLES[state] && ["bad", TROUBLES[state]],
    behind && [
      "warn",
      `Working through a backlog${backlog > 2 ? `, about ${duration(Math.round(backlog))} behind` : ""}.`,
    ],
    !learning && !ANSWERS && ["warn", "Learning is frozen. History has the button to resume."],
    causes && ["warn", `${counted(total(rejected), "record")} rejected (${causes}). The latest was at ${last}`],
    total(dropped) > 0 && ["bad", `Data was lost: ${counts(dropped)}. The daemon's log says why.`],
    overflowed > 0 && ["warn", `${counted(overflowed, "event")} did not fit the alphabet. Do the symbols hold ids?`],
    ...Object.entries(receivers ?? {}).map(([name, { problem }]) => problem && ["bad", `The ${name} ${problem}.`]),
  ].filter(Boolean);
}

/** A point for each pair of neighbouring samples. A file is measured in events, since it may have no clock. */
function series(samples, measure) {
  return samples.slice(1).flatMap((now, at) => {
    const value = measure((name) => now[name] - samples[at][name], now);
    const label = ANSWERS ? `by event ${whole(now.events)}` : `at ${moment(now.time)}`;
    return Number.isFinite(value) ? [{ at: ANSWERS ? now.events : now.time, value: Math.max(value, 0), label }] : [];
  });
}

/** A file with no clock has no rate. */
function eventsTile({ status }, samples) {
  const rates = series(samples, (grown) => grown("events") / grown("time"));
  const kinds = `of ${counted(status.symbols, "kind")}`;
  const format = (rate) => `${brief(rate)}/s`;
  if (!ANSWERS) {
    // Between two samples a slow stream often has no event at all.
    const since = (first) => (status.events - first?.events) / Math.max(status.time - first?.time, 1) || 0;
    const [lately, longer] = [since(samples.at(-4) ?? samples[0]), since(samples.at(-32) ?? samples[0])];
    const rate = Math.max(lately, longer) < 1 ? longer : lately;
    const [figure, unit] = rate && rate < 1 ? [60 * rate, "a minute"] : [rate, "a second"];
    return { title: "Event rate", figure: brief(figure), note: `${unit}, ${kinds}`, points: rates, format };
  }
  if (rates.length) return { title: "Events", figure: brief(status.events), note: kinds, points: rates, format };
  const points = series(samples, (_, now) => now.symbols);
  return {
    title: "Kinds of event",
    figure: brief(status.symbols),
    note: `in ${brief(status.events)} events`,
    points,
    format: brief,
  };
}

function surpriseTile({ status }, samples) {
  const points = series(samples, (grown) => grown("bits") / grown("events"));
  const format = (value) => value.toFixed(2);
  const mean = ANSWERS ? status.bits / status.events : points.at(-1)?.value;
  return {
    title: "Surprise",
    figure: Number.isFinite(mean) ? format(mean) : "–",
    note: "bits an event",
    points,
    format,
  };
}

function sessionsTile({ status }, samples) {
  const points = series(ANSWERS ? samples.slice(0, -1) : samples, (_, now) => now.open_sessions);
  const figure = brief(points.at(-1)?.value ?? 0);
  const note = `${ANSWERS ? "at the end; " : ""}${brief(status.sessions)} judged`;
  return { title: "Open sessions", figure, note, points, format: brief };
}

function alertsTile({ status }, samples) {
  if (status.worker > 0) return null;
  const sessions = status.workers > 1 ? 0 : status.sessions + status.open_sessions; // It knows only its own.
  const note = sessions
    ? `${percent(status.alerts / sessions)} of sessions; budget ${percent(status.false_alarms)}`
    : "";
  const points = series(samples, (grown) => grown("alerts"));
  return { title: "Alerts", figure: brief(status.alerts), note, points, format: whole, tone: "hot", bars: true };
}

function rejectedTile({ status: { rejected } }, samples) {
  const points = series(samples, (grown) => grown("rejected"));
  const about = { title: "Rejected", figure: brief(total(rejected)), note: causesOf(rejected) };
  return total(rejected) > 0 && { ...about, points, format: whole, tone: "warm", bars: true };
}

function tiles(stream) {
  const { status, samples } = stream;
  // Over the longer spans, the last sample may be minutes old.
  const now =
    !ANSWERS && status.time - samples.at(-1)?.time > 3 ? [{ ...status, rejected: total(status.rejected) }] : [];
  const makers = [eventsTile, surpriseTile, sessionsTile, alertsTile, rejectedTile];
  return makers
    .map((make) => make(stream, [...samples, ...now]))
    .filter(Boolean)
    .map(tile);
}

export function headline(tone, title, more) {
  const line = h("p", {}, more);
  // Only a change of title is read out: the figures after it change all the time.
  line.ariaLive = "off";
  patch($("headline"), [tone, title], () => [h(`h1.${tone}`, {}, title), h("p")]);
  if (!$("headline").lastChild.isEqualNode(line)) $("headline").lastChild.replaceWith(line);
}

export function renderHealth(stream) {
  const said = notes(stream.status);
  headline(...verdict(stream));
  patch($("notes"), [JSON.stringify(said)], () => said.map(([tone, text]) => h(`p.note.${tone}`, {}, text)));
  segments($("spans"), ANSWERS ? {} : SPANS, health.span, (span) => refresh((health.span = span)));
  if (!$("tiles").querySelector("svg:hover")) patch($("tiles"), [stream.status, stream.samples], () => tiles(stream));
}
