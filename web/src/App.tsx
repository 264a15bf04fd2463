// The frame around every page.
import { useComputed, useSignalEffect } from "@preact/signals";
import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { token } from "./api";
import { brief, clock, day, dollars, needsPerson } from "./format";
import { device, engine, isOutdated, link, status } from "./live";
import { Devices } from "./pages/Devices";
import { Events } from "./pages/Events";
import { History } from "./pages/History";
import { NewSession } from "./pages/NewSession";
import { Pair } from "./pages/Pair";
import { Sessions } from "./pages/Sessions";
import { Settings } from "./pages/Settings";
import { Spend } from "./pages/Spend";
import { Confirm } from "./parts/Confirm";
import { Icon } from "./parts/Icon";
import { Outcomes } from "./parts/Outcomes";
import { ReplayBar } from "./parts/ReplayBar";
import { lazy } from "./parts/lazy";
import { partsOf, path } from "./router";
import { SessionPage } from "./session/SessionPage";

const PAGES = [
  ["", "Sessions", "list", Sessions],
  ["yard", "Yard", "train", lazy(() => import("./views/yard/Yard"))],
  ["operator", "Operator", "graph", lazy(() => import("./views/operator/Operator"))],
  ["history", "History", "search", History],
  ["events", "Events", "bell", Events],
  ["spend", "Spend", "bars", Spend],
  ["devices", "Devices", "phone", Devices],
  ["settings", "Settings", "sliders", Settings],
] as const;

export function App(): JSX.Element {
  const waiting = useComputed(() => {
    const { sessions = [], pending = [] } = status.value ?? {};
    return sessions.filter(needsPerson).length + pending.filter((message) => message.needsConfirmation).length;
  });
  const isLoaded = useComputed(() => status.value !== null);
  useSignalEffect(() => {
    document.title = `${link.value === "lost" ? "(offline) " : waiting.value ? `(${waiting.value}) ` : ""}agent-watchdog`;
  });
  const [page = "", second, ...rest] = partsOf(path.value);
  const id = page === "sessions" ? second : undefined;
  const main = useRef<HTMLElement>(null);
  // A keyboard and a screen reader go on from the new page, not from the link that led to it.
  useEffect(() => main.current?.focus(), [page, id]);
  if (!token.value) return <Pair />;

  const Page = page === "new" ? NewSession : (PAGES.find(([name]) => name === page)?.[3] ?? Sessions);
  const current = page === "sessions" || page === "new" ? "" : page;
  return (
    <div class={id ? "app in-session" : "app"}>
      <header class="bar">
        <a class="brand" href="/">
          <img src="/icon.svg" alt="" width="26" height="26" />
          <span>agent-watchdog</span>
        </a>
        <nav aria-label="Pages">
          {PAGES.map(([name, title, icon]) => (
            <a href={`/${name}`} aria-current={name === current ? "page" : undefined}>
              <Icon name={icon} />
              {title}
              {!name && waiting.value > 0 && (
                <span class="count">
                  {waiting.value}
                  <span class="unseen"> waiting for you</span>
                </span>
              )}
            </a>
          ))}
        </nav>
        <Standing />
      </header>
      <Banner />
      <Outcomes />
      <ReplayBar />
      <main ref={main} tabIndex={id ? -1 : 0} key={id ? "session" : page}>
        {!isLoaded.value ? <h1 class="empty">Connecting…</h1> : id ? <SessionPage id={id} rest={rest} /> : <Page />}
      </main>
      <Confirm />
    </div>
  );
}

function Standing(): JSX.Element {
  const today = status.value?.spentTodayUsd;
  const mode = ["demo", "replay"].includes(engine.value) ? engine.value : device.value?.readOnly && "read-only";
  return (
    <p class="standing">
      {mode && <span class="tag">{mode}</span>}
      <FullestWindow />
      {typeof today === "number" && (
        <a href="/spend">
          today <b>{dollars(today)}</b>
        </a>
      )}
    </p>
  );
}

/** The most used usage window of any account. */
function FullestWindow(): JSX.Element | null {
  const accounts = status.value?.quota.accounts ?? [];
  const windows = accounts.flatMap(({ provider, rateLimits }) => rateLimits.map((limit) => ({ provider, ...limit })));
  const [fullest] = windows.sort((a, b) => b.usedPct - a.usedPct);
  if (!fullest) return null;
  const { provider, windowMinutes, usedPct, resetsAt } = fullest;
  const isHigh = usedPct >= Number(status.value?.config.settings["warn-quota"]);
  return (
    <span class="quota" data-high={isHigh} title={resetsAt ? `Resets ${day(resetsAt)}, ${clock(resetsAt)}` : undefined}>
      {provider} {windowMinutes ? brief(windowMinutes * 60_000) : "limit"} <b>{Math.round(usedPct)}%</b>
    </span>
  );
}

function Banner(): JSX.Element {
  const words =
    link.value === "lost" ? (
      <>The connection is lost, so this may be out of date. Trying again…</>
    ) : engine.value === "none" ? (
      <>
        No daemon is running, so nothing here is current. Start it with <code>agent-watchdog service start</code> or{" "}
        <code>watch</code>.
      </>
    ) : engine.value === "notResponding" ? (
      <>
        The daemon is not responding, so this is out of date. Try <code>agent-watchdog service restart</code>.
      </>
    ) : (
      isOutdated.value && (
        <>
          The dashboard was upgraded. <button onClick={() => location.reload()}>Reload</button>
        </>
      )
    );
  return <div role="status">{words && <p class="banner">{words}</p>}</div>;
}
