import { signal } from "@preact/signals";
import type { JSX } from "preact";
import { called, sentence, stateWord } from "../format";
import { canAct, engine, isLive, status } from "../live";
import { Icon } from "../parts/Icon";
import { Pending } from "../parts/Pending";
import { Said } from "../parts/Said";
import { SessionList } from "../parts/SessionList";
import type { Session } from "../types";

const filter = signal("");

function matches(session: Session, typed: string): boolean {
  const { title, cwd, branch, provider, model, shortId, now } = session;
  const words = [called(session), stateWord(session), title, cwd, branch, provider, model, shortId, now?.text]
    .join(" ")
    .toLowerCase();
  return typed
    .toLowerCase()
    .split(/\s+/)
    .every((word) => words.includes(word));
}

export function Sessions(): JSX.Element {
  const { sessions = [], problems = [], configError } = status.value ?? {};
  const shown = sessions.filter((session) => matches(session, filter.value));
  return (
    <div class={isLive.value ? "page" : "page stale"}>
      <div class="head">
        <h1>Sessions</h1>
        <input
          type="search"
          placeholder="Filter"
          aria-label="Filter the sessions"
          value={filter}
          onInput={(event) => (filter.value = event.currentTarget.value)}
        />
        {canAct.value && isLive.value && engine.value !== "demo" && (
          <a class="button primary" href="/new">
            <Icon name="plus" />
            New
          </a>
        )}
      </div>
      {configError && <p class="card note">{sentence(configError.message)}.</p>}
      {problems.map(({ message, fix }) => (
        <p class="card note">
          <Said words={`${message}. Fix: ${fix}.`} />
        </p>
      ))}
      <Pending />
      <SessionList sessions={shown} />
      {shown.length === 0 && (
        <p class="empty">
          {sessions.length > 0
            ? "No session matches the filter."
            : isLive.value
              ? "No sessions. Start a coding agent in any terminal, and it shows up here."
              : "No sessions are known."}
        </p>
      )}
    </div>
  );
}
