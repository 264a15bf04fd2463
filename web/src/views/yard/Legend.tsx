// What the picture means, and the same yard in words.
import type { JSX } from "preact";
import { memo } from "preact/compat";
import { useState } from "preact/hooks";
import { called, cost, descendants, stateWord } from "../../format";
import { now } from "../../live";
import { Doing } from "../../parts/figures";
import { nameOf, statusOf, titleOf } from "../runs";
import type { Subject } from "./Line";
import { Sprite } from "./Sprite";
import { cacheOf } from "./Train";
import { inOrder } from "./plan";
import { CARRIAGE, DOCK, ENGINE, FROST, SIGNALS, STEAM, TENDERS, WISP, type Art } from "./sprites";

const head = (signal: Art): Art => signal.slice(0, 9);
const narrow = (steam: Art): Art => steam.map((row) => row.slice(13));
const KEYS: [Art[], string][] = [
  [
    [ENGINE],
    "A session. It waits at START, runs in the middle, and stands at END once it has answered. The middle is no measure of progress.",
  ],
  [[TENDERS[2] ?? [], TENDERS[9] ?? []], "The load is how full its context is."],
  [[STEAM, narrow(WISP), narrow(FROST)], "The steam is its prompt cache: warm, in its last quarter, and cold."],
  [Object.values(SIGNALS).map(head), "It needs you; it is stalled or looping; it runs; it rests."],
  [
    [CARRIAGE, DOCK],
    "A subagent is out with its lights on while it works, and then rolls back. The oldest go to the dock. ‹ names the subagent that started it.",
  ],
  [
    [],
    "An execution's nodes are stations: ○ not begun, ▶ running, … waiting, ✓ passed, ✗ failed, ■ stopped. » opens a yard of its own. Track below the line skips ahead or leads back, and ×2 counts its trips.",
  ],
];

export const Legend = memo((): JSX.Element => (
  <section class="legend" aria-label="Legend">
    {KEYS.map(([arts, words]) => (
      <p>
        {arts.length > 0 && (
          <span class="sample">
            {arts.map((art) => (
              <Sprite art={art} />
            ))}
          </span>
        )}
        {words}
      </p>
    ))}
  </section>
));

export function InWords({ lines }: { lines: Subject[] }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  return (
    <details class="in-words" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>The yard in words</summary>
      <ul>{isOpen && lines.map((line) => <Described {...line} />)}</ul>
    </details>
  );
}

function Described({ session, run }: Subject): JSX.Element {
  const cache = session && cacheOf(session, now.peek());
  const figures = session && [
    stateWord(session),
    session.contextPct !== null && `context ${Math.round(session.contextPct)}%`,
    cache && `cache ${cache}`,
    cost(session.usage),
  ];
  const subagents = descendants(session?.subagents ?? []).map((own) => `${nameOf(own)} ${own.state}`);
  return (
    <li>
      {session && (
        <p>
          <b>{called(session)}</b>: {figures?.filter(Boolean).join(", ")}. <Doing now={session.now} />
        </p>
      )}
      {run && (
        <p>
          Execution {titleOf(run)}, {run.status}, iteration {run.iteration}:{" "}
          {inOrder(run)
            .map((node) => `${titleOf(node)} ${statusOf(run, node.id)}`)
            .join(", ")}
          .
        </p>
      )}
      {subagents.length > 0 && <p>Subagents: {subagents.join(", ")}.</p>}
    </li>
  );
}
