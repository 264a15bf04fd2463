// The small pieces that say how a session stands.
import { useComputed, useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { brief, lead, shortCount, stateWord } from "../format";
import { now } from "../live";
import type { Now, Session } from "../types";

/** Text that follows the clock, and is touched only when it reads differently. */
function Ticking({ time, words }: { time: string; words: (millisLeft: number) => string }): JSX.Element {
  const at = useSignal(time);
  at.value = time;
  return <>{useComputed(() => words(Date.parse(at.value) - now.value))}</>;
}

export function State({ session }: { session: Session }): JSX.Element {
  const word = stateWord(session);
  return (
    <span class="state" data-state={word}>
      {word}{" "}
      {session.lifecycleSince && (
        <small>
          <Ticking time={session.lifecycleSince} words={(left) => brief(-left)} />
        </small>
      )}
    </span>
  );
}

export function Cache({ session }: { session: Session }): JSX.Element | null {
  if (!session.cacheExpiresAt || session.lifecycle === "ended") return null;
  return <Ticking time={session.cacheExpiresAt} words={(left) => (left > 0 ? `cache ${brief(left)}` : "cache cold")} />;
}

export function Context({ session }: { session: Session }): JSX.Element | null {
  const { contextPct: pct, contextTokens: tokens, contextWindow: size, level } = session;
  if (pct === null || tokens === null || size === null) return null;
  const isGuess = session.windowSource === "guess" || session.windowSource === "default";
  const title = `${shortCount(tokens)} of ${isGuess ? "perhaps " : ""}${shortCount(size)} tokens`;
  return (
    <span class="context" data-level={level} title={title}>
      <span class="meter" aria-hidden="true">
        <i style={{ width: `${Math.min(pct, 100)}%` }} />
      </span>
      <span class="unseen">context </span>
      {session.contextEstimated && "~"}
      {Math.round(pct)}%{isGuess && "?"}
      {level === "critical" && " critical"}
    </span>
  );
}

export function Doing({ now }: { now: Now | null }): JSX.Element | null {
  if (!now) return null;
  const isCode = now.kind === "tool" || now.kind === "permission";
  return (
    <>
      {lead(now) && <span class="lead">{lead(now)} </span>}
      {isCode ? now.text && <code>{now.text}</code> : now.text}
      {now.options.length > 0 && ` (${now.options.join(", ")})`}
    </>
  );
}
