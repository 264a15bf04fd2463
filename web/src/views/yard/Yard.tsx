// Every session as a train on a line of its own, or a closer view of one.
import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { called, isOver, needsPerson } from "../../format";
import { isLive, isVisible } from "../../live";
import { partsOf, path } from "../../router";
import type { Execution, Session } from "../../types";
import { Inspector } from "../Inspector";
import { Trail } from "../Trail";
import { outermost, titleOf, trailTo, troubles } from "../runs";
import { seen } from "../seen";
import { useSize } from "../useSize";
import { Horizon } from "./Horizon";
import { InWords, Legend } from "./Legend";
import { Line, type Subject, yardOf } from "./Line";
import { runPage } from "./Route";

/** In CSS pixels, around each line. */
const MARGIN = 16;
/** In the art's pixels: START, a train with its signal, and END. */
const LEAST = 166;

function everything(sessions: Session[], runs: Execution[], showsEnded: boolean): Subject[] {
  const open = runs.filter((run) => !run.endedAt);
  const shown = sessions.filter((session) => showsEnded || !isOver(session));
  // By name, so that lines do not trade places as their contexts grow.
  shown.sort((a, b) => Number(needsPerson(b)) - Number(needsPerson(a)) || called(a).localeCompare(called(b)));
  const ownRun = ({ sessionId }: Session) => open.find((run) => run.sessionId === sessionId && !run.subagent);
  return [
    ...shown.map((session) => ({ session, run: ownRun(session) })),
    ...open.filter((run) => !run.sessionId).map((run) => ({ run })),
  ];
}

/** The largest pixels with which the lines still come near to fitting one screen. */
function arrange(width: number, lines: number, isClose: boolean): { dot: number; columns: number } {
  const columnsAt = (dot: number) => Math.floor(width / (LEAST * dot + MARGIN));
  const fits = (dot: number) => columnsAt(dot) * (isClose ? lines : dot === 4 ? 2 : 4) >= Math.max(lines, 1);
  const dot = [4, 3].find(fits) ?? (width >= LEAST * 2 ? 2 : 1.5);
  return { dot, columns: isClose ? 1 : Math.max(1, Math.min(columnsAt(dot), Math.ceil(lines / 2))) };
}

export default function Yard(): JSX.Element {
  const { sessions = [], executions = [] } = seen.value ?? {};
  const [, kind, id] = partsOf(path.value);
  const [showsEnded, setShowsEnded] = useState(false);
  const field = useRef<HTMLDivElement>(null);
  const { width } = useSize(field);

  const run = kind === "run" ? executions.find((own) => `${own.run}` === id) : undefined;
  const session = sessions.find(({ sessionId }) => sessionId === (kind === "session" ? id : run?.sessionId));
  const tops = outermost(executions);
  const own = tops.filter(({ sessionId }) => sessionId === session?.sessionId);
  const current = run ?? own.find(({ endedAt, subagent }) => !endedAt && !subagent);
  const rest = run ? [] : own.filter((other) => other !== current).map((other) => ({ run: other }));
  const lines = !kind
    ? everything(sessions, tops, showsEnded)
    : session || run
      ? [{ session, run: current }, ...rest]
      : [];
  const steps: [string, string][] = [["Yard", "/yard"]];
  if (session) steps.push([called(session), yardOf(session.sessionId)]);
  for (const step of run ? trailTo(run, executions) : []) steps.push([titleOf(step), runPage(step.run)]);

  const { dot, columns } = arrange(width, lines.length, !!kind);
  const lineWidth = Math.floor((width / columns - MARGIN) / dot);
  const ended = sessions.filter(isOver).length;
  return (
    <div class="view">
      <div class="stage" tabIndex={-1}>
        <div class="head">
          <Trail steps={steps} />
          {!kind && ended > 0 && (
            <button aria-pressed={showsEnded} onClick={() => setShowsEnded(!showsEnded)}>
              Ended ({ended})
            </button>
          )}
        </div>
        <div
          ref={field}
          class="yard"
          data-still={!isVisible.value || !isLive.value || undefined}
          style={{ "--dot": `${dot}px`, "--columns": columns }}
        >
          {width > 0 && <Horizon width={Math.ceil(width / dot)} sessions={sessions} runs={executions} />}
          <ul class="lines">
            {width > 0 &&
              lines.map((line: Subject) => (
                <Line
                  key={line.session?.sessionId ?? line.run?.run}
                  {...line}
                  all={line.run && executions}
                  width={lineWidth}
                  dot={dot}
                  isClose={!!kind}
                  trouble={troubles(line.session, line.run, executions).join(" · ")}
                />
              ))}
          </ul>
          {lines.length === 0 && (
            <p class="vacant">
              {kind ? "This line is no longer listed." : "No trains yet. Start a coding agent, and it rolls in."}
            </p>
          )}
        </div>
        <Legend />
        <InWords lines={lines} />
      </div>
      <Inspector runPage={runPage} />
    </div>
  );
}
