// Where a graph's nodes and edges go. It depends on their ids alone, so nothing moves as states change.
import { Graph, layout } from "@dagrejs/dagre";

export interface Point {
  x: number;
  y: number;
}

export interface Shape {
  nodes: string[];
  /** `room` is the width of its label. One that leads back takes no part in the ranking. */
  edges: { id: string; from: string; to: string; room: number; isBack: boolean }[];
  direction: "LR" | "TB";
}

export interface Laid {
  width: number;
  height: number;
  nodes: Map<string, Point>;
  edges: Map<string, { points: Point[]; label: Point }>;
}

export const NODE = { width: 172, height: 52 };
const MARGIN = 12;

export function curve(points: Point[]): string {
  const at = ({ x, y }: Point) => `${x.toFixed(1)} ${y.toFixed(1)}`;
  const turn = (point: Point, nth: number) => {
    const next = points[nth + 1];
    if (nth === 0 || !next) return `${nth ? "L" : "M"}${at(point)}`;
    return `Q${at(point)} ${at({ x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 })}`;
  };
  return points.map(turn).join("");
}

function layPart({ nodes, edges, direction }: Shape): Laid {
  // The library keeps ids as an object's keys, where one such as `constructor` would not do.
  const keys = new Map(nodes.map((id, nth) => [id, `n${nth}`]));
  const graph = new Graph({ multigraph: true });
  const whole = {
    rankdir: direction,
    nodesep: 18,
    ranksep: 44,
    edgesep: 16,
    marginx: MARGIN,
    marginy: MARGIN,
    width: 0,
    height: 0,
  };
  graph.setGraph(whole);
  const boxes = nodes.map((id) => [id, { ...NODE, x: 0, y: 0 }] as const);
  for (const [id, place] of boxes) graph.setNode(keys.get(id) ?? "", place);
  const lines = edges.map((edge, nth) => {
    const line = { width: edge.room, height: edge.room && 20, labelpos: "c", x: 0, y: 0, points: [] as Point[] };
    const [from = "", to = ""] = (edge.isBack ? [edge.to, edge.from] : [edge.from, edge.to]).map((id) => keys.get(id));
    graph.setEdge(from, to, line, `e${nth}`);
    return { edge, line };
  });
  layout(graph);
  const drawn = lines.map(({ edge, line }) => {
    return [edge.id, { points: edge.isBack ? line.points.toReversed() : line.points, label: line }] as const;
  });
  return { width: whole.width, height: whole.height, nodes: new Map(boxes), edges: new Map(drawn) };
}

/** The parts that no edge joins. */
function partsOf({ nodes, edges, direction }: Shape): Shape[] {
  const part = new Map(nodes.map((id) => [id, id]));
  for (const { from, to } of edges) {
    const [kept = "", lost] = [part.get(from), part.get(to)];
    if (kept !== lost) for (const [id, own] of part) if (own === lost) part.set(id, kept);
  }
  return [...new Set(part.values())].map((own) => ({
    nodes: nodes.filter((id) => part.get(id) === own),
    edges: edges.filter(({ from }) => part.get(from) === own),
    direction,
  }));
}

/** The library would put every part in one row, so they are laid out alone and wrapped at `room`. */
export function lay(shape: Shape, room: number): Laid {
  const whole: Laid = { width: 1, height: 1, nodes: new Map(), edges: new Map() };
  let [left, top] = [0, 0];
  for (const part of partsOf(shape).map(layPart)) {
    if (left > 0 && left + part.width > Math.max(room, whole.width)) [left, top] = [0, whole.height];
    const shifted = ({ x, y }: Point) => ({ x: x + left, y: y + top });
    for (const [id, place] of part.nodes) whole.nodes.set(id, shifted(place));
    for (const [id, { points, label }] of part.edges)
      whole.edges.set(id, { points: points.map(shifted), label: shifted(label) });
    left += part.width;
    [whole.width, whole.height] = [Math.max(whole.width, left), Math.max(whole.height, top + part.height)];
  }
  return whole;
}
