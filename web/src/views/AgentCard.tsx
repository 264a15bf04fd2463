// A session or a subagent, with the controls that it has just now.
import type { JSX } from "preact";
import { called, cost, modelName, sentence, shortCount } from "../format";
import { engine } from "../live";
import { Facts } from "../parts/Facts";
import { Pending } from "../parts/Pending";
import { Cache, Context, Doing, State } from "../parts/figures";
import { sessionPage } from "../router";
import { Compose } from "../session/Compose";
import { Controls, Subagents } from "../session/Details";
import { Request } from "../session/Request";
import { SubagentControls } from "../session/SubagentControls";
import type { Session, Target, Usage } from "../types";
import { find, nameOf } from "./runs";

const besideRequest = (effective: string | null, requested?: string | null): string =>
  [effective, requested && `requested ${requested}`].filter(Boolean).join(", ");

const tokens = (usage: Usage | null): string | null =>
  usage &&
  `${shortCount(usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens)} in, ${shortCount(usage.outputTokens)} out`;

export function AgentCard({ target, sessions }: { target: Target; sessions: Session[] }): JSX.Element {
  const { session, subagent } = find(target, sessions);
  if (!session || (target.subagent && !subagent)) return <h2>It is no longer listed</h2>;
  const [own, { sessionId }, isReplay] = [subagent ?? session, session, engine.value === "replay"];
  return (
    <>
      <h2>{subagent ? nameOf(subagent) : called(session)}</h2>
      <p class="figures">
        {subagent ? (
          <span class="state" data-state={subagent.state}>
            {subagent.state}
          </span>
        ) : (
          <>
            <State session={session} /> <Context session={session} />
            <span>
              <Cache session={session} />
            </span>
          </>
        )}
      </p>
      {own.now && (
        <p class="plain">
          <Doing now={own.now} />
        </p>
      )}
      {!subagent && session.warnings.map(({ message }) => <p class="card note">{sentence(message)}</p>)}
      <Facts
        facts={{
          Task: subagent ? subagent.task : session.title,
          Session: subagent && called(session),
          Agent: [session.provider, subagent?.kind === "worker" ? "worker" : subagent?.name].filter(Boolean).join(" "),
          Model: besideRequest(modelName(own.model), modelName(subagent?.requestedModel ?? null)),
          Effort: besideRequest(own.effort, subagent?.requestedEffort),
          Context: own.contextTokens && `${shortCount(own.contextTokens)} tokens`,
          Tokens: tokens(own.usage),
          Cost: cost(own.usage),
        }}
      />
      {subagent ? <SubagentControls sessionId={sessionId} subagent={subagent} /> : <Controls session={session} />}
      {!isReplay && (
        <>
          {!subagent && <Pending sessionId={sessionId} />}
          {!subagent && session.lifecycle === "needsInput" && <Request session={session} />}
          {(!subagent || subagent.kind === "worker") && <Compose session={session} subagent={subagent} />}
          <a href={subagent ? sessionPage(sessionId, "subagents", subagent.id) : sessionPage(sessionId)}>
            Open its conversation
          </a>
        </>
      )}
      {own.subagents.length > 0 && (
        <section>
          <h3 class="label">Subagents</h3>
          <Subagents sessionId={sessionId} subagents={own.subagents} />
        </section>
      )}
    </>
  );
}
