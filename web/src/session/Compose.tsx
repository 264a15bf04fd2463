// The person's own words, for the agent.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { sentence } from "../format";
import { canAct, device, isLive, isMessaging } from "../live";
import { ask } from "../parts/Confirm";
import type { Session, Subagent } from "../types";

export function MessagingOff(): JSX.Element {
  return (
    <p class="dim">
      Messaging is off. To send, answer or type, run <code>agent-watchdog config set message-agents true</code>
    </p>
  );
}

export function Compose({ session, subagent }: { session: Session; subagent?: Subagent }): JSX.Element | null {
  const [{ sessionId }, { controls }] = [session, subagent ?? session];
  // A draft outlasts a change of page, and the reload that a phone makes of a page in the background.
  const key = `draft-${sessionId}${subagent ? `-${subagent.id}` : ""}`;
  const [text, setText] = useState(sessionStorage.getItem(key) ?? "");
  const write = (words: string) => {
    sessionStorage.setItem(key, words);
    setText(words);
  };
  if (device.value?.readOnly) return null;
  if (!isMessaging.value) return <MessagingOff />;

  const canQueue = (subagent?.state ?? session.lifecycle) === "running" && controls.afterTurn.available;
  const isReady = canAct.value && isLive.value && text.trim() !== "";
  const send = async (afterTurn: boolean) => {
    const title = afterTurn ? "Send this when the turn ends?" : "Send this?";
    if (
      isReady &&
      (await ask(title, "Send", { kind: "send", sessionId, subagent: subagent?.id, text, verbatim: true, afterTurn }))
    )
      write("");
  };
  if (!controls.send.available && !canQueue && !text)
    return <p class="dim">It takes no message now. {sentence(controls.send.reason ?? "")}</p>;
  return (
    <div class="compose">
      <textarea
        aria-label="Your message"
        placeholder="Message"
        rows={Math.min(6, text.split("\n").length)}
        value={text}
        onInput={(event) => write(event.currentTarget.value)}
        onKeyDown={(event) =>
          event.key === "Enter" && (event.metaKey || event.ctrlKey) && void send(!controls.send.available)
        }
      />
      {canQueue && (
        <button disabled={!isReady} onClick={() => void send(true)}>
          After turn
        </button>
      )}
      <button class="primary" disabled={!isReady || !controls.send.available} onClick={() => void send(false)}>
        Send
      </button>
    </div>
  );
}
