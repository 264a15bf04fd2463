// The confirm step: an action is prepared, shown, and carried out only by its ticket.
import { signal } from "@preact/signals";
import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Refused, call, reasonOf } from "../api";
import { sentence } from "../format";
import type { Action, Done, Offer, Preview } from "../types";

interface Question {
  title: string;
  /** The word on the button that says yes. */
  verb: string;
  preview?: Preview;
  ticket?: string;
  error?: string;
  isBusy: boolean;
  settle: (done: Done | null) => void;
}

const question = signal<Question | null>(null);
const toast = signal("");
let toastTimer: number | undefined;

export function tell(words: string): void {
  toast.value = words;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.value = ""), 5000);
}

export const prepare = (action: Action): Promise<Offer> => call("POST", "actions", action);
export const commit = (ticket: string): Promise<Done> => call("POST", `actions/${ticket}`);

/** Resolves to what was done, or to null if the person said no. */
export function ask(title: string, verb: string, action: Action): Promise<Done | null> {
  return new Promise((settle) => {
    question.value = { title, verb, settle, isBusy: false };
    prepare(action).then(
      (offer) => change(settle, offer),
      (error) =>
        change(settle, {
          error: reasonOf(error),
          preview: (error instanceof Refused && error.refusal.preview) || undefined,
        }),
    );
  });
}

/** An answer to a dialog that has since closed must not turn up in the next. */
function change(settle: Question["settle"], changes: Partial<Question>): void {
  if (question.value?.settle === settle) question.value = { ...question.value, ...changes };
}

function close(done: Done | null): void {
  question.value?.settle(done);
  question.value = null;
}

function agree({ ticket = "", settle }: Question): void {
  change(settle, { isBusy: true });
  commit(ticket).then(
    (done) => {
      if (question.value?.settle === settle) close(done);
      tell(done.message);
    },
    (error) => {
      if (question.value?.settle !== settle) tell(reasonOf(error));
      change(settle, { error: reasonOf(error), ticket: undefined, isBusy: false });
    },
  );
}

export function Confirm(): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const asked = question.value;
  useLayoutEffect(() => (asked ? dialog.current?.showModal() : dialog.current?.close()), [asked?.settle]);
  return (
    <dialog
      ref={dialog}
      aria-labelledby="question"
      onCancel={(event) => (asked?.isBusy ? event.preventDefault() : close(null))}
    >
      {asked && (
        <>
          <h2 id="question">{asked.title}</h2>
          {asked.preview ? <Shown preview={asked.preview} /> : !asked.error && <p class="dim">Checking…</p>}
          {asked.error && (
            <p class="error" role="alert">
              {sentence(asked.error)}
            </p>
          )}
          <div class="buttons">
            <button autofocus disabled={asked.isBusy} onClick={() => close(null)}>
              {asked.error ? "Close" : "Cancel"}
            </button>
            {!asked.error && (
              <button class="primary" disabled={!asked.ticket || asked.isBusy} onClick={() => agree(asked)}>
                {asked.isBusy ? "Working…" : asked.verb}
              </button>
            )}
          </div>
        </>
      )}
    </dialog>
  );
}

function Shown({ preview }: { preview: Preview }): JSX.Element {
  const isClear = preview.checks.every((check) => check.passed);
  return (
    <>
      <p>
        <b>{preview.target}</b>
        {preview.state && `, ${preview.state}`}
        <br />
        <span class="dim">{preview.route ?? (!preview.refusal && "It waits until it can go.")}</span>
      </p>
      {preview.text && <pre tabIndex={0}>{preview.text}</pre>}
      {preview.checks.length > 0 && (
        <details open={!isClear}>
          <summary>{isClear ? "Every check has passed" : "Checks"}</summary>
          <ul class="checks">
            {preview.checks.map(({ passed, finding }) => (
              <li>
                <span role="img" aria-label={passed ? "passed" : "failed"}>
                  {passed ? "✓" : "✗"}
                </span>{" "}
                {finding}
              </li>
            ))}
          </ul>
        </details>
      )}
    </>
  );
}

export function Toast(): JSX.Element {
  return <div role="status">{toast.value && <p class="toast">{toast.value}</p>}</div>;
}
