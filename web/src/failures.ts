// What a failed request means.
import type { Refusal, TicketOutcome } from "./types";

/** The dashboard answered with an error. Any other error means that no answer came. */
export class Refused extends Error {
  constructor(readonly refusal: Refusal) {
    super(refusal.reason);
  }
}

export const reasonOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Whether the same request may succeed later. */
export const isPassing = (error: unknown): boolean =>
  !(error instanceof Refused) ||
  ["unavailable", "failed", "otherRelease", "outcomeUnknown"].includes(error.refusal.kind);

/** What came of a ticket whose post was refused. `hadNoAnswer` says that an earlier post of it may have arrived. */
export function outcomeOf({ outcome, kind, reason }: Refusal, hadNoAnswer: boolean): TicketOutcome {
  return outcome ?? { error: { kind: hadNoAnswer ? "outcomeUnknown" : kind, reason } };
}
