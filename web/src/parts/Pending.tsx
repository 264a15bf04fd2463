// The messages that wait to go to an agent.
import type { JSX } from "preact";
import { called, sentence } from "../format";
import { canAct, isLive, status } from "../live";
import { sessionPage } from "../router";
import { ask } from "./Confirm";

export function Pending({ sessionId }: { sessionId?: string }): JSX.Element {
  const { pending = [], sessions = [] } = status.value ?? {};
  const cards = pending
    .filter((message) => !sessionId || message.sessionId === sessionId)
    .map(({ id, kind, ...message }) => {
      const session = sessions.find((own) => own.sessionId === message.sessionId);
      return (
        <div key={id} class={message.needsConfirmation ? "card pending urgent" : "card pending"}>
          <div>
            <p>
              <b>{sentence(kind)}</b>
              {session && !sessionId && (
                <>
                  {" "}
                  for <a href={sessionPage(session.sessionId)}>{called(session)}</a>
                </>
              )}
              {message.needsConfirmation ? " waits for your yes" : ` waits: ${message.waitingFor}`}
            </p>
            <p class="dim clipped">{message.text}</p>
          </div>
          {canAct.value && isLive.value && (
            <div class="buttons">
              <button onClick={() => void ask("Drop this message?", "Drop", { kind: "reject", id })}>Drop</button>
              {message.needsConfirmation && (
                <button class="primary" onClick={() => void ask("Let this go?", "Confirm", { kind: "confirm", id })}>
                  Review
                </button>
              )}
            </div>
          )}
        </div>
      );
    });
  return <>{cards}</>;
}
