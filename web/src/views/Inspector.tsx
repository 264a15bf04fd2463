// The card of whatever is chosen in the Yard or in Operator.
import { signal } from "@preact/signals";
import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { path } from "../router";
import type { Target } from "../types";
import { AgentCard } from "./AgentCard";
import { RunCard } from "./RunCard";
import { seen } from "./seen";

export type Choice = Target | { run: number; node?: string };

const chosen = signal<Choice | null>(null);
let opener: Element | null = null;

export function choose(choice: Choice): void {
  if (!document.activeElement?.closest(".inspector")) opener = document.activeElement;
  chosen.value = choice;
}

function close(): void {
  chosen.value = null;
  if (opener instanceof HTMLElement) opener.focus();
}

export function Inspector({ runPage }: { runPage: (run: number) => string }): JSX.Element | null {
  const [choice, box] = [chosen.value, useRef<HTMLElement>(null)];
  useEffect(() => box.current?.focus(), [choice]);
  // On a phone, the card would cover whatever a link in it has opened.
  useEffect(() => () => void (chosen.value = null), [path.value]);
  if (!choice || !seen.value) return null;
  return (
    <section
      key={JSON.stringify(choice)}
      ref={box}
      class="inspector"
      aria-label="Inspector"
      tabIndex={-1}
      onKeyDown={(event) => event.key === "Escape" && close()}
    >
      <button class="quiet close" aria-label="Close" onClick={close}>
        ✕
      </button>
      {"run" in choice ? (
        <RunCard {...choice} status={seen.value} runPage={runPage} choose={choose} />
      ) : (
        <AgentCard target={choice} sessions={seen.value.sessions} />
      )}
    </section>
  );
}
