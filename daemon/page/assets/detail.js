// One alert or incident, with its evidence and what can be done about it.

const MUTE_FOR = { 900: "15 minutes", 3600: "1 hour", 28800: "8 hours", 86400: "1 day", 604800: "1 week" };
const FULL_BAR = 16;

const closer = () => h("a.close", { href: `#/${view.stream}`, "aria-label": "Close", title: "Close (Esc)" }, "×");
const facts = (rows) => h("dl", {}, Object.entries(rows).map(([name, value]) => isContent(value) && [h("dt", {}, name), h("dd", {}, value)]));
const meter = (share, tone = "") => h(`span.meter.${tone}`, { "--share": Math.min(share, 1) });

async function accept(record) {
  const warning = "This pattern will raise no more alerts for any key, and the model will learn it as normal. That cannot be undone.";
  if (await ask("Accept as normal?", "Accept", h("blockquote", {}, sentence(record.summary)), h("p", {}, warning))) {
    await control("commands", { type: "accept", alert: record.cause }, "Accepted. This pattern is now normal.");
  }
}

async function mute(key) {
  const literal = key.length > 80 ? `${asPattern(key.slice(0, 80))}*` : asPattern(key);
  const lengths = Object.entries(MUTE_FOR).map(([value, label]) => h("option", { value, selected: value === "3600" && "selected" }, label));
  const fields = await ask(
    "Mute keys",
    "Mute",
    h("label", {}, "Keys that match (* stands for anything)", h("input", { name: "pattern", value: literal, required: "required", maxlength: 256 })),
    h("label", {}, "For", h("select", { name: "seconds" }, lengths)),
  );
  if (fields) await control("commands", { type: "mute", pattern: fields.pattern, seconds: Number(fields.seconds) }, `${fields.pattern} is muted.`);
}

/** A key that holds a wildcard must not mute other keys. */
const asPattern = (key) => key.replace(/[*?[]/g, "[$&]").replace(/[\r\n]/g, "?");

function actions(stream, record) {
  const isAccepted = stream.status.accepted.includes(record.cause);
  const canAccept = !ANSWERS && !isAccepted && record.cause?.includes("-");
  return h(
    "div.actions",
    {},
    isAccepted && tag("accepted as normal", "good"),
    canAccept && button("Accept as normal", () => accept(record), "primary"),
    !ANSWERS && record.type === "alert" && button("Mute key", () => mute(record.key)),
    navigator.clipboard && button("Copy link", () => navigator.clipboard.writeText(location.href).then(() => toast("The link is copied."))),
  );
}

function timeline(alert) {
  const steps = alert.recent.map((step, at) => {
    const before = alert.recent[at - 1]?.time ?? null;
    const gap = step.time !== null && before !== null && step.time - before >= 0.001 && `+${duration(step.time - before)}`;
    const tone = step.bits >= 8 ? "hot" : step.bits >= 3 ? "warm" : "calm";
    return h(
      `li.${tone}.${at === alert.culprit ? "culprit" : ""}`,
      {},
      symbolText(step.symbol),
      h("span.muted", {}, gap),
      meter(step.bits / FULL_BAR),
      h("span.bits", {}, step.bits.toFixed(1)),
    );
  });
  const heading = h("h3", {}, "The session's latest events", h("span.spacer"), h("span", { title: "Each bit halves the chance" }, "surprise, bits"));
  return [heading, h("ol.timeline", {}, steps, alert.kind === "silence" && h("li.hot.culprit", {}, h("span.symbol.mark", {}, "silence")))];
}

function expectation(alert) {
  if (!alert.expected.length || alert.kind === "timing") return null;
  const others = alert.expected.filter(({ symbol }) => alert.culprit === null || symbol !== alert.symbol);
  const seen = alert.expected.find(({ symbol }) => symbol === alert.symbol);
  const line = (label, symbol, share, tone) => h(`li.${tone}`, {}, h("span.verdict", {}, label), symbolText(symbol), meter(share ?? 0), h("span.bits", {}, share ? percent(share) : "rare"));
  return [
    h("h3", {}, "Expected against seen"),
    h(
      "ul.versus",
      {},
      others.slice(0, 3).map(({ symbol, share }, at) => line(at ? "or" : "expected", symbol, share, "calm")),
      alert.culprit !== null && line("seen", alert.symbol, seen?.share, "hot"),
    ),
  ];
}

/** Runs of one symbol are written once. */
function normalPath(symbols) {
  const runs = [];
  for (const symbol of symbols) runs.at(-1)?.[0] === symbol ? runs.at(-1)[1]++ : runs.push([symbol, 1]);
  const chips = runs.map(([symbol, count]) => h("li", { title: symbol }, shortName(symbol, 44), count > 1 && h("b", {}, ` ×${count}`)));
  return runs.length > 0 && [h("h3", {}, "A normal version"), h("ol.chips", {}, chips)];
}

function alertDetail(stream, alert) {
  const { where } = alert;
  return [
    h("div.bar", {}, kindTag(alert), h("h2.key", {}, clipped(alert.key, 200)), h("span.spacer"), closer()),
    h(
      "div.scroll.body",
      {},
      h("p.summary", {}, sentence(alert.summary)),
      actions(stream, alert),
      expectation(alert),
      timeline(alert),
      normalPath(alert.normal),
      facts({
        Chance: `${capital(odds(alert.p))} normal sessions look this odd`,
        When: moment(alert.time),
        Where: where.source + (where.line ? `:${where.line}` : ""),
        Line: where.text,
        Incident: alert.incident && h("a", { href: linkTo("incidents", alert.incident) }, alert.incident),
        Id: h("code", {}, alert.id),
      }),
    ),
  ];
}

const alertsOf = (stream, notice) => [...stream.alerts.values()].filter((alert) => alert.incident === notice.id);

function incidentDetail(stream, notice) {
  const [alerts, example] = [alertsOf(stream, notice), stream.alerts.get(notice.example)];
  const title = notice.type === "drift" ? "Drift" : `Incident ${parseInt(notice.id)}`;
  return [
    h("div.bar", {}, stateTag(notice), h("h2", {}, title), h("span.spacer"), closer()),
    h(
      "div.scroll.body",
      {},
      h("p.summary", {}, sentence(notice.summary)),
      actions(stream, notice),
      facts({
        Opened: moment(notice.opened ?? null),
        [isOpen(notice) ? "Updated" : "Ended"]: moment(notice.time),
        Alerts: notice.alerts > 0 && `${isOpen(notice) ? "at least " : ""}${whole(Math.max(notice.alerts, alerts.length))}`,
        "First keys": notice.keys?.map((key) => clipped(key, 80)).join(", "),
        Id: h("code", {}, notice.id),
      }),
      example && expectation(example),
      alerts.length > 0 && [h("h3", {}, "Its alerts"), alerts.slice(0, 20).map((alert) => alertRow(stream, alert))],
    ),
  ];
}

/** Returns the alert whose path is to be marked. */
function renderDetail(stream) {
  const record = (view.section === "alerts" ? stream.alerts : stream.notices).get(view.id);
  const size = record?.type === "incident" && Math.min(alertsOf(stream, record).length, 20);
  patch($("detail"), [record, view.id, size, stream.status.accepted.length], () => {
    if (record) return (record.type === "alert" ? alertDetail : incidentDetail)(stream, record);
    return [h("div.bar", {}, h("span.spacer"), closer()), empty("Not found", "Only the latest alerts and incidents are kept here. This one may be older.")];
  });
  return record?.type === "alert" ? record : stream.alerts.get(record?.example);
}
