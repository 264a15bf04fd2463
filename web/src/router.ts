// Each page has its own URL.
import { signal } from "@preact/signals";

export const path = signal(location.pathname);

export function go(to: string): void {
  if (to !== location.pathname) history.pushState(null, "", to);
  path.value = location.pathname;
}

/** Goes to a page that takes this one's place, so that Back does not return here. */
export function replace(to: string): void {
  history.replaceState(null, "", to);
  path.value = location.pathname;
}

export function sessionPage(id: string, ...rest: string[]): string {
  return ["", "sessions", ...[id, ...rest].map(encodeURIComponent)].join("/");
}

export function partsOf(pathname: string): string[] {
  try {
    return pathname.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

export function followLinks(): void {
  addEventListener("popstate", () => (path.value = location.pathname));
  addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a") : null;
    if (link?.origin !== location.origin || link.target || event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    go(link.pathname);
  });
}
