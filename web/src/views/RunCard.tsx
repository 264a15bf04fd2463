// An execution, or one of its nodes.
import type { JSX } from "preact";
import { brief, called, clock, counted, dollars, sentence, shortCount } from "../format";
import { canMessage } from "../live";
import { ask } from "../parts/Confirm";
import { Facts } from "../parts/Facts";
import { Doing } from "../parts/figures";
import type { Activation, Execution, GraphNode, Session, Status, Target } from "../types";
import { MARKS, find, nameOf, statusOf, subgraphOf, titleOf } from "./runs";

interface Props {
  run: number;
  node?: string;
  status: Status;
  runPage: (run: number) => string;
  choose: (agent: Target) => void;
}

function share(used: number | null, most: number | null | undefined, words: (count: number) => string): string {
  if (!most) return used === null ? "" : words(used);
  return `${used === null ? "unknown," : words(used)} of ${words(most)}`;
}

export function RunCard({ status: { executions, sessions }, runPage, choose, ...chosen }: Props): JSX.Element {
  const run = executions.find((own) => own.run === chosen.run);
  if (!run) return <h2>It is no longer listed</h2>;
  const node = run.nodes.find(({ id }) => id === chosen.node);
  const isOwn = ({ nodeId }: { nodeId: string | null }) => !node || nodeId === node.id;
  const [attempts, evidence] = [run.activations.filter(isOwn), run.evidence.filter(isOwn)];
  const [state, inner] = [node && run.nodeStates[node.id], node && subgraphOf(run, node, executions)];
  const workers = [...attempts.flatMap((own) => own.agents), ...(state?.agents ?? [])];
  const agents = [...new Map(workers.map((agent) => [JSON.stringify(agent), agent])).values()];
  const isOthers = (about: string) => node && about !== node.id && run.nodes.some(({ id }) => id === about);
  const { policy, verification } = run;
  return (
    <>
      <h2>{titleOf(node ?? run)}</h2>
      <p class="dim">
        {node
          ? `${MARKS[statusOf(run, node.id)]} ${statusOf(run, node.id)} · ${node.kind} in ${titleOf(run)}`
          : run.status}
      </p>
      <p class="plain">{node ? node.description : (run.summary ?? run.objective)}</p>
      {run.warnings.map(({ message, about }) => !isOthers(about) && <p class="card note">{sentence(message)}</p>)}
      {inner && <a href={runPage(inner.run)}>Open {titleOf(inner)}</a>}
      <Controls run={run} node={node} sessions={sessions} />
      {attempts.length > 0 && (
        <section>
          <h3 class="label">
            Attempts {state && state.attempts > attempts.length && <span>the latest of {state.attempts}</span>}
          </h3>
          <ul class="notes">
            {attempts.toReversed().map((attempt) => (
              <Attempt key={attempt.id} attempt={attempt} />
            ))}
          </ul>
        </section>
      )}
      {agents.length > 0 && (
        <section>
          <h3 class="label">Agents</h3>
          <ul class="notes">
            {agents.map((agent) => {
              const { session, subagent } = find(agent, sessions);
              return (
                <li>
                  <button class="link" onClick={() => choose(agent)}>
                    {subagent ? nameOf(subagent) : (agent.subagent ?? (session ? called(session) : agent.sessionId))}
                  </button>{" "}
                  <Doing now={(agent.subagent ? subagent : session)?.now ?? null} />
                </li>
              );
            })}
          </ul>
        </section>
      )}
      {evidence.length > 0 && (
        <section>
          <h3 class="label">Evidence</h3>
          <ul class="notes">
            {evidence.toReversed().map(({ summary, iteration, at }) => (
              <li class="plain">
                <span class="dim">
                  {clock(at)}, iteration {iteration}
                </span>{" "}
                {summary}
              </li>
            ))}
          </ul>
        </section>
      )}
      <section>
        <h3 class="label">Budget {node && <span>of the whole execution</span>}</h3>
        <Facts
          facts={{
            Iteration: share(run.iteration, policy.maxIterations, String),
            Tokens: share(run.usedTokens, policy.maxTokens, shortCount),
            Cost: share(run.costUsd, policy.maxCostUsd, dollars),
            Verifier: policy.verifier,
            Verified: verification && [verification.status, verification.summary].filter(Boolean).join(": "),
          }}
        />
      </section>
    </>
  );
}

function Attempt({ attempt }: { attempt: Activation }): JSX.Element {
  const { id, status, iteration, startedAt, endedAt, usedTokens, costUsd, summary } = attempt;
  const figures = [
    `iteration ${iteration}`,
    endedAt ? brief(Date.parse(endedAt) - Date.parse(startedAt)) : `since ${clock(startedAt)}`,
    usedTokens !== null && `${shortCount(usedTokens)} tokens`,
    costUsd !== null && dollars(costUsd),
  ];
  return (
    <li>
      <b>
        {MARKS[status]} {id}
      </b>{" "}
      {status}
      <p class="dim">{figures.filter(Boolean).join(" · ")}</p>
      <p class="plain">{summary}</p>
    </li>
  );
}

function Controls({
  run,
  node,
  sessions,
}: {
  run: Execution;
  node?: GraphNode;
  sessions: Session[];
}): JSX.Element | null {
  if (!canMessage.value || run.endedAt) return null;
  const action = { execution: run.id, sessionId: run.sessionId, node: node?.id };
  const state = node && run.nodeStates[node.id];
  const controls = (state?.agents ?? []).map((agent) => {
    const { session, subagent } = find(agent, sessions);
    return (agent.subagent ? subagent : session)?.controls;
  });
  if (!node || state?.status === "running" || state?.status === "waiting") {
    const stop = node ? "Stop this node" : "Stop this execution";
    const canStop = run.stop.available || (controls.length > 0 && controls.every((own) => own?.interrupt.available));
    if (!canStop) return <p class="dim">It cannot be stopped now: {run.stop.reason}</p>;
    return <button onClick={() => void ask(`${stop}?`, "Stop", { kind: "stopExecution", ...action })}>{stop}</button>;
  }
  if (controls.length === 0) return null;
  const blocked = controls.filter((own) => !own?.retry.available);
  if (blocked.length > 0)
    return <p class="dim">It cannot be retried now: {blocked[0]?.retry.reason ?? "its agent has gone"}</p>;
  const question = `Have ${counted(controls.length, "agent")} retry this node?`;
  return <button onClick={() => void ask(question, "Retry", { kind: "retryNode", ...action })}>Retry this node</button>;
}
