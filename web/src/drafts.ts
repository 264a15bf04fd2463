// What a person has typed and not yet sent. It outlasts Back, a reload and closing the page.
import { signal } from "@preact/signals";

const revision = signal(0);
addEventListener("storage", () => revision.value++);

export function draft(key: string): string {
  // Reading the signal makes the component that asks follow every change.
  void revision.value;
  return localStorage.getItem(`draft-${key}`) ?? "";
}

export function setDraft(key: string, text: string): void {
  if (text) localStorage.setItem(`draft-${key}`, text);
  else localStorage.removeItem(`draft-${key}`);
  revision.value++;
}
