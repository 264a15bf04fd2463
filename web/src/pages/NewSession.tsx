import type { JSX } from "preact";
import { canAct, status } from "../live";
import { ask } from "../parts/Confirm";
import { go, sessionPage } from "../router";

export function NewSession(): JSX.Element {
  const folders = new Set(status.value?.sessions.flatMap((session) => session.repo ?? session.cwd ?? []));
  const submit = async (event: SubmitEvent) => {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target as HTMLFormElement));
    const done = await ask("Start this session?", "Start", { kind: "new", ...fields });
    if (done?.sessionId) go(sessionPage(done.sessionId));
  };
  const verbatim = { autocapitalize: "off", autocomplete: "off", spellcheck: false } as const;
  return (
    <div class="page narrow">
      <div class="head">
        <h1>New session</h1>
      </div>
      <form class="card form" onSubmit={(event) => void submit(event)}>
        <label>
          Agent
          <select name="agent">
            <option value="claude">Claude Code</option>
            <option value="codex">Codex</option>
            <option value="pi">Pi</option>
          </select>
        </label>
        <label>
          Folder
          <input name="dir" required list="folders" placeholder="~/code/shop" {...verbatim} />
        </label>
        <datalist id="folders">
          {[...folders].sort().map((folder) => (
            <option value={folder} />
          ))}
        </datalist>
        <label>
          First prompt (optional)
          <textarea name="text" rows={4} />
        </label>
        <label>
          Name (optional)
          <input name="name" {...verbatim} />
        </label>
        <label>
          Branch for a git worktree (optional)
          <input name="worktree" {...verbatim} />
        </label>
        <button class="primary" disabled={!canAct.value}>
          Review
        </button>
      </form>
    </div>
  );
}
