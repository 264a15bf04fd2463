import type { JSX } from "preact";
import { draft, setDraft } from "../drafts";
import { canAct, device, isLive, status } from "../live";
import { isSending } from "../outcomes";
import { ask } from "../parts/Confirm";
import { AS_CODE, AS_TYPED } from "../parts/fields";
import { go, path, sessionPage } from "../router";
import { AGENTS } from "../types";

/** These are cleared once the session has started. The agent and the folder stay for the next one. */
const USED_ONCE = ["new-text", "new-name", "new-worktree"];

function field(name: string) {
  const onInput = ({ currentTarget }: { currentTarget: { value: string } }) =>
    setDraft(`new-${name}`, currentTarget.value);
  return { name, value: draft(`new-${name}`), onInput };
}

export function NewSession(): JSX.Element {
  if (device.value?.readOnly) return <h1 class="empty">This device is read-only, so it cannot start a session.</h1>;
  const folders = new Set(status.value?.sessions.flatMap((session) => session.repo ?? session.cwd ?? []));
  const submit = async (event: SubmitEvent) => {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target as HTMLFormElement));
    const drafts = Object.fromEntries(USED_ONCE.map((key) => [key, draft(key)]));
    const done = await ask("Start this session?", "Start", { kind: "new", ...fields }, drafts);
    if (done?.sessionId && path.peek() === "/new") go(sessionPage(done.sessionId));
  };
  return (
    <div class="page narrow">
      <div class="head">
        <h1>New session</h1>
      </div>
      <form class="card form" onSubmit={(event) => void submit(event)}>
        <label>
          Agent
          <select {...field("agent")} value={draft("new-agent") || AGENTS[0].name}>
            {AGENTS.map(({ name, title }) => (
              <option value={name}>{title}</option>
            ))}
          </select>
        </label>
        <label>
          Folder
          <input {...field("dir")} required list="folders" placeholder="~/code/shop" {...AS_CODE} />
        </label>
        <datalist id="folders">
          {[...folders].sort().map((folder) => (
            <option value={folder} />
          ))}
        </datalist>
        <label>
          First prompt (optional)
          <textarea {...field("text")} rows={4} {...AS_TYPED} />
        </label>
        <label>
          Name (optional)
          <input {...field("name")} {...AS_CODE} />
        </label>
        <label>
          Branch for a git worktree (optional)
          <input {...field("worktree")} {...AS_CODE} />
        </label>
        <button class="primary" disabled={!canAct.value || !isLive.value || isSending("new-text")}>
          Review
        </button>
      </form>
    </div>
  );
}
