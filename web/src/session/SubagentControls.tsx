// What can be done to one subagent just now, and why not the rest.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { counted, descendants } from "../format";
import { canMessage } from "../live";
import { ask } from "../parts/Confirm";
import { Said } from "../parts/Said";
import { AS_CODE } from "../parts/fields";
import type { Action, Subagent } from "../types";

const EFFORTS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

interface Props {
  sessionId: string;
  subagent: Subagent;
}

export function SubagentControls({ sessionId, subagent }: Props): JSX.Element | null {
  const [isRetrying, setRetrying] = useState(false);
  const { controls, id, kind, state } = subagent;
  if (!canMessage.value) return null;
  const act = (title: string, action: Action) => ask(title, "Confirm", { sessionId, subagent: id, ...action });
  const stop = kind === "worker" ? "Ask it to stop" : "Ask its parent to stop it";
  const working = descendants(subagent.subagents).filter((own) => ["running", "queued"].includes(own.state)).length;
  const consequence =
    kind === "worker" && working > 0 ? ` That also stops ${counted(working, "subagent")} under it.` : "";
  const retry = async (form: HTMLFormElement) => {
    const [model, effort] = [...new FormData(form).values()].map((value) => (value as string).trim() || undefined);
    if (await act("Retry this worker?", { kind: "retry", model, effort })) setRetrying(false);
  };
  if (isRetrying && controls.retry.available)
    return (
      <form class="retry" onSubmit={(event) => (event.preventDefault(), void retry(event.currentTarget))}>
        <label>
          Model
          <input name="model" placeholder={subagent.model ?? ""} {...AS_CODE} />
        </label>
        <label>
          Effort
          <select name="effort">
            <option value="">as it is</option>
            {EFFORTS.map((effort) => (
              <option>{effort}</option>
            ))}
          </select>
        </label>
        <div class="controls">
          <button type="button" onClick={() => setRetrying(false)}>
            Cancel
          </button>
          <button class="primary">Review</button>
        </div>
      </form>
    );
  if (![controls.interrupt, controls.stop, controls.retry].some((control) => control.available))
    return state === "running" ? (
      <p class="dim">
        <Said words={controls.interrupt.reason ?? ""} />
      </p>
    ) : null;
  return (
    <div class="controls">
      {controls.interrupt.available && (
        <button onClick={() => void act(`Interrupt this subagent?${consequence}`, { kind: "interrupt" })}>
          Interrupt
        </button>
      )}
      {controls.stop.available && <button onClick={() => void act(`${stop}?`, { kind: "stop" })}>{stop}</button>}
      {controls.retry.available && <button onClick={() => setRetrying(true)}>Retry…</button>}
    </div>
  );
}
