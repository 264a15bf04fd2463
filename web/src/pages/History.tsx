// Sessions of any age, found by what was said in them.
import { signal } from "@preact/signals";
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { useGet } from "../api";
import { clock, date, marked, sentence } from "../format";
import { Failure } from "../parts/Said";
import { sessionPage } from "../router";
import type { Hit, Hits } from "../types";

// These outlive the page, so that Back from a session returns to the same results.
const typed = signal("");
const searchesTools = signal(false);

export function History(): JSX.Element {
  const wanted = `search?${new URLSearchParams({ q: typed.value.trim(), tools: `${searchesTools.value}` })}`;
  const [asked, setAsked] = useState(wanted);
  const [shown, setShown] = useState<Hits>();
  const { value, error } = useGet<Hits>(asked);
  // Only one search runs at a time, so fast typing does not pile scans up on the machine.
  useEffect(() => {
    if (value) setShown(value);
    if (value || error) setAsked(wanted);
  }, [value, error, wanted]);
  const isCurrent = value !== undefined && asked === wanted;
  return (
    <div class="page">
      <div class="head">
        <h1>History</h1>
        <label class="choice">
          <input
            type="checkbox"
            checked={searchesTools.value}
            onChange={(event) => (searchesTools.value = event.currentTarget.checked)}
          />
          Tool calls too
        </label>
      </div>
      <input
        type="search"
        aria-label="Search"
        placeholder="Words from a prompt or a reply"
        value={typed.value}
        onInput={(event) => (typed.value = event.currentTarget.value)}
      />
      <Failure words={error} />
      {shown?.warnings?.map((warning) => (
        <p class="card note">{sentence(warning)}</p>
      ))}
      {isCurrent && value.hits.length === 0 && (
        <p class="empty">
          {typed.value.trim() ? "No session has all of these words." : "No agent has a transcript yet."}
        </p>
      )}
      {!error && shown && shown.hits.length > 0 && (
        <ul class="rows" aria-busy={!isCurrent}>
          {shown.hits.map((hit) => (
            <Found key={hit.sessionId} hit={hit} />
          ))}
        </ul>
      )}
    </div>
  );
}

function Found({ hit }: { hit: Hit }): JSX.Element {
  return (
    <li>
      <a class="hit" href={sessionPage(hit.sessionId, "at", `${hit.offset}`)}>
        <span class="clipped">
          <b>{hit.name}</b> {hit.title} {hit.isOpen && <span class="tag">open</span>}
        </span>
        <span class="plain">
          <span class="dim">{hit.kind}: </span>
          {marked(hit.text, typed.value).map((part, at) => (at % 2 ? <mark>{part}</mark> : part))}
        </span>
        <span class="clipped dim">
          {date(hit.at)}, {clock(hit.at)} · {hit.provider} · {hit.cwd}
        </span>
      </a>
    </li>
  );
}
