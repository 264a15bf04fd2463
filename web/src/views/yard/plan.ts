// Where stations, tracks and carriages go. Lengths are in the art's pixels.
import type { Edge, Execution, GraphNode, Session, Subagent } from "../../types";
import { isAtWork, nameOf } from "../runs";

/** The least room for a station with a train and its signal. */
export const STATION_ROOM = 62;

/** Each node after those that lead to it, and one branch to its end before the next. */
export function inOrder({ nodes, edges, entryNodeIds }: Execution): GraphNode[] {
  const forward = edges.filter(({ kind }) => kind !== "loop-back");
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const [placed, entered] = [new Set<string>(), new Set<string>()];
  const place = (id: string) => {
    if (entered.has(id)) return;
    entered.add(id);
    if (!entryNodeIds.includes(id)) for (const { from, to } of forward) if (to === id) place(from);
    placed.add(id);
    for (const { from, to } of forward)
      if (from === id && forward.every((edge) => edge.to !== to || placed.has(edge.from))) place(to);
  };
  [...entryNodeIds, ...byId.keys()].forEach(place);
  return [...placed].flatMap((id) => byId.get(id) ?? []);
}

/** The node of the latest open attempt, or else the last that was tried or led to. */
export function whereabouts({ activations, traversals, edges }: Execution): string | undefined {
  const open = activations.findLast(({ endedAt }) => !endedAt);
  const [tried, taken] = [activations.at(-1), traversals.at(-1)];
  if (open || !taken || (tried && (tried.endedAt ?? "") > taken.at)) return (open ?? tried)?.nodeId;
  return edges.find(({ id }) => id === taken.edgeId)?.to;
}

/** START, under way or END. Nothing says how far a turn has got, so under way is always the middle. */
export function stageOf({ lifecycle, now }: Session): 0 | 1 | 2 {
  if (lifecycle === "idle") return now?.kind === "reply" ? 2 : 0;
  return lifecycle === "ended" ? 2 : 1;
}

export interface Detour {
  edge: Edge;
  from: number;
  to: number;
  lane: number;
}

/** The edges that do not just lead to the next station, each in the first lane that is free. */
export function detours(run: Execution, stations: GraphNode[], first: number, last: number): Detour[] {
  const places = new Map(stations.map(({ id }, at) => [id, at]));
  const span = ({ from, to }: Omit<Detour, "lane">) => [Math.min(from, to), Math.max(from, to)] as const;
  const shown = run.edges
    .map((edge) => ({ edge, from: places.get(edge.from) ?? 0, to: places.get(edge.to) ?? 0 }))
    .filter(({ edge, from, to }) => to !== from + 1 || edge.kind === "loop-back")
    .filter(({ from, to }) => [from, to].some((at) => at >= first && at <= last))
    .sort((a, b) => Math.abs(a.to - a.from) - Math.abs(b.to - b.from));
  const laid: Detour[] = [];
  for (const detour of shown) {
    const [left, right] = span(detour);
    const taken = laid.filter((other) => span(other)[0] <= right && span(other)[1] >= left);
    laid.push({ ...detour, lane: Math.max(-1, ...taken.map(({ lane }) => lane)) + 1 });
  }
  return laid;
}

export interface Parked {
  subagent: Subagent;
  /** The subagent that started it, if the session did not. */
  parent?: string;
  row: number;
  slot: number;
}

/** Those at work are always out. Of the rest, the oldest go to the dock, which takes the first slot. */
export function park(subagents: Subagent[], slots: number, rows: number): { parked: Parked[]; docked: number } {
  const family = (own: Subagent[], parent?: string): Pick<Parked, "subagent" | "parent">[] =>
    own.flatMap((subagent) => [{ subagent, parent }, ...family(subagent.subagents, nameOf(subagent))]);
  const all = family(subagents);
  const working = all.filter(({ subagent }) => isAtWork(subagent));
  const resting = all.filter(({ subagent }) => !isAtWork(subagent));
  const room = slots * Math.max(rows, Math.ceil(working.length / slots)) - working.length;
  const oldest = resting.toSorted((a, b) =>
    (a.subagent.lastActivityAt ?? "").localeCompare(b.subagent.lastActivityAt ?? ""),
  );
  const docked = new Set(resting.length > room ? oldest.slice(0, resting.length - Math.max(room - 1, 0)) : []);
  const back = resting.filter((own) => !docked.has(own));
  const dock = Math.min(docked.size, 1);
  const total = slots * Math.ceil((dock + back.length + working.length) / slots);
  const at = (nth: number) => ({ row: Math.floor(nth / slots), slot: nth % slots });
  const places = new Map([
    ...back.map((own, nth) => [own, at(dock + nth)] as const),
    ...working.map((own, nth) => [own, at(total - working.length + nth)] as const),
  ]);
  const parked = all.flatMap((own) => {
    const place = places.get(own);
    return place ? [{ ...own, ...place }] : [];
  });
  return { parked, docked: docked.size };
}
