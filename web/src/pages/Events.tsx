import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { useGet } from "../api";
import { clock, day } from "../format";
import { link, status } from "../live";
import { Failure } from "../parts/Said";
import { sessionPage } from "../router";
import type { Event } from "../types";

const PAGE = 500;

export function Events(): JSX.Element {
  const [onlyTrouble, setOnlyTrouble] = useState(false);
  const [limit, setLimit] = useState(PAGE);
  const version = `${link.value} ${status.value?.events.at(-1)?.at}`;
  const { value, error } = useGet<Event[]>(`events?limit=${limit}&warnings=${onlyTrouble}`, version);
  // The list stays while a longer one is fetched, so that the page keeps its place.
  const last = useRef<Event[]>([]);
  const events = (last.current = value?.toReversed() ?? last.current);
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
      <Failure words={error} />
      {value && events.length === 0 && <p class="empty">{onlyTrouble ? "No warnings." : "No events yet."}</p>}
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
      {value?.length === limit && <button onClick={() => setLimit(limit + PAGE)}>Show earlier events</button>}
    </div>
  );
}
