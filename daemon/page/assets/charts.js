// A figure with its recent course.

import { h, svg } from "./dom.js";

/** `points` are {at, value, label}, oldest first. Pointing at the chart shows a point's value in place of `figure`. */
export function tile({ title, figure, note, points, format, tone = "", bars = false }) {
  const [number, caption] = [h("strong", {}, figure), h("span.muted", { title: note }, note)];
  const top = points.reduce((most, point) => Math.max(most, point.value), 0);
  const chart = svg("svg", {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${title}: at most ${format(top)}`,
  });
  const margin = bars ? 4 : 0;
  const x = (point) =>
    margin + ((100 - 2 * margin) * (point.at - points[0].at)) / (points.at(-1).at - points[0].at || 1);
  const y = (point) => Math.min(96 - (90 * point.value) / (top || 1), bars ? 86 : 100);
  if (points.length === 1) points = [{ ...points[0], at: points[0].at - 1 }, points[0]];
  if (points.length) {
    const line = points.map((point) => `${x(point)} ${y(point)}`).join("L");
    const sticks = points.filter((point) => point.value).map((point) => `M${x(point)} 100V${y(point)}`);
    const cursor = svg("path.cursor");
    if (bars) chart.append(svg("path.sticks", { d: sticks.join("") }), cursor);
    else chart.append(svg("path.area", { d: `M0 100L${line}L100 100Z` }), svg("path.line", { d: `M${line}` }), cursor);
    chart.onpointermove = (event) => {
      const box = chart.getBoundingClientRect();
      const miss = (point) => Math.abs(x(point) - (100 * (event.clientX - box.left)) / box.width);
      const point = points.reduce((best, each) => (miss(each) < miss(best) ? each : best));
      [number.textContent, caption.textContent] = [format(point.value), point.label];
      cursor.setAttribute("d", `M${x(point)} 0V100`);
    };
    chart.onpointerleave = () => {
      [number.textContent, caption.textContent] = [figure, note];
      cursor.removeAttribute("d");
    };
  }
  const scale = top > 0 && h("span.muted", {}, `peak ${format(top)}`);
  return h(
    `div.tile.card.${tone}`,
    {},
    h("div", {}, h("h3", {}, title), scale),
    h("div.figure", {}, number, caption),
    chart,
  );
}
