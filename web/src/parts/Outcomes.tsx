// What came of each action. Anything but a success stays until it is dismissed.
import type { JSX } from "preact";
import { status } from "../live";
import { type Outcome, dismiss, isOpen, outcomes } from "../outcomes";
import { sessionPage } from "../router";
import { Said } from "./Said";

const LEADS: Record<Outcome["state"], string> = {
  working: "working…",
  unanswered: "no answer yet, so it is not known whether that was done. Asking again…",
  done: "done.",
  failed: "not done.",
  unknown: "it is not known whether that was done.",
};

export function Outcomes(): JSX.Element {
  return (
    <div class="outcomes" role="status" aria-label="Outcomes">
      {outcomes.value.map((outcome) => (
        <Shown key={outcome.id} outcome={outcome} />
      ))}
    </div>
  );
}

function Shown({ outcome }: { outcome: Outcome }): JSX.Element {
  const { id, title, state, words, sessionId } = outcome;
  return (
    <div class="outcome" data-state={state}>
      <p>
        <b>
          {title}: {LEADS[state]}
        </b>{" "}
        {words && <Said words={words} />}
      </p>
      {state !== "done" && !isOpen(outcome) && (
        <div class="buttons">
          <TerminalLink sessionId={sessionId} />
          <button onClick={() => dismiss(id)}>Dismiss</button>
        </div>
      )}
    </div>
  );
}

/** The next step after most refusals: the pane shows what is in the way. */
export function TerminalLink({
  sessionId,
  onClick,
}: {
  sessionId?: string | null;
  onClick?: () => void;
}): JSX.Element | null {
  const session = status.value?.sessions.find((own) => own.sessionId === sessionId);
  return session?.terminal ? (
    <a class="button" href={sessionPage(session.sessionId, "terminal")} onClick={onClick}>
      Open its terminal
    </a>
  ) : null;
}
