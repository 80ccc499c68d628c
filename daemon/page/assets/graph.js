// Choosing what to draw: the busy part of a model, and whatever an alert, a change or the operator points at.

import { spanning } from "./layout.js";
import { END } from "./words.js";

/** For each level of detail: the most nodes and links, and the least probability that earns a link its place. */
export const LEVELS = [
  { nodes: 12, links: 20, probability: 0.2 },
  { nodes: 24, links: 45, probability: 0.05 },
  { nodes: 50, links: 100, probability: 0.02 },
  { nodes: 100, links: 220, probability: 0.005 },
  { nodes: 200, links: 500, probability: 0 },
];
const MOST_MARKS = 12;

/** An alert's path comes first, so that it is laid out from the top down. */
export const byWeight = (a, b) => (b.mark === "taken") - (a.mark === "taken") || b.weight - a.weight;
export const chanceOf = (link) => link.probability ?? 1 / link.from.out.length;

/** A graph from the API, with one link for all the edges between two nodes. Marks and ghosts can be added to it. */
export class Sketch {
  constructor(graph, bySymbol) {
    this.bySymbol = bySymbol;
    this.nodes = new Map(graph.nodes.map((node) => [node.id, { ...node, out: [] }]));
    this.start = this.root = [...this.nodes.values()][0];
    this.links = [];
    this.wanted = new Set();
    for (const edge of graph.edges) {
      const link = this.link(this.nodes.get(edge.source), this.nodes.get(edge.target));
      link.edges.push(edge);
      link.weight += edge.share;
      if (edge.probability !== null) link.probability = (link.probability ?? 0) + edge.probability;
    }
    this.tree = spanning(this.start, this.links);
  }

  link(from, to) {
    let link = from.out.find((each) => each.to === to);
    if (!link) {
      link = { from, to, weight: 0, edges: [] };
      from.out.push(link);
      this.links.push(link);
    }
    return link;
  }

  /** The node that stands for a symbol. One that the model lacks is added as a ghost. */
  named(symbol) {
    const stands = (node) => node.symbol === symbol && (this.bySymbol || node.id < 0 || node.ghost);
    let node = [...this.nodes.values()].find(stands);
    if (!node) this.nodes.set(symbol, (node = { id: symbol, symbol, share: 0, out: [], ghost: true }));
    return node;
  }

  known(node, symbol) {
    return node.out.find((link) => link.edges.some((edge) => edge.symbol === symbol));
  }

  /** The node from which most of the symbols can be read. */
  origin(symbols) {
    const read = (node) => {
      const stuck = symbols.findIndex((symbol) => !(node = this.known(node, symbol)?.to));
      return stuck < 0 ? symbols.length : stuck;
    };
    return [...this.nodes.values()].reduce((best, node) => (read(node) > read(best) ? node : best));
  }

  /** An alert holds only the latest events of a long session, so its path may begin anywhere. */
  markAlert(alert) {
    const symbols = alert.recent.map((step) => step.symbol);
    const isWhole = alert.culprit === 0 || (symbols.length <= 16 && this.known(this.start, symbols[0]));
    const oddest = alert.recent.reduce((most, step) => (step.bits > most.bits ? step : most), alert.recent.at(-1));
    let node = (this.root = this.focus = isWhole ? this.start : this.origin(symbols));
    symbols.forEach((symbol, at) => {
      const link = this.known(node, symbol) ?? this.link(node, this.named(symbol));
      const isCulprit = at === alert.culprit;
      const usual = isCulprit && alert.kind !== "timing" && alert.expected.find((each) => each.symbol !== symbol);
      const expected = usual && this.known(node, usual.symbol);
      if (expected) expected.mark = "expected";
      if (at || isWhole || isCulprit) [link.mark, node.mark] = [isCulprit ? "culprit" : "taken", node.mark ?? "taken"];
      else this.root = link.to;
      node = link.to;
      node.mark = isCulprit ? "culprit" : "taken";
      if (isCulprit || (alert.culprit === null && alert.recent[at] === oddest)) this.focus = node;
    });
    this.isLocal = true;
  }

  markShifts(shifts) {
    for (const shift of shifts.slice(0, MOST_MARKS).reverse()) {
      this.link((this.focus = this.named(shift.source)), this.named(shift.symbol)).mark = shift.change;
      this.reach(this.focus);
    }
  }

  /** Returns how many nodes match. */
  markFound(text) {
    const found = [...this.nodes.values()].filter((node) => node.symbol.toLowerCase().includes(text));
    for (const node of found.slice(0, MOST_MARKS).reverse()) {
      node.mark = "found";
      this.reach((this.focus = node));
    }
    return found.length;
  }

  /** Shows the heaviest way from the start to a node. */
  reach(node) {
    for (let link; (link = this.tree.find(({ to }) => to === node)); node = link.from) this.wanted.add(link);
  }

  unfold(id) {
    for (const link of this.nodes.get(id)?.out.slice(0, MOST_MARKS) ?? []) this.wanted.add(link);
  }

  /** The likeliest ways on from the marked nodes. */
  surroundings(level) {
    const chances = new Map([...this.nodes.values()].filter((node) => node.mark).map((node) => [node, 1]));
    const reached = (link) => chances.get(link.from) * chanceOf(link);
    const [most, tree] = [Math.max(level.nodes / 2, chances.size + level.nodes / 6), []];
    while (chances.size < most) {
      const ways = this.links.filter((link) => !chances.has(link.to) && reached(link) >= 2 * level.probability);
      if (!ways.length) break;
      tree.push(ways.reduce((best, link) => (reached(link) > reached(best) ? link : best)));
      chances.set(tree.at(-1).to, 0.85 * reached(tree.at(-1)));
    }
    return tree;
  }

  /** Grows along the heaviest links, so that all that is shown hangs together. */
  folded(level) {
    const least = (level.probability * Math.max(...this.start.out.map((link) => link.weight), 0)) / 2;
    const stop = this.tree.findIndex((link, at) => at > level.nodes || link.to.share < least);
    const tree = this.isLocal ? this.surroundings(level) : this.tree.slice(0, stop < 0 ? undefined : stop);
    for (const link of this.links) link.isWanted = Boolean(link.mark) || this.wanted.has(link);
    const links = new Set([...tree, ...this.links.filter((link) => link.isWanted)]);
    const nodes = new Set([this.root, ...[...links].flatMap((link) => [link.from, link.to])]);
    for (const link of this.links.toSorted(byWeight)) {
      const isLikely = (link.probability ?? 1) >= level.probability;
      if (links.size >= level.links || !isLikely || !nodes.has(link.from)) continue;
      if (link.to.symbol === END) nodes.add(link.to);
      if (nodes.has(link.to)) links.add(link);
    }
    return { nodes: [...nodes], links: [...links] };
  }

  /** The most detail at which the links are still few enough to follow. */
  clearest() {
    const isClear = ({ nodes, links }) => links.length <= 1.6 * nodes.length + 6;
    return Math.max(
      1,
      LEVELS.findLastIndex((level) => isClear(this.folded(level))),
    );
  }
}
