// Earlier models, what changed between them, and going back to one.

import { control, get } from "./api.js";
import { refresh, render } from "./app.js";
import { facts } from "./detail.js";
import { $, ask, button, empty, h, patch, segments, tag } from "./dom.js";
import { linkTo } from "./feed.js";
import { ANSWERS, view } from "./state.js";
import { START, capital, counted, moment, percent, shortName, whole } from "./words.js";

const past = { against: "present" };
const SHIFTS = { added: ["new", "good"], removed: ["gone", "bad"], shifted: ["changed", "timing"] };

const chosenVersion = (stream) =>
  stream.versions.find((each) => String(each.version) === view.id) ?? stream.versions.at(-1);
const versionBefore = (stream, version) => stream.versions[stream.versions.indexOf(version) - 1];

export async function loadVersions(stream) {
  stream.versions = await get(`streams/${stream.name}/versions`);
  const version = chosenVersion(stream);
  if (!version) return;
  const earlier = past.against === "earlier" && versionBefore(stream, version);
  const query = earlier ? `from=${earlier.version}&to=${version.version}` : `from=${version.version}`;
  const key = earlier ? query : `${query} ${stream.status.model_version}`;
  if (stream.compared === key) return;
  if (stream.compared?.split(" ")[0] !== query) render((stream.comparison = null));
  stream.comparison = await get(`streams/${stream.name}/changes?${query}`).catch((error) => ({
    problem: error.message,
  }));
  stream.compared = key;
}

async function rollBack({ version }) {
  const words = "What was learned since is set aside as a new version, so this can be undone. Open sessions go on.";
  if (await ask(`Roll back to version ${version}?`, "Roll back", h("p", {}, words))) {
    await control("rollback", { version }, `The model is back at version ${version}.`);
  }
}

async function freeze() {
  if (
    await ask("Freeze learning?", "Freeze", h("p", {}, "Scoring goes on. The model stays as it is until you resume."))
  ) {
    await control("commands", { type: "freeze" }, "Learning is frozen.");
  }
}

async function resume() {
  if (await ask("Resume learning?", "Resume", h("p", {}, "The model will follow the stream again."))) {
    await control("commands", { type: "resume" }, "Learning again.");
  }
}

function versionRow(version, chosen) {
  const href = linkTo("history", version.version);
  return h(
    "a.row",
    { href, "data-key": href, "aria-current": version === chosen && "true" },
    h(
      "div.line",
      {},
      h("strong", {}, `Version ${version.version}`),
      h("span.spacer"),
      !ANSWERS && h("time.muted", {}, moment(version.time)),
    ),
    h("p", {}, `${capital(version.reason)}, at ${counted(version.events, "event")}`),
  );
}

function shiftRow(shift) {
  const after = shift.source === START ? "at the start" : `after ${shortName(shift.source, 60)}`;
  const step = h(
    "span.symbol",
    { title: `${shift.source} → ${shift.symbol}` },
    h("small", {}, after),
    shortName(shift.symbol),
  );
  return h(
    "li",
    {},
    tag(...SHIFTS[shift.change]),
    step,
    h("span.bits", {}, `${percent(shift.before)} → ${percent(shift.after)}`),
  );
}

function changes(comparison) {
  if (!comparison) return empty("Comparing…");
  if (comparison.problem) return empty("Cannot compare", comparison.problem);
  const { change, shifts } = comparison;
  const tally = (each) =>
    `${whole(each.before)} → ${whole(each.after)} (${whole(each.added)} new, ${whole(each.removed)} gone)`;
  return [
    facts({
      States: tally(change.states),
      Transitions: tally(change.transitions),
      Divergence: change.divergence !== null && `${Math.max(change.divergence, 0).toPrecision(2)} bits an event`,
    }),
    comparison.events ? shiftList(shifts) : disagreement(change.counterexample),
  ];
}

/** Between two automata that accept or reject. */
function disagreement(string) {
  if (string === null) return h("h3", {}, "They accept the same strings");
  const chips = string.map((symbol) => h("li", { title: symbol }, shortName(symbol, 44)));
  return [
    h("h3", {}, "A shortest string on which they differ"),
    string.length ? h("ol.chips", {}, chips) : "The empty one",
  ];
}

function shiftList(shifts) {
  return [
    h("h3", {}, "Steps whose probability changed most"),
    shifts.length
      ? h("ul.versus.shifts", {}, shifts.map(shiftRow))
      : h("p.muted", {}, "None. Both models expect much the same after every event."),
  ];
}

export function renderVersions(stream) {
  const [version, { learning }] = [chosenVersion(stream), stream.status];
  const toggle = learning ? freeze : resume;
  patch($("versions"), [stream, stream.versions.map((each) => each.version).join(), version?.version, learning], () => [
    h(
      "div.bar",
      {},
      h("h2", {}, "Model versions"),
      h("span.spacer"),
      !ANSWERS && button(learning ? "Freeze learning" : "Resume learning", toggle),
    ),
    h(
      "div.scroll",
      {},
      version
        ? stream.versions.toReversed().map((each) => versionRow(each, version))
        : empty("No versions yet", "The first is saved when warm-up ends, and then one every hour."),
    ),
  ]);
  patch($("detail"), [stream.comparison, version?.version, past.against], () => {
    if (!version) return null;
    const [earlier, switcher] = [versionBefore(stream, version), h("div.segments")];
    const choices = {
      present: ANSWERS ? "To the file's end" : "From it to now",
      ...(earlier && { earlier: `From version ${earlier.version} to it` }),
    };
    segments(switcher, choices, earlier ? past.against : "present", (against) => refresh((past.against = against)));
    const back = !ANSWERS && button("Roll back to this", () => rollBack(version), "primary");
    return [
      h("div.bar", {}, h("h2", {}, `Version ${version.version}`), h("span.spacer"), back),
      h("div.scroll.body", {}, switcher, changes(stream.comparison)),
    ];
  });
}
