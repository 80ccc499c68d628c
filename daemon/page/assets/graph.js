// Choosing what to draw: the busy part of a model, and whatever an alert or a change points at.

const LEVELS = [
  { nodes: 12, share: 0.01, probability: 0.2, links: 20 },
  { nodes: 24, share: 0.001, probability: 0.04, links: 45 },
  { nodes: 50, share: 0.0001, probability: 0.01, links: 100 },
  { nodes: 100, share: 0, probability: 0.002, links: 220 },
  { nodes: 200, share: 0, probability: 0, links: 500 },
];

/** A graph from the API, with one link for all the edges between two nodes. Marks and ghosts can be added to it. */
class Sketch {
  constructor(graph, bySymbol) {
    this.bySymbol = bySymbol;
    this.nodes = new Map(graph.nodes.map((node) => [node.id, { ...node, out: [] }]));
    this.start = [...this.nodes.values()][0];
    this.links = [];
    for (const edge of graph.edges) {
      const link = this.link(this.nodes.get(edge.source), this.nodes.get(edge.target));
      link.edges.push(edge);
      link.weight += edge.share;
      if (edge.probability !== null) link.probability = (link.probability ?? 0) + edge.probability;
    }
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

  /** The busiest node for a symbol. One that the model lacks is added as a ghost. */
  named(symbol) {
    let node = [...this.nodes.values()].find((each) => each.symbol === symbol && (this.bySymbol || each.id < 0 || each.ghost));
    if (!node) this.nodes.set(symbol, (node = { id: symbol, symbol, share: 0, out: [], ghost: true }));
    return node;
  }

  known(node, symbol) {
    return node.out.find((link) => link.edges.some((edge) => edge.symbol === symbol));
  }

  /** An alert may hold only the end of its session, so this is the node from which most of it can be read. */
  origin(symbols, mayBegin) {
    const read = (node) => {
      const stuck = symbols.findIndex((symbol) => !(node = this.known(node, symbol)?.to));
      return stuck < 0 ? symbols.length : stuck;
    };
    if (mayBegin) return this.start;
    return [...this.nodes.values()].reduce((best, node) => (read(node) > read(best) ? node : best));
  }

  markAlert(alert) {
    const symbols = alert.recent.map((step) => step.symbol);
    const isWhole = symbols.length <= 16 && (alert.culprit === 0 || this.known(this.start, symbols[0]));
    let node = this.origin(symbols, isWhole);
    symbols.forEach((symbol, at) => {
      const isCulprit = at === alert.culprit;
      const link = this.known(node, symbol) ?? this.link(node, this.named(symbol));
      const usual = isCulprit && alert.kind !== "timing" && alert.expected.find((each) => each.symbol !== symbol);
      const expected = usual && this.known(node, usual.symbol);
      if (expected) expected.mark = "expected";
      if (at || isWhole || isCulprit) [link.mark, node.mark] = [isCulprit ? "culprit" : "taken", node.mark ?? "taken"];
      node = link.to;
      node.mark = isCulprit ? "culprit" : "taken";
    });
    this.focus = node;
  }

  markShifts(shifts) {
    for (const shift of shifts.slice(0, 12)) this.link(this.named(shift.source), this.named(shift.symbol)).mark = shift.change;
  }

  /** Grows from the start along the heaviest links, so that all that is shown hangs together. */
  folded(level) {
    const tree = spanning(this.start, this.links.filter((link) => link.to.share >= level.share)).slice(0, level.nodes + 1);
    const marked = this.links.filter((link) => link.mark);
    const nodes = new Set([this.start, ...[...tree, ...marked].flatMap((link) => [link.from, link.to])]);
    const among = this.links.filter((link) => nodes.has(link.from) && nodes.has(link.to)).sort((a, b) => b.weight - a.weight);
    const links = new Set([...tree, ...marked]);
    for (const node of nodes) {
      links.add(among.find((link) => link.from === node && link.to !== node));
      if (node !== this.start) links.add(among.find((link) => link.to === node && link.from !== node));
    }
    links.delete(undefined);
    for (const link of among) {
      if (links.size < level.links && (link.probability ?? 1) >= level.probability && link.weight >= level.share / 4) links.add(link);
    }
    return { nodes: [...nodes], links: [...links] };
  }
}
