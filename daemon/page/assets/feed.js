// The lists of incidents and alerts, and what has been silenced.

import { control } from "./api.js";
import { render } from "./app.js";
import { $, ask, button, empty, h, patch, segments, tag } from "./dom.js";
import { ANSWERS, view } from "./state.js";
import { KINDS, clipped, counted, duration, isKnownKind, moment, sentence, whole } from "./words.js";

const PAGE = 100;
const GROUPINGS = { latest: "Latest", patterns: "By pattern" };
const SEARCHED = ["id", "incident", "key", "keys", "summary", "symbol", "source", "sources", "detail"];
const feed = { rows: PAGE, grouping: ANSWERS ? "patterns" : "latest", last: 0, pointed: 0 };

export const isOpen = (notice) => notice.type === "incident" && notice.state !== "resolved";
const openedAt = (notice) => notice.opened ?? notice.time ?? 0;
/** Not by the latest update, which would shuffle them. */
export const byUrgency = (a, b) =>
  isOpen(b) - isOpen(a) || openedAt(b) - openedAt(a) || parseInt(b.id) - parseInt(a.id);
export const linkTo = (section, id) => `#/${view.stream}/${section}/${encodeURIComponent(id)}`;
export const kindTag = ({ kind }) => (isKnownKind(kind) ? tag(kind, kind, KINDS[kind]) : tag(kind));
const lineOf = (where) => (where.line ? `line ${whole(where.line)}` : "");

export function stateTag(notice) {
  if (notice.type === "drift") return tag("now normal", "good");
  return isOpen(notice) ? tag("open", "bad") : tag("resolved", "good");
}

function row(section, record, top, side, evidence = record) {
  const href = linkTo(section, record.id);
  const current = view.section === section && view.id === record.id && "true";
  const heading = h("div.line", {}, top, h("span.spacer"), h("time.muted", {}, side));
  return h(
    `a.row.${isOpen(record) ? "open" : ""}`,
    { href, "data-key": href, "aria-current": current },
    heading,
    h("p", {}, sentence(record.summary, evidence)),
  );
}

export const alertsOf = (stream, notice) => [...stream.alerts.values()].filter((alert) => alert.incident === notice.id);

/** An open incident's own count is renewed only when it doubles. */
export const sizeOf = (stream, notice) => Math.max(notice.alerts ?? 0, alertsOf(stream, notice).length);

function incidentRow(stream, notice) {
  const size = notice.alerts > 0 && h("strong", {}, counted(sizeOf(stream, notice), "alert"));
  const source = notice.sources?.length > 0 && h("span.muted", {}, clipped(notice.sources[0], 40));
  const top = [stateTag(notice), notice.kind && kindTag(notice), size, source];
  return row("incidents", notice, top, moment(notice.opened ?? notice.time), stream.alerts.get(notice.example));
}

/** With a `count`, the alert stands for that many of its pattern. */
export function alertRow(stream, alert, count = 1) {
  const accepted = stream.status.accepted.includes(alert.cause) && tag("accepted", "good");
  const name = h("strong.key", {}, count > 1 ? counted(count, "alert") : clipped(alert.key, 80));
  return row("alerts", alert, [kindTag(alert), name, accepted], moment(alert.time) || lineOf(alert.where));
}

/** The first alert of each pattern and the size of the pattern, commonest first. */
export function patterns(alerts) {
  const found = new Map();
  for (const alert of alerts) (found.get(alert.cause) ?? found.set(alert.cause, [alert, 0]).get(alert.cause))[1]++;
  return [...found.values()].sort((a, b) => b[1] - a[1]);
}

export function listPattern(cause) {
  [$("search").value, $("kind").value, feed.grouping] = [cause, "", "latest"];
  render();
}

function matching(records) {
  const [words, kind] = [$("search").value.toLowerCase().split(/\s+/), $("kind").value];
  const text = (record) =>
    SEARCHED.map((field) => record[field])
      .join(" ")
      .toLowerCase();
  return [...records.values()]
    .reverse()
    .filter((record) => (!kind || record.kind === kind) && words.every((word) => !word || text(record).includes(word)));
}

function noAlerts(stream) {
  if (stream.alerts.size) return empty("No alert matches", "Clear the filter to see them all.");
  if (stream.status.worker > 0) return empty("Not here", "Worker 0 has the alerts of all the workers.");
  if (stream.status.warm_up < 1) return empty("No alerts yet", "Nothing can alert until warm-up ends.");
  return empty("No alerts", ANSWERS ? "Every session in the file looks normal." : "They appear here as they happen.");
}

const more = (left, noun) =>
  left > 0 && button(`Show more (${counted(left, noun)})`, () => render((feed.rows += PAGE)), "quiet.more");

function incidentList(stream) {
  const notices = matching(stream.notices).sort(byUrgency);
  const shown = notices.slice(0, feed.rows > PAGE ? feed.rows : 3);
  const rows = shown.map((notice) => incidentRow(stream, notice));
  return (
    notices.length > 0 && [
      h(
        "h2",
        {},
        notices.some(({ type }) => type === "drift") ? "Incidents and drift" : "Incidents",
        tag(whole(notices.length)),
      ),
      rows,
      more(notices.length - shown.length, "incident"),
    ]
  );
}

function alertList(stream) {
  const [alerts, switcher] = [matching(stream.alerts), h("div.segments")];
  const rows = feed.grouping === "patterns" ? patterns(alerts) : alerts.map((alert) => [alert]);
  const gone = stream.status.alerts - stream.alerts.size;
  segments(switcher, stream.alerts.size ? GROUPINGS : {}, feed.grouping, (chosen) => render((feed.grouping = chosen)));
  return [
    h("h2", {}, "Alerts", tag(whole(alerts.length)), h("span.spacer"), switcher),
    rows.length ? rows.slice(0, feed.rows).map((each) => alertRow(stream, ...each)) : noAlerts(stream),
    more(rows.length - feed.rows, "row") ||
      (gone > 0 && rows.length > 0 && h("p.muted.more", {}, `${counted(gone, "earlier alert")} not kept`)),
  ];
}

/** The filter also offers any kind that a record has, though the page has no words for it. */
function offerKinds(stream) {
  const offered = new Set([...$("kind").options].map((option) => option.value));
  const kinds = [...Object.keys(KINDS), ...[...stream.alerts.values(), ...stream.notices.values()].map((r) => r.kind)];
  for (const kind of new Set(kinds))
    if (kind && !offered.has(kind)) $("kind").append(h("option", { value: kind }, kind));
}

export function renderFeed(stream) {
  const { status } = stream;
  offerKinds(stream);
  // Rows must not move from under someone who is reading them, or about to click one.
  if (!feed.last || ($("lists").scrollTop === 0 && Date.now() - feed.pointed > 1000)) feed.last = stream.last;
  $("fresh").hidden = feed.last === stream.last || $("lists").scrollTop === 0;
  const inputs = [stream, feed.last, view.section, view.id, $("search").value, $("kind").value, feed.rows];
  patch($("incidents"), inputs, () => incidentList(stream));
  patch($("alerts"), [...inputs, feed.grouping, status.accepted.length, status.warm_up < 1], () => alertList(stream));
  const mutes = Object.entries(status.mutes).map(([pattern, left]) => [pattern, duration(Math.max(left, 1))]);
  patch(
    $("silenced"),
    [JSON.stringify(mutes)],
    () => mutes.length > 0 && [h("h2", {}, "Muted keys"), mutes.map(muteRow)],
  );
}

function muteRow([pattern, left]) {
  const lift = async () => {
    if (await ask("Lift the mute?", "Unmute", h("blockquote", {}, pattern))) {
      await control("commands", { type: "mute", pattern, seconds: 0 }, `${pattern} is no longer muted.`);
    }
  };
  const action = !ANSWERS && h("button", { onclick: lift, "data-key": pattern }, "Unmute");
  return h(
    "div.row.line",
    {},
    h("strong.key", {}, pattern),
    h("span.muted", {}, `${left} left`),
    h("span.spacer"),
    action,
  );
}

/** Opens the row after or before the one in view. */
export function stepFeed(step) {
  const rows = [...document.querySelectorAll("#feed a.row")];
  const next = rows[rows.findIndex((each) => each.ariaCurrent) + step];
  next?.focus();
  next?.click();
}

export function wireFeed() {
  $("kind").append(h("option", { value: "" }, "All kinds"));
  $("kind").options[0].value = "";
  $("lists").onpointermove = $("lists").onpointerdown = () => (feed.pointed = Date.now());
  $("fresh").onclick = () => render(($("lists").scrollTop = feed.pointed = 0));
  $("search").oninput = $("kind").onchange = render;
}
