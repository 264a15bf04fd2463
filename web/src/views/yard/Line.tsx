// One line of the yard: a session, an execution, or a session on its execution.
import type { JSX } from "preact";
import { memo } from "preact/compat";
import { called, cost, needsPerson, stateWord } from "../../format";
import { Doing } from "../../parts/figures";
import { AGENTS, type Execution, type Session } from "../../types";
import { choose } from "../Inspector";
import { titleOf } from "../runs";
import { DeclaredRoute, PlainRoute, runPage } from "./Route";
import { Sidings } from "./Sidings";
import { Sprite, dots } from "./Sprite";
import { Train } from "./Train";
import { stageOf } from "./plan";
import { CARRIAGE } from "./sprites";

/** How many colour schemes yard.css has. The agents take them in turn. */
const LIVERIES = 4;

function liveryOf(provider: string | undefined): number | undefined {
  const nth = AGENTS.findIndex(({ name }) => name === provider);
  return nth < 0 ? undefined : nth % LIVERIES;
}

export interface Subject {
  session?: Session;
  run?: Execution;
}

interface Props extends Subject {
  /** Every execution, for a line that has one. */
  all?: Execution[];
  width: number;
  dot: number;
  isClose: boolean;
  trouble: string;
}

export const yardOf = (sessionId: string): string => `/yard/session/${encodeURIComponent(sessionId)}`;

export const Line = memo(({ session, run, all = [], width, dot, isClose, trouble }: Props): JSX.Element => {
  // The work of a script or a subagent has no engine of its own.
  const train = (centre: number) =>
    session && !run?.subagent ? (
      <Train session={session} centre={centre} />
    ) : (
      !run?.endedAt && (
        <span class="train" style={{ translate: dots(centre - 22) }}>
          <Sprite art={CARRIAGE} x={11} y={13} />
        </span>
      )
    );
  const hasSidings = !!session?.subagents.length;
  const pct = session?.contextPct ?? null;
  return (
    <li
      class="yard-line"
      data-livery={liveryOf(session?.provider)}
      data-urgent={(session && needsPerson(session)) || undefined}
    >
      {session && (
        <>
          <div class="heading">
            <h2 class="clipped">
              {isClose ? called(session) : <a href={yardOf(session.sessionId)}>{called(session)}</a>}
            </h2>
            <b class="flag" data-state={stateWord(session)}>
              {stateWord(session)}
            </b>
            <span class="amounts">
              {pct !== null &&
                `${Math.round(pct)}%${["guess", "default"].includes(session.windowSource ?? "") ? "?" : ""}`}
              {session.level === "critical" && " critical"} {cost(session.usage)}
            </span>
          </div>
          <p class="clipped words">
            {session.now ? <Doing now={session.now} /> : (session.lifecycleDetail ?? session.title)}
          </p>
        </>
      )}
      {trouble && <p class="flag trouble">⚠ {trouble}</p>}
      {run && (!session || isClose) && (
        <div class="heading">
          {!session && (
            <h2 class="clipped">{isClose ? titleOf(run) : <a href={runPage(run.run)}>{titleOf(run)}</a>}</h2>
          )}
          <button class="flag" onClick={() => choose({ run: run.run })}>
            <span class="clipped">
              {session && `${titleOf(run)}: `}
              {run.status}, iteration {run.iteration}
              {run.warnings.length > 0 && " ⚠"}
            </span>
          </button>
        </div>
      )}
      {run ? (
        <DeclaredRoute key={run.run} run={run} all={all} width={width} train={train} hasSidings={hasSidings} />
      ) : (
        <PlainRoute stage={session ? stageOf(session) : 0} width={width} train={train} hasSidings={hasSidings} />
      )}
      {session && <Sidings session={session} width={width} dot={dot} rows={isClose ? 3 : 1} />}
    </li>
  );
});
