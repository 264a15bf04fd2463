// Two graphs that are kept apart: who started whom, and an execution.
import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import { called, cost, descendants, isOver, modelName, stateWord } from "../../format";
import { go, partsOf, path } from "../../router";
import type { Execution, Session, Subagent } from "../../types";
import { Inspector, choose } from "../Inspector";
import { Trail } from "../Trail";
import { MARKS, isAtWork, nameOf, outermost, statusOf, subgraphOf, titleOf, trailTo } from "../runs";
import { seen } from "../seen";
import { useSize } from "../useSize";
import { type Arrow, type Box, Drawing } from "./Drawing";

/** Beside other sessions, a larger family is one node that opens its own graph. */
const CROWD = 5;
const runPage = (run: number): string => `/operator/run/${run}`;
const sessionPage = (id: string): string => `/operator/session/${encodeURIComponent(id)}`;
const joined = (...parts: (string | false | null | undefined)[]): string => parts.filter(Boolean).join(" · ");

function families(sessions: Session[]): { boxes: Box[]; arrows: Arrow[] } {
  const [boxes, arrows]: [Box[], Arrow[]] = [[], []];
  const add = (sessionId: string, from: string, subagents: Subagent[]) => {
    for (const own of subagents.toSorted((a, b) => a.id.localeCompare(b.id))) {
      const id = `${sessionId}/${own.id}`;
      const detail = joined(`${MARKS[own.state]} ${own.state}`, cost(own.usage), modelName(own.model));
      boxes.push({
        id,
        title: nameOf(own),
        state: own.state,
        detail,
        kind: "subagent",
        choice: { sessionId, subagent: own.id },
      });
      arrows.push({ id, from, to: id, kind: "normal" });
      add(sessionId, id, own.subagents);
    }
  };
  // The status is in the order of fullness, which changes.
  for (const session of sessions.toSorted((a, b) => a.sessionId.localeCompare(b.sessionId))) {
    const { sessionId: id, predecessorId: from } = session;
    const [state, choice] = [stateWord(session), { sessionId: id, subagent: null }];
    boxes.push({
      id,
      title: called(session),
      state,
      detail: joined(state, cost(session.usage), session.provider),
      kind: "session",
      choice,
    });
    if (from && sessions.some((own) => own.sessionId === from))
      arrows.push({ id, from, to: id, kind: "success", label: "resumed as" });
    const family = descendants(session.subagents);
    if (sessions.length === 1 || family.length <= CROWD) add(id, id, session.subagents);
    else {
      const [folded, detail] = [`${id}/`, `${family.filter(isAtWork).length} at work »`];
      boxes.push({
        id: folded,
        title: `${family.length} subagents`,
        state: "",
        detail,
        kind: "subgraph",
        choice: sessionPage(id),
      });
      arrows.push({ id: folded, from: id, to: folded, kind: "normal" });
    }
  }
  return { boxes, arrows };
}

function stages(run: Execution, all: Execution[]): { boxes: Box[]; arrows: Arrow[] } {
  const boxes = run.nodes.map((node) => {
    const [state, attempts] = [statusOf(run, node.id), run.nodeStates[node.id]?.attempts ?? 0];
    const kind = subgraphOf(run, node, all) ? "subgraph" : node.kind;
    const detail = joined(`${MARKS[state]} ${state}${attempts > 1 ? ` #${attempts}` : ""}`, kind !== "stage" && kind);
    return { id: node.id, title: titleOf(node), state, detail, kind, choice: { run: run.run, node: node.id } };
  });
  const arrows = run.edges.map((edge) => {
    const label = [edge.kind !== "normal" && edge.kind, edge.condition].filter(Boolean).join(": ");
    return { ...edge, label, count: run.edgeCounts[edge.id] ?? 0 };
  });
  return { boxes, arrows };
}

export default function Operator(): JSX.Element {
  const { sessions = [], executions = [] } = seen.value ?? {};
  const [, kind, id] = partsOf(path.value);
  const page = useRef<HTMLDivElement>(null);
  const { width } = useSize(page);

  const named = kind === "run" ? executions.find((own) => `${own.run}` === id) : undefined;
  const session = sessions.find(({ sessionId }) => sessionId === (kind === "session" ? id : named?.sessionId));
  const live = sessions.filter((own) => !isOver(own) || own.successorId);
  const shown = session ? [session] : kind ? [] : live;
  const runs = outermost(executions).filter(({ sessionId }) => !session || sessionId === session.sessionId);
  const isGone = !!kind && !named && !session;
  const run = isGone ? undefined : (named ?? runs[0]);
  const trail = run ? trailTo(run, executions) : [];
  const steps: [string, string][] = [["Operator", "/operator"]];
  if (session) steps.push([called(session), sessionPage(session.sessionId)]);
  for (const step of named ? trail : []) steps.push([titleOf(step), runPage(step.run)]);
  const ownerOf = ({ sessionId }: Execution) => sessions.filter((own) => own.sessionId === sessionId).map(called)[0];
  const gone = `That ${kind === "run" ? "execution" : "session"} is no longer listed.`;
  const direction = width < 700 ? "TB" : "LR";
  return (
    <div class="view" ref={page}>
      <div class="stage operator">
        <div class="head">
          <Trail steps={steps} />
          <select
            aria-label="Session"
            value={session?.sessionId ?? ""}
            onChange={({ currentTarget: { value } }) => go(value ? sessionPage(value) : "/operator")}
          >
            <option value="">All sessions</option>
            {sessions
              .toSorted((a, b) => called(a).localeCompare(called(b)))
              .map((own) => (
                <option key={own.sessionId} value={own.sessionId}>
                  {called(own)}
                </option>
              ))}
          </select>
        </div>
        <section class="card flush" aria-labelledby="agents">
          <div class="head">
            <h2 id="agents">Who started whom</h2>
          </div>
          {shown.length > 0 ? (
            <Drawing
              key={session?.sessionId}
              label="Agents"
              {...families(shown)}
              direction={width < 700 || shown.length > 1 ? "TB" : "LR"}
              focus={shown.length === 1 ? shown[0]?.sessionId : undefined}
            />
          ) : (
            <p class="empty">{isGone ? gone : named ? "No session owns this execution." : "No session is running."}</p>
          )}
        </section>
        <section class="card flush" aria-labelledby="execution">
          <div class="head">
            <h2 id="execution">Execution</h2>
            {run && runs.length > 1 && (
              <select
                aria-label="Execution"
                value={trail[0]?.run}
                onChange={({ currentTarget }) => go(runPage(Number(currentTarget.value)))}
              >
                {runs.map((own) => (
                  <option key={own.run} value={own.run}>
                    {joined(titleOf(own), ownerOf(own), own.status)}
                  </option>
                ))}
              </select>
            )}
            {run && (
              <button onClick={() => choose({ run: run.run })}>
                <span class="clipped">
                  {run.warnings.length > 0 && "⚠ "}
                  {titleOf(run)}: {run.status}, iteration {run.iteration}
                </span>
              </button>
            )}
          </div>
          {run && width > 0 ? (
            <Drawing
              key={run.run}
              label="Stages"
              {...stages(run, executions)}
              direction={direction}
              focus={run.activations.at(-1)?.nodeId}
            />
          ) : isGone ? (
            <p class="empty">
              <a href="/operator">See what is listed</a>
            </p>
          ) : (
            <p class="empty">
              None has been declared, and none is guessed. See <code>agent-watchdog execution --help</code>.
            </p>
          )}
        </section>
      </div>
      <Inspector runPage={runPage} />
    </div>
  );
}
