import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call, reasonOf, useGet } from "../api";
import { day, sentence } from "../format";
import { canAct, device } from "../live";
import { tell } from "../parts/Confirm";
import type { Device, Done } from "../types";

export function Devices(): JSX.Element {
  const [revoked, setRevoked] = useState(0);
  const { value, error } = useGet<Device[]>("devices", revoked);
  const revoke = (name: string) => {
    if (!confirm(`Shut out ${name}? It will have to be paired again.`)) return;
    void call<Done>("DELETE", `devices/${encodeURIComponent(name)}`)
      .then((done) => done.message, reasonOf)
      .then((words) => {
        tell(words);
        setRevoked(revoked + 1);
      });
  };
  return (
    <div class="page narrow">
      <div class="head">
        <h1>Devices</h1>
      </div>
      {error && <p class="error">{sentence(error)}</p>}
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
