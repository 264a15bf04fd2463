// What both views read from executions and subagents.
import { computed } from "@preact/signals";
import { isVisible, status } from "../live";
import { descendants } from "../session/Details";
import type { Execution, GraphNode, Session, Status, Subagent, Target } from "../types";

let last: Status | null = null;
/** The status as it was when the page could last be seen, so that a hidden page draws nothing. */
export const seen = computed(() => (isVisible.value ? (last = status.value) : last));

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

/** An id can be run again, so the latest counts. */
export function subgraphOf(run: Execution, node: GraphNode, all: Execution[]): Execution | undefined {
  const details = (own: Execution) =>
    own.id === node.subgraphId || (own.parentExecutionId === run.id && own.parentNodeId === node.id);
  return all.findLast((own) => own.sessionId === run.sessionId && own.run !== run.run && details(own));
}

export function parentOf(run: Execution, all: Execution[]): Execution | undefined {
  const holds = (own: Execution) =>
    own.id === run.parentExecutionId || own.nodes.some((node) => node.subgraphId === run.id);
  return all.findLast((own) => own.sessionId === run.sessionId && own.run !== run.run && holds(own));
}

/** From the outermost execution down to this one. */
export function trailTo(run: Execution, all: Execution[]): Execution[] {
  const trail = [run];
  for (let up = parentOf(run, all); up && !trail.includes(up); up = parentOf(up, all)) trail.unshift(up);
  return trail;
}

/** Those that are no other's subgraph: the open ones first, and then the latest. */
export const outermost = (all: Execution[]): Execution[] =>
  all.filter((run) => !parentOf(run, all)).sort((a, b) => Number(!b.endedAt) - Number(!a.endedAt) || b.run - a.run);

export function find(target: Target, sessions: Session[]): { session?: Session; subagent?: Subagent } {
  const session = sessions.find((own) => own.sessionId === target.sessionId);
  return { session, subagent: descendants(session?.subagents ?? []).find((own) => own.id === target.subagent) };
}
