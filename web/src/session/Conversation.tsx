// The conversation, which follows its end and pages back as it is scrolled up.
import type { JSX } from "preact";
import { memo } from "preact/compat";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { sessionPath, useGet } from "../api";
import { clock, date } from "../format";
import { useSubscription } from "../live";
import { Code, Markdown } from "../parts/Markdown";
import { Failure } from "../parts/Said";
import type { Entry, Target, Timeline } from "../types";
import { joined } from "./timeline";

/** So near the top, in pixels, the page before is fetched. */
const AHEAD = 1200;

/** With `hit`, the conversation opens at the entry that has this offset. */
export function Conversation({ target, hit }: { target: Target; hit?: number }): JSX.Element {
  const [timeline, setTimeline] = useState<Timeline>();
  const [error, setError] = useState("");
  const scroller = useRef<HTMLDivElement>(null);
  const place = useRef({
    atEnd: hit === undefined,
    goal: hit,
    fromEnd: 0,
    before: null as number | null,
  }).current;

  useSubscription({ type: "timeline", target }, { type: "timeline", target: null }, (message) => {
    if (message.type === "refused" && message.about === "timeline") setError(message.error.reason);
    if (
      message.type !== "timeline" ||
      message.target.sessionId !== target.sessionId ||
      message.target.subagent !== target.subagent
    )
      return;
    setError("");
    setTimeline((shown) => joined(shown, message.timeline, message.fresh, place.atEnd));
  });

  const [wanted, setWanted] = useState<number | null>(null);
  const query = new URLSearchParams({ before: `${wanted}`, ...(target.subagent && { subagent: target.subagent }) });
  const earlier = useGet<Timeline>(wanted ? `${sessionPath(target.sessionId)}/activity?${query}` : null);
  useEffect(() => {
    const page = earlier.value;
    if (!page) return;
    setTimeline((shown) =>
      shown?.before === wanted ? { ...page, entries: [...page.entries, ...shown.entries] } : shown,
    );
    setWanted(null);
  }, [earlier.value]);
  const fetchEarlier = () => {
    const isNear = (scroller.current?.scrollTop ?? 0) <= AHEAD;
    if (timeline?.before && (isNear || place.goal !== undefined)) setWanted(timeline.before);
  };

  // Measured just before the entries change, so that what is added above moves nothing.
  const box = scroller.current;
  if (box) place.fromEnd = box.scrollHeight - box.scrollTop;
  useLayoutEffect(() => {
    const box = scroller.current;
    if (!box || !timeline) return;
    if (place.atEnd) box.scrollTop = box.scrollHeight;
    else if (timeline.before !== place.before) box.scrollTop = box.scrollHeight - place.fromEnd;
    place.before = timeline.before;
    if (place.goal !== undefined && (timeline.before ?? 0) <= place.goal) {
      box.querySelector(".found")?.scrollIntoView({ block: "start" });
      place.goal = undefined;
    }
    fetchEarlier();
  }, [timeline]);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([seen]) => place.atEnd && seen?.target.scrollTo(0, seen.target.scrollHeight));
    if (scroller.current) observer.observe(scroller.current);
    return () => observer.disconnect();
  }, []);

  const scrolled = ({ currentTarget: box }: { currentTarget: HTMLElement }) => {
    place.atEnd = place.goal === undefined && box.scrollHeight - box.scrollTop - box.clientHeight < 40;
    fetchEarlier();
  };
  return (
    <div
      class="scroll conversation"
      ref={scroller}
      onScroll={scrolled}
      tabIndex={0}
      role="region"
      aria-label="Conversation"
    >
      <div class="column">
        <p class="notice">
          {!timeline
            ? !error && "Reading…"
            : timeline.before
              ? "Reading further back…"
              : timeline.entries.length
                ? "The start of the conversation"
                : "Nothing has been said yet."}
        </p>
        <Failure words={earlier.error} />
        {timeline && items(timeline.entries, hit)}
        <Failure words={error} />
      </div>
    </div>
  );
}

/** Each call takes in its result: by its id or, where the agent gives none, the one that comes next. */
function items(entries: Entry[], hit?: number): JSX.Element[] {
  const byCall = new Map(entries.filter((entry) => entry.kind !== "call").map((entry) => [entry.call, entry]));
  const taken = new Set<Entry | undefined>();
  let [nth, lastDay] = [0, ""];
  return entries.flatMap((entry, at) => {
    nth = entry.offset === entries[at - 1]?.offset ? nth + 1 : 0;
    if (taken.has(entry)) return [];
    const next = entries[at + 1];
    const isRun = next && !next.call && typeof next.input === "string" && entries[at - 1]?.kind !== "call";
    const result =
      entry.kind === "call" && entry.call ? (byCall.get(entry.call) ?? (isRun ? next : undefined)) : undefined;
    taken.add(result);
    const item = <Item key={`${entry.offset}.${nth}`} entry={entry} result={result} />;
    const isFound = hit !== undefined && [entry.offset, result?.offset].includes(hit);
    const day = entry.at ? new Date(entry.at).toDateString() : lastDay;
    const heading =
      day === lastDay
        ? []
        : [
            <p key={`day ${entry.offset}.${nth}`} class="notice day">
              {date(day)}
            </p>,
          ];
    lastDay = day;
    return [
      ...heading,
      isFound ? (
        <div key={item.key as string} class="found">
          {item}
        </div>
      ) : (
        item
      ),
    ];
  });
}

const Item = memo(({ entry, result }: { entry: Entry; result?: Entry }) => {
  const time = entry.at && <time dateTime={entry.at}>{clock(entry.at)}</time>;
  if (entry.kind === "prompt")
    return (
      <div class="prompt">
        <span class="unseen">Prompt: </span>
        <p class="plain">{entry.text}</p>
        {time}
      </div>
    );
  if (entry.kind === "reply")
    return (
      <div class="reply">
        <span class="unseen">Reply: </span>
        <Markdown text={entry.text} />
      </div>
    );
  if (entry.kind === "notice") return <p class="notice plain">{entry.text}</p>;
  if (entry.kind === "call") return <Call title={entry.text} input={entry.input} result={result} />;
  if (entry.kind === "error" && !entry.call && !entry.input) return <p class="error plain">{entry.text}</p>;
  return <Call title="result" input={entry.input} result={entry} />;
});

function Call({ title, input, result }: { title: string; input?: string | null; result?: Entry }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  return (
    <details class="call" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary class="clipped">
        {result?.kind === "error" && (
          <span class="tag" data-level="error">
            failed
          </span>
        )}{" "}
        {title}
      </summary>
      {isOpen && input && <Code text={input} isDiff />}
      {isOpen && result && <Code text={result.text || "(no output)"} isDiff={/^@@ /m.test(result.text)} />}
    </details>
  );
}
