// Keys for a pane: from a real keyboard, and a row and a box for a phone, whose own keyboard doubles letters.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { send } from "../live";
import { AS_CODE } from "../parts/fields";
import { useSettled } from "../taps";
import type { Key, Keys } from "../types";

const NAMED: Record<string, Key> = {
  Enter: "enter",
  Escape: "escape",
  Tab: "tab",
  Backspace: "backspace",
  Delete: "delete",
  ArrowUp: "up",
  ArrowDown: "down",
  ArrowLeft: "left",
  ArrowRight: "right",
  Home: "home",
  End: "end",
  PageUp: "pageUp",
  PageDown: "pageDown",
};
const ROW: [Key, string, string][] = [
  ["escape", "Esc", "Escape"],
  ["tab", "Tab", "Tab"],
  ["left", "←", "Left"],
  ["up", "↑", "Up"],
  ["down", "↓", "Down"],
  ["right", "→", "Right"],
  ["backspace", "⌫", "Backspace"],
];

export const press = (keys: Keys): void => send({ type: "keys", keys });

/** Null for what stays the browser's: copying a selection, pasting, and Shift+Esc, which gives the keyboard back. */
export function keysOf({ key, ctrlKey, altKey, metaKey, shiftKey, isComposing }: KeyboardEvent): Keys | null {
  if (key === "Escape" && shiftKey) send({ type: "keyboard", take: false });
  if (metaKey || isComposing || (key === "Escape" && shiftKey)) return null;
  // With both, it is AltGr.
  if (ctrlKey && !altKey) {
    const isBrowsers = key === "v" || (key === "c" && !getSelection()?.isCollapsed);
    return /^[a-z]$/.test(key) && !isBrowsers ? { ctrl: key } : null;
  }
  // Alt+1 changes the browser's tab, where a 1 would answer a dialog. Shift+Enter is meant as a new line.
  if (altKey && !ctrlKey && /^\w+$/.test(key)) return null;
  if (key === "Enter" && shiftKey) return { ctrl: "j" };
  const named = key === "Tab" && shiftKey ? "backTab" : NAMED[key];
  return named ? { key: named } : [...key].length === 1 ? { text: key } : null;
}

export function Keyboard(): JSX.Element {
  const [text, setText] = useState("");
  const [withCtrl, setCtrl] = useState(false);
  const isSettled = useSettled();
  const typed = (box: HTMLInputElement) => {
    if (!withCtrl) return setText(box.value);
    const letter = box.value.slice(text.length).toLowerCase();
    if (/^[a-z]$/.test(letter)) press({ ctrl: letter });
    box.value = text;
    setCtrl(false);
  };
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    // One letter may be a dialog's shortcut. More are pasted, so that none of them is taken for one.
    if (text) press(text.length === 1 ? { text } : { paste: text });
    setText("");
  };
  return (
    <fieldset class="keyboard" disabled={!isSettled}>
      {/* A press must not take the focus, or a phone would put its keyboard away. */}
      <div class="keys" role="group" aria-label="Keys" onMouseDown={(event) => event.preventDefault()}>
        <button aria-pressed={withCtrl} onClick={() => setCtrl(!withCtrl)}>
          Ctrl
        </button>
        {ROW.map(([key, face, name]) => (
          <button aria-label={face.length === 1 ? name : undefined} onClick={() => press({ key })}>
            {face}
          </button>
        ))}
      </div>
      <form class="compose" onSubmit={submit}>
        <input
          aria-label="Text to type"
          placeholder={withCtrl ? "A letter, with Ctrl" : "Text to type"}
          value={text}
          onInput={(event) => typed(event.currentTarget)}
          {...AS_CODE}
        />
        <button disabled={!text}>Type</button>
        <button type="button" class="primary" disabled={text !== ""} onClick={() => press({ key: "enter" })}>
          Enter
        </button>
        <button type="button" aria-keyshortcuts="Shift+Escape" onClick={() => send({ type: "keyboard", take: false })}>
          Give back <kbd class="roomy">⇧Esc</kbd>
        </button>
      </form>
    </fieldset>
  );
}
