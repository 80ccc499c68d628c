// One alert or incident, with its evidence and what can be done about it.

import { control } from "./api.js";
import { $, ask, button, empty, h, isContent, patch, tag, toast } from "./dom.js";
import { alertRow, alertsOf, isOpen, kindTag, linkTo, listPattern, patterns, sizeOf, stateTag } from "./feed.js";
import { ANSWERS, view } from "./state.js";
import {
  brief,
  capital,
  clipped,
  duration,
  isKnownKind,
  moment,
  odds,
  percent,
  sentence,
  shortName,
  symbolText,
  whole,
} from "./words.js";

const MUTE_FOR = { 900: "15 minutes", 3600: "1 hour", 28800: "8 hours", 86400: "1 day", 604800: "1 week" };
const FULL_BAR = 16;
/** How each kind writes `seen` and `usual`. Any other kind's are plain numbers. */
const AMOUNTS = new Map([
  ["composition", (count) => `×${whole(count)}`],
  ["timing", duration],
  ["silence", duration],
]);

const closer = () => h("a.close", { href: `#/${view.stream}`, "aria-label": "Close", title: "Close (Esc)" }, "×");
export const facts = (rows) =>
  h(
    "dl",
    {},
    Object.entries(rows).map(([name, value]) => isContent(value) && [h("dt", {}, name), h("dd", {}, value)]),
  );
const meter = (share, tone = "") => h(`span.meter.${tone}`, { "--share": Math.min(share, 1) });

async function accept(record) {
  const warning =
    "This pattern will raise no more alerts for any key, and the model will learn it as normal. That cannot be undone.";
  if (
    await ask("Accept as normal?", "Accept", h("blockquote", {}, sentence(record.summary, record)), h("p", {}, warning))
  ) {
    await control("commands", { type: "accept", alert: record.cause }, "Accepted. This pattern is now normal.");
  }
}

async function mute(key) {
  const literal = key.length > 80 ? `${asPattern(key.slice(0, 80))}*` : asPattern(key);
  const lengths = Object.entries(MUTE_FOR).map(([value, label]) =>
    h("option", { value, selected: value === "3600" && "selected" }, label),
  );
  const fields = await ask(
    "Mute keys",
    "Mute",
    h(
      "label",
      {},
      "Keys that match (* stands for anything)",
      h("input", { name: "pattern", value: literal, required: "required", maxlength: 256 }),
    ),
    h("label", {}, "For", h("select", { name: "seconds" }, lengths)),
  );
  if (fields)
    await control(
      "commands",
      { type: "mute", pattern: fields.pattern, seconds: Number(fields.seconds) },
      `${fields.pattern} is muted.`,
    );
}

/** A key that holds a wildcard must not mute other keys. */
const asPattern = (key) => key.replace(/[*?[]/g, "[$&]").replace(/[\r\n]/g, "?");

function actions(stream, record) {
  const isAccepted = stream.status.accepted.includes(record.cause);
  const canAccept = !ANSWERS && !isAccepted && record.cause?.includes("-"); // The whole stream's silence is no pattern.
  return h(
    "div.actions",
    {},
    isAccepted && tag("accepted as normal", "good"),
    canAccept && button("Accept as normal", () => accept(record), "primary"),
    !ANSWERS && record.key && button("Mute key", () => mute(record.key)),
    !ANSWERS &&
      navigator.clipboard &&
      button("Copy link", () => navigator.clipboard.writeText(location.href).then(() => toast("The link is copied."))),
  );
}

const toneOf = (bits) => (bits >= 8 ? "hot" : bits >= 3 ? "warm" : "calm");

/** The session's steps, with each run of one unsurprising symbol as one. */
function stepsOf(alert) {
  const steps = [];
  alert.recent.forEach(({ symbol, bits, time }, at) => {
    const [last, before] = [steps.at(-1), alert.recent[at - 1]?.time ?? null];
    const isBlamed =
      alert.kind === "composition" && alert.culprit === null ? symbol === alert.symbol : at === alert.culprit;
    const gap = time === null || before === null ? 0 : time - before;
    const goesOn =
      last?.symbol === symbol && last.isBlamed === isBlamed && toneOf(Math.max(last.bits, bits)) === "calm";
    if (goesOn) Object.assign(last, { times: last.times + 1, bits: Math.max(last.bits, bits), gap: last.gap + gap });
    else steps.push({ symbol, bits, gap, isBlamed, times: 1 });
  });
  return steps;
}

function stepRow({ symbol, bits, gap, isBlamed, times }) {
  return h(
    `li.${toneOf(bits)}.${isBlamed ? "blamed" : ""}`,
    {},
    symbolText(symbol),
    times > 1 && h("span.times", {}, `×${times}`),
    gap >= 0.001 && h("span.muted", {}, `+${duration(gap)}`),
    meter(bits / FULL_BAR),
    h("span.bits", {}, bits.toFixed(1)),
  );
}

function timeline(alert) {
  if (!alert.recent.length && alert.kind !== "silence") return null;
  const steps = stepsOf(alert);
  const cut = steps.length > 8 && alert.culprit !== null ? steps.length - 6 : 0;
  const earlier = h("ol.timeline", {}, steps.slice(0, cut).map(stepRow));
  const silence = alert.kind === "silence" && h("li.hot.blamed", {}, h("span.symbol.mark", {}, "silence"));
  return [
    h(
      "h3",
      {},
      "The session's latest events",
      h("span.spacer"),
      h("span", { title: "Each bit halves the chance" }, "surprise, bits"),
    ),
    cut > 0 && h("details", {}, h("summary", {}, `${cut} earlier steps`), earlier),
    h("ol.timeline", {}, steps.slice(cut).map(stepRow), silence),
  ];
}

function versusRow(label, what, share, figure) {
  const tone = label === "seen" ? "hot" : "calm";
  return h(`li.${tone}`, {}, h("span.verdict", {}, label), what, meter(share), h("span.bits", {}, figure));
}

/** For an alert about a count or a time. */
function amounts({ kind, symbol, seen, usual }) {
  const format = AMOUNTS.get(kind) ?? brief;
  const most = Math.max(Math.abs(seen), Math.abs(usual));
  const row = (label, amount) =>
    amount !== null && versusRow(label, null, Math.abs(amount) / (most || 1), format(amount));
  return [symbol && h("li", {}, symbolText(symbol)), row("expected", usual), row("seen", seen)];
}

function alternatives({ symbol: came, expected }) {
  const others = expected.filter(({ symbol }) => symbol !== came).filter(({ share }, at) => !at || share >= 0.01);
  const share = expected.find(({ symbol }) => symbol === came)?.share ?? 0;
  return [
    others
      .slice(0, 3)
      .map((each, at) => versusRow(at ? "or" : "expected", symbolText(each.symbol), each.share, percent(each.share))),
    versusRow("seen", symbolText(came), share, share ? percent(share) : "rare"),
  ];
}

function expectation(alert) {
  if (alert.seen === null && (alert.symbol === undefined || !(alert.expected.length || isKnownKind(alert.kind))))
    return null;
  const rows = alert.seen === null ? alternatives(alert) : amounts(alert);
  return [
    h("h3", {}, alert.kind === "silence" ? "The wait after its last event" : "Expected against seen"),
    h("ul.versus", {}, rows),
  ];
}

/** Runs of one symbol are written once. */
function normalPath(symbols) {
  const runs = [];
  for (const symbol of symbols) runs.at(-1)?.[0] === symbol ? runs.at(-1)[1]++ : runs.push([symbol, 1]);
  const chips = runs.map(([symbol, count]) =>
    h("li", { title: symbol }, shortName(symbol, 44), count > 1 && h("b", {}, ` ×${count}`)),
  );
  return runs.length > 0 && [h("h3", {}, "A normal version"), h("ol.chips", {}, chips)];
}

function alertDetail(stream, alert) {
  const { where, cause } = alert;
  const alike = [...stream.alerts.values()].filter((each) => each.cause === cause).length;
  return [
    h("div.bar", {}, kindTag(alert), h("h2.key", {}, clipped(alert.key, 200)), h("span.spacer"), closer()),
    h(
      "div.scroll.body",
      {},
      h("p.summary", {}, sentence(alert.summary, alert)),
      actions(stream, alert),
      expectation(alert),
      timeline(alert),
      normalPath(alert.normal),
      facts({
        Source: alert.source,
        Detail: alert.detail,
        Chance: alert.p !== undefined && `${capital(odds(alert.p))} normal sessions look this odd`,
        When: moment(alert.time),
        Where: (where.source ?? "") + (where.line ? `:${where.line}` : ""),
        Line: where.text,
        "Part of":
          alert.incident &&
          h("a", { href: linkTo("incidents", alert.incident) }, `Incident ${parseInt(alert.incident)}`),
        Pattern: alike > 1 && button(`List all ${whole(alike)} like it`, () => listPattern(cause), "link"),
        Id: h("code", {}, alert.id),
      }),
    ),
  ];
}

const ranking = (sources) =>
  h(
    "ol.ranking",
    { title: "The likeliest first" },
    sources.map((source) => h("li", {}, clipped(source, 80))),
  );

function incidentDetail(stream, notice) {
  const [alerts, example] = [alertsOf(stream, notice), stream.alerts.get(notice.example)];
  const title = notice.type === "drift" ? "Drift" : `Incident ${parseInt(notice.id)}`;
  return [
    h("div.bar", {}, stateTag(notice), h("h2", {}, title), h("span.spacer"), closer()),
    h(
      "div.scroll.body",
      {},
      h("p.summary", {}, sentence(notice.summary, example)),
      actions(stream, notice),
      facts({
        Opened: moment(notice.opened ?? null),
        [isOpen(notice) ? "Updated" : "Ended"]: moment(notice.time),
        Alerts: notice.alerts > 0 && `${isOpen(notice) ? "at least " : ""}${whole(sizeOf(stream, notice))}`,
        Sources: notice.sources?.length > 0 && ranking(notice.sources),
        Keys: notice.key_count > 0 && whole(notice.key_count),
        "First keys": notice.keys?.map((key) => clipped(key, 80)).join(", "),
        Id: h("code", {}, notice.id),
      }),
      example && expectation(example),
      alerts.length > 0 && [
        h("h3", {}, "Its alerts, by pattern"),
        patterns(alerts)
          .slice(0, 20)
          .map((each) => alertRow(stream, ...each)),
      ],
    ),
  ];
}

/** Returns the alert whose path is to be marked. */
export function renderDetail(stream) {
  const record = (view.section === "alerts" ? stream.alerts : stream.notices).get(view.id);
  const size = record?.type === "incident" && sizeOf(stream, record);
  patch($("detail"), [record, view.id, size, stream.status.accepted.length], () => {
    if (record) return (record.type === "alert" ? alertDetail : incidentDetail)(stream, record);
    return [
      h("div.bar", {}, h("span.spacer"), closer()),
      empty("Not found", "Only the latest alerts and incidents are kept here. This one may be older."),
    ];
  });
  const alert = record?.type === "alert" ? record : stream.alerts.get(record?.example);
  return alert?.recent.length ? alert : null;
}
