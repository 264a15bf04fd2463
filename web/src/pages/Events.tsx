import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useGet } from "../api";
import { clock, day, sentence } from "../format";
import { link, status } from "../live";
import { sessionPage } from "../router";
import type { Event } from "../types";

export function Events(): JSX.Element {
  const { value, error } = useGet<Event[]>("events?limit=500", `${link.value} ${status.value?.events.at(-1)?.at}`);
  const [onlyTrouble, setOnlyTrouble] = useState(false);
  const events = value?.filter((event) => !onlyTrouble || event.level !== "info").reverse() ?? [];
  const listed = new Set(status.value?.sessions.map((session) => session.sessionId));
  return (
    <div class="page">
      <div class="head">
        <h1>Events</h1>
        <label class="choice">
          <input type="checkbox" onChange={(event) => setOnlyTrouble(event.currentTarget.checked)} />
          Warnings and worse
        </label>
      </div>
      {error && <p class="error">{sentence(error)}</p>}
      {value && events.length === 0 && <p class="empty">No events yet.</p>}
      {[...new Set(events.map((event) => day(event.at)))].map((title) => (
        <section key={title}>
          <h2 class="label">{title}</h2>
          <ul class="rows">
            {events
              .filter((event) => day(event.at) === title)
              .map(({ at, kind, level, message, sessionId, dryRun }) => (
                <li class="event">
                  <time dateTime={at} class="dim">
                    {clock(at)}
                  </time>
                  <span>
                    <span class="tag" data-level={level}>
                      {kind}
                      {dryRun && " (dry-run)"}
                    </span>
                  </span>
                  {sessionId && listed.has(sessionId) ? (
                    <a href={sessionPage(sessionId)}>{message}</a>
                  ) : (
                    <span>{message}</span>
                  )}
                </li>
              ))}
          </ul>
        </section>
      ))}
    </div>
  );
}
