// The person's own words, for the agent.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { draft, setDraft } from "../drafts";
import { canControl, device, isMessaging } from "../live";
import { isSending } from "../outcomes";
import { ask } from "../parts/Confirm";
import { Said } from "../parts/Said";
import { AS_TYPED } from "../parts/fields";
import type { Action, Session, Subagent } from "../types";

export function MessagingOff(): JSX.Element {
  return (
    <p class="dim">
      Messaging is off. To send, answer or type, run <code>agent-watchdog config set message-agents true</code>
    </p>
  );
}

export function Compose({ session, subagent }: { session: Session; subagent?: Subagent }): JSX.Element | null {
  const [{ sessionId }, { controls }] = [session, subagent ?? session];
  const key = subagent ? `${sessionId}-${subagent.id}` : sessionId;
  const text = draft(key);
  const [wasUsed, setUsed] = useState(false);
  if (device.value?.readOnly) return null;
  if (!isMessaging.value) return session.lifecycle === "needsInput" ? null : <MessagingOff />;

  const canQueue = (subagent?.state ?? session.lifecycle) === "running" && controls.afterTurn.available;
  const isReady = canControl(session) && text.trim() !== "" && !isSending(key);
  const send = (afterTurn: boolean) => {
    const title = afterTurn ? "Send this when the turn ends?" : "Send this?";
    const action: Action = { kind: "send", sessionId, subagent: subagent?.id, text, verbatim: true, afterTurn };
    if (isReady) void ask(title, "Send", action, { [key]: text });
  };
  // Once the box has been used it stays, since its going would take words or move a button under a finger.
  if (!text && !wasUsed) {
    if (!subagent && session.lifecycle === "needsInput") return null;
    if (!controls.send.available && !canQueue)
      return (
        <p class="dim">
          It takes no message now. <Said words={controls.send.reason ?? ""} />
        </p>
      );
  }
  return (
    <div class="compose">
      <textarea
        aria-label="Your message"
        placeholder={controls.send.available || canQueue ? "Message" : "It takes no message now"}
        rows={Math.min(6, text.split("\n").length)}
        value={text}
        onInput={(event) => setDraft(key, event.currentTarget.value)}
        onFocus={() => setUsed(true)}

        {...AS_TYPED}
        onKeyDown={(event) =>
          event.key === "Enter" && (event.metaKey || event.ctrlKey) && send(!controls.send.available)
        }
      />
      {canQueue && (
        <button disabled={!isReady} onClick={() => send(true)}>
          After turn
        </button>
      )}
      <button class="primary" disabled={!isReady || !controls.send.available} onClick={() => send(false)}>
        Send
      </button>
    </div>
  );
}
