// One session: its conversation, terminal, details and handoff.
import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import { sessionPath, useGet } from "../api";
import { draft, setDraft } from "../drafts";
import { called, clock, cost, day, descendants, sentence, subtitle } from "../format";
import { engine, status } from "../live";
import { isSending } from "../outcomes";
import { Icon } from "../parts/Icon";
import { Markdown } from "../parts/Markdown";
import { Pending } from "../parts/Pending";
import { Failure, Said } from "../parts/Said";
import { SessionList } from "../parts/SessionList";
import { Cache, Context, State } from "../parts/figures";
import { go, replace, sessionPage } from "../router";
import type { HandoffText, Session } from "../types";
import { Changes } from "./Changes";
import { Compose } from "./Compose";
import { Conversation } from "./Conversation";
import { Details } from "./Details";
import { Request } from "./Request";
import { Terminal } from "./Terminal";

/** The session whose work the page follows. One that had already been taken over when it was opened is only read. */
let followed: string | undefined;

export function SessionPage({ id, rest }: { id: string; rest: string[] }): JSX.Element {
  const sessions = status.value?.sessions ?? [];
  const session = sessions.find((own) => own.sessionId === id);
  useEffect(
    () => () => {
      if (followed === id) followed = undefined;
    },
    [id],
  );
  return (
    <div class="split">
      <nav class="beside" aria-label="Sessions">
        <SessionList sessions={sessions} current={id} />
      </nav>
      {session ? <Shown key={id} session={session} rest={rest} /> : <Unlisted key={id} id={id} rest={rest} />}
    </div>
  );
}

/** A session that ended long ago is not in the status, so it is fetched. */
function Unlisted({ id, rest }: { id: string; rest: string[] }): JSX.Element {
  const { value, error } = useGet<Session>(
    sessionPath(id),
    status.value?.sessions
      .map((own) => own.sessionId)
      .sort()
      .join(),
  );
  // A session that was started here has a provisional id until its agent has given it one.
  const isRenamed = value && value.sessionId !== id;
  useEffect(() => {
    if (isRenamed) replace(sessionPage(value.sessionId, ...rest));
  }, [isRenamed]);
  if (value && !isRenamed) return <Shown session={value} rest={rest} />;
  if (!error) return <h1 class="empty">Reading…</h1>;
  return (
    <div class="empty">
      <h1>This session cannot be shown</h1>
      <p>
        <Said words={error} />. <a href="/">See all sessions</a>
      </p>
    </div>
  );
}

function Shown({ session, rest }: { session: Session; rest: string[] }): JSX.Element {
  const { sessionId } = session;
  const isReplay = engine.value === "replay";
  const [part = "", detail] = isReplay ? ["details"] : rest;
  const tab = part === "at" ? "" : part;
  const subagentId = part === "subagents" ? detail : undefined;
  const tabs = isReplay
    ? []
    : ["", ...(session.terminal ? ["terminal"] : []), "changes", "details", ...(session.handoff ? ["handoff"] : [])];
  const subagent = descendants(session.subagents).find((own) => own.id === subagentId);
  const target = { sessionId, subagent: subagentId ?? null };
  const nextId = session.continuedAs ?? session.successorId;
  useFollowing(sessionId, nextId, tab === "terminal" ? [tab] : []);
  return (
    <>
      <article class="session">
        <div class="session-head">
          <a class="button quiet back" href="/" aria-label="All sessions">
            <Icon name="back" />
          </a>
          <h1 class="clipped">
            {called(session)} <span class="dim">{subtitle(session)}</span>
          </h1>
          <State session={session} />
          <p class="figures">
            <Context session={session} />
            <span>
              <Cache session={session} />
            </span>
            <span>{cost(session.usage)}</span>
          </p>
        </div>
        <nav class="tabs" aria-label="This session">
          {tabs.map((name) => (
            <a
              href={name ? sessionPage(sessionId, name) : sessionPage(sessionId)}
              aria-current={name === tab ? "page" : undefined}
            >
              {sentence(name || "conversation")}
            </a>
          ))}
        </nav>
        {nextId && (
          <p class="strip">
            The work goes on in <a href={sessionPage(nextId)}>a newer session</a>.
          </p>
        )}
        {tab === "terminal" ? (
          <Terminal session={session} />
        ) : tab === "details" ? (
          <div class="scroll" tabIndex={0}>
            <Details session={session} />
          </div>
        ) : tab === "changes" ? (
          <Changes session={session} />
        ) : tab === "handoff" ? (
          <Handoff session={session} />
        ) : (
          <>
            {subagentId && (
              <p class="strip">
                Subagent <b>{subagent?.name ?? subagentId}</b> {subagent?.task}
              </p>
            )}
            <Conversation key={detail} target={target} hit={part === "at" ? Number(detail) : undefined} />
            <div class="dock">
              <Pending sessionId={sessionId} />
              {session.lifecycle === "needsInput" && <Request session={session} />}
              {(!subagentId || subagent) && <Compose key={`to ${subagentId}`} session={session} subagent={subagent} />}
            </div>
          </>
        )}
      </article>
      {tab !== "details" && tab !== "terminal" && (
        <div class="aside" tabIndex={0}>
          <Details session={session} />
        </div>
      )}
    </>
  );
}

/** Goes to the session that takes over while this one is shown, as after `/clear` or a resume, and brings the draft along. */
function useFollowing(sessionId: string, nextId: string | null | undefined, rest: string[]): void {
  useEffect(() => {
    if (!nextId) followed = sessionId;
    if (!nextId || followed !== sessionId || engine.peek() === "replay") return;
    followed = nextId;
    if (!draft(nextId) && !isSending(sessionId)) {
      setDraft(nextId, draft(sessionId));
      setDraft(sessionId, "");
    }
    go(sessionPage(nextId, ...rest));
  }, [nextId]);
}

function Handoff({ session: { sessionId, handoff } }: { session: Session }): JSX.Element {
  const { value, error } = useGet<HandoffText>(`${sessionPath(sessionId)}/handoff`, handoff?.writtenAt);
  return (
    <div class="scroll" tabIndex={0}>
      <div class="column">
        {handoff && (
          <p class="dim">
            Written {day(handoff.writtenAt)}, {clock(handoff.writtenAt)}
            {handoff.promptedSince && ". The session has been prompted since"}.
          </p>
        )}
        <Failure words={error} />
        {value && <Markdown text={value.text} />}
      </div>
    </div>
  );
}
