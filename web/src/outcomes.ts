// Actions that a person has agreed to, and what came of them. They outlive the part of the page that asked.
import { signal } from "@preact/signals";
import { call, pause } from "./api";
import { draft, setDraft } from "./drafts";
import { Refused, outcomeOf } from "./failures";
import type { Done, TicketOutcome } from "./types";

export interface Attempt {
  /** The action in a few words, such as "Send to shop". */
  title: string;
  sessionId?: string | null;
  /** The drafts that the action carries, by key. Each is cleared once the action is done. */
  drafts?: Record<string, string>;
}

export interface Outcome extends Attempt {
  id: string;
  state: "working" | "unanswered" | "done" | "failed" | "unknown";
  words?: string;
}

const PREFIX = "action-";
const DONE_MILLIS = 6000;

export const outcomes = signal<Outcome[]>([]);
export const isOpen = ({ state }: Outcome): boolean => state === "working" || state === "unanswered";
/** Whether a draft is on its way, so that it must not be sent again. */
export const isSending = (key: string): boolean =>
  outcomes.value.some((own) => isOpen(own) && own.drafts?.[key] !== undefined);

export function dismiss(id: string): void {
  localStorage.removeItem(PREFIX + id);
  outcomes.value = outcomes.value.filter((own) => own.id !== id);
}

function show(outcome: Outcome): void {
  if (outcome.state === "done") {
    localStorage.removeItem(PREFIX + outcome.id);
    setTimeout(() => dismiss(outcome.id), DONE_MILLIS);
  } else localStorage.setItem(PREFIX + outcome.id, JSON.stringify(outcome));
  outcomes.value = [...outcomes.value.filter(({ id }) => id !== outcome.id), outcome];
}

/** Reports an action that has no ticket. */
export function report(attempt: Attempt, state: "done" | "failed" | "unknown", words: string): void {
  show({ ...attempt, id: `${Math.random()}`, state, words });
}

/** Posts a ticket until an answer comes. The dashboard acts on it once, and then only repeats what came of it. */
export async function carryOut(ticket: string, attempt: Attempt, hadNoAnswer = false): Promise<Done | null> {
  let outcome: TicketOutcome | undefined;
  while (!outcome) {
    show({ ...attempt, id: ticket, state: hadNoAnswer ? "unanswered" : "working" });
    try {
      outcome = { done: await call<Done>("POST", `actions/${ticket}`) };
    } catch (error) {
      if (error instanceof Refused) outcome = outcomeOf(error.refusal, hadNoAnswer);
      else if (hadNoAnswer) await pause(1500);
      hadNoAnswer = true;
    }
  }
  if ("error" in outcome) {
    const { kind, reason } = outcome.error;
    show({ ...attempt, id: ticket, state: kind === "outcomeUnknown" ? "unknown" : "failed", words: reason });
    return null;
  }
  for (const [key, text] of Object.entries(attempt.drafts ?? {})) if (draft(key) === text) setDraft(key, "");
  show({ ...attempt, id: ticket, state: "done", words: outcome.done.message });
  return outcome.done;
}

/** Takes up what was open or unread when the page was last closed. */
export function recallOutcomes(): void {
  for (const key of Object.keys(localStorage).filter((key) => key.startsWith(PREFIX))) {
    const outcome = JSON.parse(localStorage.getItem(key) ?? "") as Outcome;
    if (isOpen(outcome)) void carryOut(outcome.id, outcome, true);
    else show(outcome);
  }
}
