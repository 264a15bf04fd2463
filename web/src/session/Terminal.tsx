// The session's pane as rows of text, which scroll and copy as any text does, and its keyboard.
import type { JSX } from "preact";
import { memo } from "preact/compat";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { canControl, isLive, isMessaging, isVisible, link, send, useSubscription } from "../live";
import { Failure } from "../parts/Said";
import type { Color, Cursor, Run, Session } from "../types";
import { MessagingOff } from "./Compose";
import { Keyboard, keysOf, press } from "./Keyboard";

export function Terminal({ session }: { session: Session }): JSX.Element {
  const { sessionId, host } = session;
  const [screen, setScreen] = useState<{ rows: Run[][]; cursor: Cursor | null }>({ rows: [], cursor: null });
  const [hasKeyboard, setKeyboard] = useState(false);
  const [error, setError] = useState("");
  const [screenError, setScreenError] = useState("");
  const scroller = useRef<HTMLDivElement>(null);
  const atEnd = useRef(true);

  useSubscription({ type: "screen", sessionId }, { type: "screen", sessionId: null }, (message) => {
    if (message.type === "keyboard") setKeyboard(message.taken);
    if (message.type === "keyboard" && message.taken) setError("");
    if (message.type === "refused" && message.about === "screen") setScreenError(message.error.reason);
    if (message.type === "refused" && message.about === "keyboard") setError((first) => first || message.error.reason);
    if (message.type !== "screen" || message.sessionId !== sessionId) return;
    setScreenError("");
    setScreen((shown) => {
      const rows = shown.rows.slice(0, message.height);
      for (const { at, runs } of message.rows) rows[at] = runs;
      return { rows, cursor: message.cursor };
    });
  });
  useLayoutEffect(() => setError(""), [isLive.value]);
  useLayoutEffect(() => setKeyboard(false), [link.value, isVisible.value]);
  useLayoutEffect(() => {
    if (atEnd.current) scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
    if (hasKeyboard && document.activeElement === document.body) scroller.current?.focus();
  }, [screen, hasKeyboard]);

  const keyDown = (event: KeyboardEvent) => {
    const keys = hasKeyboard && keysOf(event);
    if (!keys) return;
    event.preventDefault();
    atEnd.current = true;
    press(keys);
  };
  const paste = (event: ClipboardEvent) =>
    hasKeyboard && press({ paste: event.clipboardData?.getData("text").replaceAll("\r\n", "\n") ?? "" });
  // A pane is often far taller than what is in it, so only the first blank row of each run is drawn.
  const hasContent = (at: number) => screen.cursor?.row === at || screen.rows[at]?.some((run) => run.text.trim());
  return (
    <>
      <div
        class={hasKeyboard ? "scroll screen typing" : "scroll screen"}
        ref={scroller}
        tabIndex={0}
        role="region"
        aria-label="Terminal"
        onKeyDown={keyDown}
        onPaste={paste}
        onScroll={({ currentTarget: box }) =>
          (atEnd.current = box.scrollHeight - box.scrollTop - box.clientHeight < 20)
        }
      >
        {screen.rows.map(
          (runs, at) =>
            (hasContent(at) || hasContent(at - 1)) && (
              <Row key={at} runs={runs} cursor={screen.cursor?.row === at ? screen.cursor.column : undefined} />
            ),
        )}
      </div>
      <div class="dock">
        <Failure words={screenError || error} />
        {hasKeyboard ? (
          <Keyboard />
        ) : (
          canControl(session) &&
          !host &&
          (isMessaging.value ? (
            <div class="buttons">
              <span class="dim">You are only watching.</span>
              <button class="primary" onClick={() => send({ type: "keyboard", take: true })}>
                Take the keyboard
              </button>
            </div>
          ) : (
            <MessagingOff />
          ))
        )}
      </div>
    </>
  );
}

const Row = memo(({ runs, cursor }: { runs: Run[]; cursor?: number }) => (
  <div>
    {runs.map(({ text, fg, bg, marks = [] }) => {
      const [ink, paper] = [css(fg) ?? "var(--screen-ink)", css(bg)];
      const style = marks.includes("reversed")
        ? { color: paper ?? "var(--screen)", background: ink }
        : { color: ink, background: paper };
      return (
        <span class={marks.map((mark) => `mark-${mark}`).join(" ")} style={style}>
          {text}
        </span>
      );
    })}
    {cursor !== undefined && <i class="cursor" style={{ left: `${cursor}ch` }} />}
  </div>
));

/** After the first 16, the 256 are a cube of six levels and then 24 greys. */
function css(color: Color | null | undefined): string | undefined {
  if (typeof color !== "number") return color ? `rgb(${color.join()})` : undefined;
  if (color < 16) return `var(--ansi-${color})`;
  const level = (place: number) => [0, 95, 135, 175, 215, 255][Math.floor((color - 16) / place) % 6];
  return `rgb(${(color < 232 ? [36, 6, 1].map(level) : Array<number>(3).fill(8 + (color - 232) * 10)).join()})`;
}
