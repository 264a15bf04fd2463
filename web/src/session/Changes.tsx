// The files, commits and pull requests of one session.
import type { JSX } from "preact";
import { sessionPath, useGet } from "../api";
import { Code, link } from "../parts/Markdown";
import { Failure } from "../parts/Said";
import type { Changeset, Session } from "../types";

export function Changes({ session }: { session: Session }): JSX.Element {
  const version = JSON.stringify([session.changes, session.lifecycleSince]);
  const { value, error } = useGet<Changeset>(`${sessionPath(session.sessionId)}/changes?diff=true`, version);
  return (
    <div class="scroll" tabIndex={0}>
      <div class="column">
        <Failure words={error} />
        {value ? <Listed changeset={value} /> : !error && <p class="notice">Reading…</p>}
      </div>
    </div>
  );
}

function Listed({ changeset: { files, commits, pullRequests, uncommitted } }: { changeset: Changeset }): JSX.Element {
  return (
    <>
      <section>
        <h2 class="label">Changed by its edit tools</h2>
        {files.map(({ path, kind, added, removed, diff }) => (
          <details class="call" key={path}>
            <summary class="plain">
              {path} · {kind} +{added} -{removed ?? "?"}
            </summary>
            <Code text={diff?.trimEnd() ?? ""} isDiff />
          </details>
        ))}
        <p class="dim">{files.length === 0 && "No file. "}Edits that shell commands made are not seen.</p>
      </section>
      {commits.length + pullRequests.length > 0 && (
        <section>
          <h2 class="label">Commits and pull requests</h2>
          {commits.map(({ id, branch, subject }) => (
            <p class="plain">
              <code>{id}</code> {subject} <span class="dim">on {branch}</span>
            </p>
          ))}
          {pullRequests.map(({ url }) => (
            <p class="plain">{link(url, url)}</p>
          ))}
        </section>
      )}
      {uncommitted && uncommitted.length > 0 && (
        <section>
          <h2 class="label">Uncommitted in its checkout</h2>
          <Code text={uncommitted.map(({ status, path }) => `${status} ${path}`).join("\n")} isDiff={false} />
        </section>
      )}
    </>
  );
}
