// The pane that shows the model: what is in it, how large, and which part.

import { render } from "./app.js";
import { $, empty, patch, segments } from "./dom.js";
import { LEVELS, Sketch } from "./graph.js";
import { drawSketch } from "./picture.js";
import { view } from "./state.js";
import { counted } from "./words.js";

const MODES = { events: "Events", states: "States" };
const SMALLEST_LEGIBLE = 0.78;
const drawing = {
  mode: "events",
  levels: {},
  unfolded: [],
  size: null,
  zoom: 1,
  topic: null,
  subject: null,
  nodes: [],
};

function fitting() {
  const [canvas, { width, height }] = [$("canvas"), drawing.size];
  return Math.min((canvas.offsetWidth - 4) / width, (canvas.offsetHeight - 4) / height, 1.2);
}

/** Keeps a point of the drawing in the middle: by default, the one that is there. */
function zoomTo(zoom, centre = middle()) {
  const [canvas, picture] = [$("canvas"), $("canvas").querySelector("svg")];
  if (!picture) return;
  drawing.zoom = Math.min(Math.max(zoom, 0.02), 3);
  for (const side of ["width", "height"]) picture.setAttribute(side, drawing.size[side] * drawing.zoom);
  canvas.scrollTo(centre.x * drawing.zoom - canvas.clientWidth / 2, centre.y * drawing.zoom - canvas.clientHeight / 2);
}

function middle() {
  const { scrollLeft, scrollTop, clientWidth, clientHeight } = $("canvas");
  return { x: (scrollLeft + clientWidth / 2) / drawing.zoom, y: (scrollTop + clientHeight / 2) / drawing.zoom };
}

export function toggleFold(node) {
  const others = drawing.unfolded.filter((id) => id !== node.id);
  drawing.unfolded = others.length < drawing.unfolded.length ? others : [...others, node.id];
  drawing.touched = node.id;
  render();
}

function sketchOf(graph, mode, alert, comparison, sought) {
  const sketch = new Sketch(graph, mode === "events");
  if (alert) sketch.markAlert(alert);
  if (comparison) sketch.markShifts(comparison.shifts);
  const found = sought && sketch.markFound(sought);
  $("level").value = drawing.levels[view.tab] ?? (view.tab === "model" ? sketch.clearest() : 1);
  drawing.unfolded.forEach((id) => sketch.unfold(id));
  const shown = sketch.folded(LEVELS[$("level").value]);
  const count = shown.nodes.filter(
    (node) => (node.id >= 0 && !node.ghost) || (mode === "states" && node === sketch.start),
  ).length;
  const noun = mode === "events" ? "kind" : "state";
  $("folded").textContent = `${count} of ${counted(graph.size, noun)}${sought ? `, ${found} found` : ""}`;
  return [sketch, shown];
}

export function renderDiagram(stream, alert, comparison) {
  const [canvas, centre] = [$("canvas"), middle()];
  const isMachine = stream.model?.events === null;
  const mode = isMachine ? "states" : comparison ? "events" : drawing.mode;
  const graph = comparison?.events ?? stream.model?.[mode];
  const sought = view.tab === "model" ? $("find").value.trim().toLowerCase() : "";
  const isWarm = stream.status.warm_up >= 1;
  const usual = isMachine ? "What it accepts" : "What normally happens";
  $("diagram-title").textContent = comparison ? "What changed" : alert ? "Its path" : usual;
  segments($("modes"), comparison || !graph || isMachine ? {} : MODES, mode, (chosen) =>
    render((drawing.mode = chosen)),
  );
  $("diagram").classList.toggle("blank", !graph);
  $("find").hidden = view.tab !== "model" || !graph;

  const topic = [stream.name, view.tab, view.id, mode].join();
  if (topic !== drawing.topic) Object.assign(drawing, { topic, unfolded: [] });
  const subject = [topic, drawing.levels[view.tab], sought, canvas.offsetWidth].join();
  let sketch, shown;
  patch(canvas, [graph, alert, subject, drawing.unfolded, isWarm, stream.drawing], () => {
    if (!graph && stream.drawing) return empty("Drawing…");
    if (!graph)
      return empty("No model yet", isWarm ? "It comes with the next snapshot." : "It is drawn when warm-up ends.");
    [sketch, shown] = sketchOf(graph, mode, alert, comparison, sought);
    const picture = drawSketch(shown, canvas.offsetWidth < 700 ? 32 : 46);
    Object.assign(drawing, { size: shown.size, nodes: shown.nodes.toSorted((a, b) => a.y - b.y || a.x - b.x) });
    return picture;
  });
  if (!sketch) return;

  // A newer model of the same thing must not move what the operator is looking at.
  const touched = shown.nodes.find((node) => node.id === drawing.touched);
  const focus = shown.nodes.includes(sketch.focus) ? sketch.focus : sketch.root;
  if (subject === drawing.subject) zoomTo(drawing.zoom, touched ?? centre);
  else zoomTo(Math.max(fitting(), view.tab === "model" ? 0.9 : SMALLEST_LEGIBLE), focus);
  touched?.element.focus({ preventScroll: true });
  Object.assign(drawing, { subject, touched: null });
}

function onCanvasKey(event) {
  const at = drawing.nodes.findIndex((node) => node.element === event.target);
  const step = (at < 0 ? { Enter: 1 } : { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 })[event.key];
  if (step) drawing.nodes[at + step]?.element.focus();
  else if (at >= 0 && event.key === "Enter") toggleFold(drawing.nodes[at]);
  else if (at >= 0 && event.key === "Escape") $("canvas").focus();
  else return;
  event.preventDefault();
}

export function wireDiagram() {
  const canvas = $("canvas");
  $("level").oninput = () => render((drawing.levels[view.tab] = $("level").value));
  $("find").oninput = render;
  $("zoom-in").onclick = () => zoomTo(drawing.zoom * 1.25);
  $("zoom-out").onclick = () => zoomTo(drawing.zoom / 1.25);
  $("zoom-fit").onclick = () => zoomTo(fitting());
  canvas.onkeydown = onCanvasKey;
  canvas.onpointermove = (event) => {
    const isDragging = event.buttons && event.pointerType === "mouse" && event.target.matches("svg");
    if (isDragging) canvas.scrollBy(-event.movementX, -event.movementY);
  };
}
