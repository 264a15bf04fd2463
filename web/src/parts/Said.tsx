// A message of the dashboard's, which is worded for a terminal too, as a page should show it.
import type { JSX } from "preact";
import { sentence, withoutIds } from "../format";
import { status } from "../live";

export function Said({ words }: { words: string }): JSX.Element {
  const parts = sentence(withoutIds(words, status.peek()?.sessions ?? [])).split("`");
  return <>{parts.map((part, at) => (at % 2 ? <code>{part}</code> : part))}</>;
}

export function Failure({ words }: { words?: string }): JSX.Element | null {
  return words ? (
    <p class="error" role="alert">
      <Said words={words} />
    </p>
  ) : null;
}
