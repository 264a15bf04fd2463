// What a session waits on. The card is the confirm step: it answers only the request that it shows.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { sessionPath, useGet } from "../api";
import { draft } from "../drafts";
import { called, lead, sentence } from "../format";
import { TerminalLink } from "../parts/Outcomes";
import { Said } from "../parts/Said";
import { Whole } from "../parts/Whole";
import { Doing } from "../parts/figures";
import type { OpenRequest, Session } from "../types";
import { Answer } from "./Answer";

/** A request that comes this soon after another may get a tap that was meant for the other. */
const RECENT_MILLIS = 10_000;
/** By session, the request that the page last showed, and when it went. */
const shown = new Map<string, { requestId: string; goneAt: number }>();

export function Request({ session }: { session: Session }): JSX.Element {
  const { sessionId } = session;
  const version = `${session.lifecycleSince} ${session.now?.requestId}`;
  const { value, error } = useGet<OpenRequest>(`${sessionPath(sessionId)}/request`, version);
  return (
    <section class="card urgent request" aria-label="What it waits for">
      {value ? (
        <Foldable key={value.requestId} session={session} request={value} />
      ) : (
        <Whole>
          <h2>{session.now ? <Doing now={session.now} /> : sentence(session.lifecycleDetail ?? "it needs you")}</h2>
          {error && (
            <>
              <p class="dim">
                <Said words={error} />
              </p>
              <div class="buttons">
                <TerminalLink sessionId={sessionId} />
              </div>
            </>
          )}
        </Whole>
      )}
    </section>
  );
}

/** A request that replaces another, or arrives while the person types, stays folded until it is opened. */
function Foldable({ session, request }: { session: Session; request: OpenRequest }): JSX.Element {
  const [{ sessionId }, { requestId }] = [session, request];
  const [isOpen, setOpen] = useState(() => {
    const last = shown.get(sessionId);
    if (last?.requestId === requestId) return true;
    const isTyping = document.activeElement instanceof HTMLTextAreaElement && draft(sessionId) !== "";
    return !isTyping && (!last || Date.now() - last.goneAt > RECENT_MILLIS);
  });
  useEffect(() => {
    if (!isOpen) return;
    const record = { requestId, goneAt: Infinity };
    shown.set(sessionId, record);
    return () => void (record.goneAt = Date.now());
  }, [isOpen]);
  if (isOpen) return <Answer session={session} request={request} />;
  return (
    <div class="folded">
      <button onClick={() => setOpen(true)}>Show it</button>
      <h2>
        A new request: {called(session)} {lead(request.now)}
      </h2>
    </div>
  );
}
