import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call, useGet } from "../api";
import { Refused, reasonOf } from "../failures";
import { day } from "../format";
import { canAct, device } from "../live";
import { report } from "../outcomes";
import { Failure } from "../parts/Said";
import type { Device, Done } from "../types";

export function Devices(): JSX.Element {
  const [revoked, setRevoked] = useState(0);
  const { value, error } = useGet<Device[]>("devices", revoked);
  const revoke = (name: string) => {
    if (!confirm(`Shut out ${name}? It will have to be paired again.`)) return;
    const attempt = { title: `Revoke ${name}` };
    void call<Done>("DELETE", `devices/${encodeURIComponent(name)}`)
      .then(
        (done) => report(attempt, "done", done.message),
        (error) => report(attempt, error instanceof Refused ? "failed" : "unknown", reasonOf(error)),
      )
      .then(() => setRevoked(revoked + 1));
  };
  return (
    <div class="page narrow">
      <div class="head">
        <h1>Devices</h1>
      </div>
      <Failure words={error} />
      <ul class="rows">
        {value?.map(({ name, readOnly, pairedAt }) => (
          <li key={name} class="device">
            <span>
              <b>{name}</b> {name === device.value?.name && <span class="tag">this one</span>}
              <br />
              <span class="dim">
                May look{!readOnly && " and act"} · paired {day(pairedAt)}
              </span>
            </span>
            {canAct.value && (
              <button aria-label={`Revoke ${name}`} onClick={() => revoke(name)}>
                Revoke
              </button>
            )}
          </li>
        ))}
      </ul>
      <p class="dim">
        To add one, run <code>agent-watchdog dashboard pair</code> where the dashboard runs.
      </p>
    </div>
  );
}
