// A tap must not land on something that was not there a moment ago.
import { useEffect, useState } from "preact/hooks";

export const SETTLE_MILLIS = 600;

/** Is false for a moment after the component appears, and again whenever `key` changes. */
export function useSettled(key?: unknown): boolean {
  const [settled, setSettled] = useState<{ key: unknown }>();
  useEffect(() => {
    const timer = setTimeout(() => setSettled({ key }), SETTLE_MILLIS);
    return () => clearTimeout(timer);
  }, [key]);
  return settled !== undefined && settled.key === key;
}

/** Drops the second click of a double click if the first has put another control under the pointer. */
export function guardDoubleClicks(): void {
  let last: Element | null = null;
  const guard = (event: MouseEvent) => {
    const control = event.target instanceof Element ? event.target.closest("button, a, label") : null;
    if (event.detail > 1 && control && control !== last) {
      event.preventDefault();
      event.stopImmediatePropagation();
    } else last = control;
  };
  addEventListener("click", guard, { capture: true });
}
