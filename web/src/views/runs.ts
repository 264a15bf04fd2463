// What both views read from executions and subagents.
import { counted, descendants } from "../format";
import type { Execution, GraphNode, Session, Subagent, Target } from "../types";

export type NodeStatus = "pending" | "running" | "waiting" | "passed" | "failed" | "stopped";

/** No state rests on its colour alone. */
export const MARKS: Record<NodeStatus | Subagent["state"], string> = {
  pending: "○",
  queued: "○",
  running: "▶",
  waiting: "…",
  passed: "✓",
  finished: "✓",
  failed: "✗",
  error: "✗",
  stopped: "■",
  unknown: "?",
};

export const titleOf = (own: Execution | GraphNode): string => own.label ?? own.id;
export const statusOf = (run: Execution, node: string): NodeStatus => run.nodeStates[node]?.status ?? "pending";
export const isAtWork = ({ state }: Subagent): boolean => state === "running" || state === "queued";
export const nameOf = (own: Subagent): string => (own.kind === "worker" ? own.name : (own.task ?? own.name)) ?? own.id;

/** An execution that had ended before another began is not its parent, whatever ids it named. */
const mayHold = (outer: Execution, inner: Execution): boolean =>
  outer.sessionId === inner.sessionId &&
  outer.run !== inner.run &&
  (!outer.endedAt || outer.endedAt >= inner.startedAt);

/** An id can be run again, so the latest counts. */
export function subgraphOf(run: Execution, node: GraphNode, all: Execution[]): Execution | undefined {
  const details = (own: Execution) =>
    own.id === node.subgraphId || (own.parentExecutionId === run.id && own.parentNodeId === node.id);
  return all.findLast((own) => mayHold(run, own) && details(own));
}

export function parentOf(run: Execution, all: Execution[]): Execution | undefined {
  const holds = (own: Execution) =>
    own.id === run.parentExecutionId || own.nodes.some((node) => node.subgraphId === run.id);
  return all.findLast((own) => mayHold(own, run) && holds(own));
}

/** From the outermost execution down to this one. */
export function trailTo(run: Execution, all: Execution[]): Execution[] {
  const trail = [run];
  for (let up = parentOf(run, all); up && !trail.includes(up); up = parentOf(up, all)) trail.unshift(up);
  return trail;
}

/** Those that are no other's subgraph, or have outlived their parent: the open ones first, and then the latest. */
export function outermost(all: Execution[]): Execution[] {
  const standsAlone = (run: Execution) => {
    const parent = parentOf(run, all);
    return !parent || (!run.endedAt && !!parent.endedAt);
  };
  return all.filter(standsAlone).sort((a, b) => Number(!b.endedAt) - Number(!a.endedAt) || b.run - a.run);
}

/** What is wrong on a line, that neither its session's state nor its signal says. */
export function troubles(session: Session | undefined, run: Execution | undefined, all: Execution[]): string[] {
  const found = [];
  if (session?.attention.includes("confirm")) found.push("a message waits for your yes");
  const failed = descendants(session?.subagents ?? []).filter(({ state }) => state === "error").length;
  if (failed > 0) found.push(`${counted(failed, "subagent")} failed`);
  const isOwn = (own: Execution) =>
    session ? own.sessionId === session.sessionId : !!run && trailTo(own, all).includes(run);
  const kinds = all.filter((own) => !own.endedAt && isOwn(own)).flatMap((own) => own.warnings.map(({ kind }) => kind));
  return [...found, ...new Set(kinds)];
}

export function find(target: Target, sessions: Session[]): { session?: Session; subagent?: Subagent } {
  const session = sessions.find((own) => own.sessionId === target.sessionId);
  return { session, subagent: descendants(session?.subagents ?? []).find((own) => own.id === target.subagent) };
}
