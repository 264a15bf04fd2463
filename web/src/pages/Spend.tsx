import { useComputed } from "@preact/signals";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useGet } from "../api";
import { cost, dollars, sentence, shortCount } from "../format";
import { now, status } from "../live";
import { Failure } from "../parts/Said";
import type { Grouping, DatedReport } from "../types";

/** Each period by its `--since`, which the dashboard reckons as `report` does. */
const PERIODS = { today: "Today", "7d": "7 days", "30d": "30 days", "90d": "90 days" };
const GROUPINGS: Grouping[] = ["project", "model", "agent", "session", "day", "week", "month"];
const RENEW_MILLIS = 30_000;

export function Spend(): JSX.Element {
  const [since, setSince] = useState("7d");
  const [by, setBy] = useState<Grouping>("project");
  const version = useComputed(() => Math.floor(now.value / RENEW_MILLIS)).value;
  const report = `report?since=${since}&by=`;
  const daily = useGet<DatedReport>(`${report}day`, version);
  const grouped = useGet<DatedReport>(report + by, version).value;
  const total = daily.value?.total;
  return (
    <div class="page">
      <div class="head">
        <h1>Spend</h1>
        <div class="segments" role="group" aria-label="Period">
          {Object.entries(PERIODS).map(([own, title]) => (
            <button aria-pressed={own === since} onClick={() => setSince(own)}>
              {title}
            </button>
          ))}
        </div>
      </div>
      {daily.error ? <Failure words={daily.error} /> : !daily.value && <p class="empty">Reading the transcripts…</p>}
      {daily.value && total && (
        <>
          {daily.value.warnings.map((warning) => (
            <p class="card note">{warning}</p>
          ))}
          {total.unpricedModels.length > 0 && (
            <p class="card note">No price is known for {total.unpricedModels.join(", ")}; set model-price.</p>
          )}
          <dl class="totals">
            <div class="card">
              <dt>At list price</dt>
              <dd>{cost(total)}</dd>
            </div>
            <div class="card">
              <dt>On cold caches</dt>
              <dd>{dollars(daily.value.coldCacheCostUsd)}</dd>
            </div>
            <div class="card">
              <dt>Turns</dt>
              <dd>{daily.value.rows.reduce((sum, row) => sum + row.turns, 0)}</dd>
            </div>
          </dl>
          <p class="dim">
            {sentence(daily.value.periodText)}, by the dashboard's clock. The same figures:{" "}
            <code>
              agent-watchdog report --since {since} --by {by}
            </code>
          </p>
          {daily.value.dates.length > 1 && <Days report={daily.value} />}
          <div class="segments" role="group" aria-label="Group by">
            {[...GROUPINGS, ...(status.peek()?.hosts?.length ? (["host"] as const) : [])].map((own) => (
              <button aria-pressed={own === by} onClick={() => setBy(own)}>
                {sentence(own)}
              </button>
            ))}
          </div>
          {grouped && <Table report={grouped} />}
        </>
      )}
    </div>
  );
}

const dearest = (report: DatedReport): number => Math.max(0.01, ...report.rows.map((row) => row.usage.pricedCostUsd));

function Days({ report }: { report: DatedReport }): JSX.Element {
  // Another host may be a day ahead.
  const all = [...new Set([...report.dates, ...report.rows.map((row) => row.key)])].sort();
  const column = (date: string) => {
    const row = report.rows.find((own) => own.key === date);
    const spent = row?.usage.pricedCostUsd ?? 0;
    return (
      <div title={`${date}: ${dollars(spent)}`}>
        {all.length < 10 && spent > 0 && <small>{dollars(spent)}</small>}
        <i style={{ height: `${(spent / dearest(report)) * 85}%` }}>
          <i style={{ height: `${((row?.coldCacheCostUsd ?? 0) / (spent || 1)) * 100}%` }} />
        </i>
      </div>
    );
  };
  return (
    <figure class="card">
      <div class="columns" role="img" aria-label="Cost by day. Grouping by day gives the figures.">
        {all.map(column)}
      </div>
      <figcaption class="axis">
        <span>{all[0]}</span>
        <span class="key">cold caches</span>
        <span>{all.at(-1)}</span>
      </figcaption>
    </figure>
  );
}

function Table({ report }: { report: DatedReport }): JSX.Element {
  if (report.rows.length === 0) return <p class="empty">Nothing was spent in this period.</p>;
  return (
    <div class="card flush">
      <table class="spend">
        <thead>
          <tr>
            <th>{sentence(report.by)}</th>
            <th>Turns</th>
            <th class="roomy">Input</th>
            <th class="roomy">Output</th>
            <th class="roomy">Cache read</th>
            <th class="roomy">Cache write</th>
            <th class="roomy">Cold cache</th>
            <th>Cost</th>
          </tr>
        </thead>
        <tbody>
          {report.rows.map(({ key, label, turns, usage, coldCacheCostUsd }) => (
            <tr key={key}>
              <td>
                {label}
                <span class="share" style={{ width: `${(usage.pricedCostUsd / dearest(report)) * 100}%` }} />
              </td>
              <td>{turns}</td>
              {[usage.inputTokens, usage.outputTokens, usage.cacheReadTokens, usage.cacheWriteTokens].map((count) => (
                <td class="roomy">{shortCount(count)}</td>
              ))}
              <td class="roomy">{dollars(coldCacheCostUsd)}</td>
              <td>
                <b>{cost(usage)}</b>
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
