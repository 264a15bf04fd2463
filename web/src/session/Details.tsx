// A session's controls, context over time, figures and subagents.
import type { JSX } from "preact";
import { brief, clock, cost, counted, dollars, modelName, sentence, shortCount } from "../format";
import { canControl, engine, isMessaging } from "../live";
import { ask } from "../parts/Confirm";
import { Facts } from "../parts/Facts";
import { Doing } from "../parts/figures";
import { sessionPage } from "../router";
import type { ActionKind, Session, Subagent } from "../types";
import { SubagentControls } from "./SubagentControls";

export function Details({ session }: { session: Session }): JSX.Element {
  const { usage, changes, predecessorId, successorId } = session;
  const facts = {
    Agent: [session.provider, modelName(session.model), session.effort].filter(Boolean).join(" · "),
    Folder: session.cwd,
    Branch: session.branch,
    Changed: changes && changes.files > 0 && (
      <a href={sessionPage(session.sessionId, "changes")}>
        {counted(changes.files, "file")} +{changes.added} -{changes.removed}
      </a>
    ),
    Cost: usage && cost(usage) + (usage.costPerHourUsd ? `, ${dollars(usage.costPerHourUsd)} in the last hour` : ""),
    "Cold cache": session.coldCacheCostUsd && `would cost ${dollars(session.coldCacheCostUsd)}`,
    Limits: session.rateLimits
      .map(
        (limit) =>
          `${Math.round(limit.usedPct)}%${limit.windowMinutes ? ` of ${brief(limit.windowMinutes * 60_000)}` : ""}`,
      )
      .join(", "),
    Pane: session.terminal && `${session.terminal} ${session.surfaceId}`,
    Id: session.sessionId,
    Before: predecessorId && <a href={sessionPage(predecessorId)}>the session that it resumes</a>,
    After: successorId && <a href={sessionPage(successorId)}>the session that resumes it</a>,
  };
  return (
    <div class="column details">
      <Controls session={session} />
      {session.warnings.map(({ message }) => (
        <p class="card note">{sentence(message)}</p>
      ))}
      <Chart session={session} />
      {session.subagents.length > 0 && (
        <section>
          <h2 class="label">Subagents</h2>
          <Subagents sessionId={session.sessionId} subagents={session.subagents} />
        </section>
      )}
      <section>
        <h2 class="label">About</h2>
        <Facts facts={facts} />
      </section>
    </div>
  );
}

export function Controls({ session }: { session: Session }): JSX.Element | null {
  const { controls, sessionId } = session;
  const [message, real] = [canControl(session) && isMessaging.value, canControl(session) && engine.value !== "demo"];
  const all: [ActionKind, string, boolean][] = [
    ["handoff", "Ask for a handoff", message && controls.send.available],
    ["stop", "Ask it to stop", message && controls.stop.available && session.lifecycle === "running"],
    ["interrupt", "Interrupt", message && controls.interrupt.available],
    ["retry", "Retry the last turn", message && controls.retry.available],
    ["resume", "Resume from its handoff", real && session.handoff !== null],
    ["reopen", "Reopen", real && session.lifecycle === "ended" && session.provider !== "shell"],
    ["focus", "Focus its pane", real && session.terminal !== null && !session.host],
  ];
  const offered = all.filter(([, , canWork]) => canWork);
  return offered.length === 0 ? null : (
    <div class="controls">
      {offered.map(([kind, title]) => (
        <button key={kind} onClick={() => void ask(`${title}?`, "Confirm", { kind, sessionId })}>
          {title}
        </button>
      ))}
    </div>
  );
}

function Chart({ session }: { session: Session }): JSX.Element | null {
  const { history, contextWindow: size, contextTokens: tokens, compactsAt } = session;
  const [first, last] = [history[0], history.at(-1)];
  if (!first || !last || !size || tokens === null) return null;
  const [start, length] = [Date.parse(first.at), Date.parse(last.at) - Date.parse(first.at)];
  const y = (count: number) => 100 - Math.min(100, (count / size) * 100);
  const line =
    history
      .map((point) => `H${length ? ((Date.parse(point.at) - start) / length) * 98 : 0}V${y(point.tokens)}`)
      .join("") + "H100";
  const words = `${shortCount(tokens)} of ${shortCount(size)} tokens`;
  return (
    <section>
      <h2 class="label">
        Context <span>{words}</span>
      </h2>
      <svg
        class="chart"
        data-level={session.level}
        viewBox="0 0 100 100"
        preserveAspectRatio="none"
        role="img"
        aria-label={`Context over time, now ${words}`}
      >
        <path class="area" d={`M0 100V${y(first.tokens)}${line}V100z`} />
        <path class="line" d={`M0 ${y(first.tokens)}${line}`} />
        {compactsAt && <path class="limit" d={`M0 ${y(compactsAt)}H100`} />}
      </svg>
      <p class="axis">
        <span>{clock(first.at)}</span>
        {compactsAt && <span>┄ compacts at {shortCount(compactsAt)}</span>}
        <span>{clock(last.at)}</span>
      </p>
    </section>
  );
}

export function Subagents({ sessionId, subagents }: { sessionId: string; subagents: Subagent[] }): JSX.Element {
  const sorted = subagents.toSorted((a, b) => Number(b.state === "running") - Number(a.state === "running"));
  return (
    <ul class="subagents">
      {sorted.map((own) => (
        <li key={own.id}>
          <p class="line">
            <a class="clipped" href={sessionPage(sessionId, "subagents", own.id)}>
              <b>{own.name ?? "Subagent"}</b> {own.task}
            </a>
            <span class="state" data-state={own.state}>
              {own.state}
            </span>
          </p>
          {own.state === "running" && (
            <p class="clipped">
              <Doing now={own.now} />
            </p>
          )}
          <p class="dim">
            {[modelName(own.model), own.contextTokens && shortCount(own.contextTokens), cost(own.usage)]
              .filter(Boolean)
              .join(" · ")}
          </p>
          <SubagentControls sessionId={sessionId} subagent={own} />
          {own.subagents.length > 0 && <Subagents sessionId={sessionId} subagents={own.subagents} />}
        </li>
      ))}
    </ul>
  );
}
