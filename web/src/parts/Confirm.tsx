// The confirm step: an action is prepared, shown, and carried out only by its ticket.
import { signal } from "@preact/signals";
import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { call, pause } from "../api";
import { Refused, reasonOf } from "../failures";
import { called, withoutIds } from "../format";
import { status } from "../live";
import { type Attempt, carryOut } from "../outcomes";
import { SETTLE_MILLIS, useSettled } from "../taps";
import type { Action, Done, Offer, Preview } from "../types";
import { TerminalLink } from "./Outcomes";
import { Failure, Said } from "./Said";
import { Whole } from "./Whole";

interface Question {
  title: string;
  /** The word on the button that says yes. */
  verb: string;
  attempt: Attempt;
  preview?: Preview;
  ticket?: string;
  error?: string;
  isAgreed: boolean;
  /** The part of the page that asked. It takes the focus afterwards, since the button that asked may go. */
  origin?: HTMLElement | null;
  settle: (done: Promise<Done | null> | null) => void;
}

const question = signal<Question | null>(null);

export const prepare = (action: Action): Promise<Offer> => call("POST", "actions", action);

/** Resolves to what was done, or to null if nothing is known to have been done. */
export function ask(title: string, verb: string, action: Action, drafts?: Attempt["drafts"]): Promise<Done | null> {
  const session = status.peek()?.sessions.find(({ sessionId }) => sessionId === action.sessionId);
  const name = title.replace(/\?.*/, "") + (session ? ` (${called(session)})` : "");
  const attempt = { title: name, sessionId: action.sessionId, drafts };
  const origin = document.activeElement?.closest<HTMLElement>("textarea, [tabindex]");
  return new Promise((settle) => {
    question.value = { title, verb, attempt, origin, settle, isAgreed: false };
    prepare(action).then(
      (offer) => change(settle, offer),
      (error) =>
        change(settle, {
          error: error instanceof Refused ? error.message : `${reasonOf(error)}, so nothing was done`,
          preview: (error instanceof Refused && error.refusal.preview) || undefined,
        }),
    );
  });
}

/** An answer to a dialog that has since closed must not turn up in the next. */
function change(settle: Question["settle"], changes: Partial<Question>): void {
  if (question.value?.settle === settle) question.value = { ...question.value, ...changes };
}

function close(): void {
  question.value?.settle(null);
  question.value = null;
}

async function agree({ ticket = "", attempt, settle }: Question): Promise<void> {
  change(settle, { isAgreed: true });
  settle(carryOut(ticket, attempt));
  // The dialog stays for a moment, so that a second tap reaches nothing behind it.
  await pause(SETTLE_MILLIS);
  if (question.value?.settle === settle) close();
}

export function Confirm(): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const asked = question.value;
  const isSettled = useSettled(asked?.ticket);
  useLayoutEffect(() => {
    if (!asked) return;
    dialog.current?.showModal();
    return () => {
      dialog.current?.close();
      asked.origin?.focus({ preventScroll: true });
    };
  }, [asked?.settle]);
  return (
    <dialog ref={dialog} aria-labelledby="question" onCancel={close}>
      {asked && (
        <Whole>
          <h2 id="question">{asked.title}</h2>
          <Failure words={asked.error} />
          {asked.preview ? <Shown preview={asked.preview} /> : !asked.error && <p class="dim">Checking…</p>}
          <div class="buttons">
            <button autofocus disabled={asked.isAgreed} onClick={close}>
              {asked.error ? "Close" : "Cancel"}
            </button>
            {asked.error ? (
              <TerminalLink sessionId={asked.attempt.sessionId} onClick={close} />
            ) : (
              <button
                class="primary"
                disabled={!asked.ticket || !isSettled || asked.isAgreed}
                onClick={() => void agree(asked)}
              >
                {asked.verb}
              </button>
            )}
          </div>
        </Whole>
      )}
    </dialog>
  );
}

function Shown({ preview }: { preview: Preview }): JSX.Element {
  const isClear = preview.checks.every((check) => check.passed);
  return (
    <>
      <p>
        <b>{withoutIds(preview.target, status.peek()?.sessions ?? [])}</b>
        {preview.state && `, ${preview.state}`}
        <br />
        <span class="dim">{preview.route ?? (!preview.refusal && "It waits until it can go.")}</span>
      </p>
      {preview.text && <pre>{preview.text}</pre>}
      {preview.checks.length > 0 && (
        <details open={!isClear && !preview.refusal}>
          <summary>{isClear ? "Every check has passed" : "Checks"}</summary>
          <ul class="checks">
            {preview.checks.map(({ passed, finding }) => (
              <li>
                <span role="img" aria-label={passed ? "passed" : "failed"}>
                  {passed ? "✓" : "✗"}
                </span>{" "}
                <Said words={finding} />
              </li>
            ))}
          </ul>
        </details>
      )}
    </>
  );
}
