import { computed } from "@preact/signals";
import { isVisible, status } from "../live";
import type { Status } from "../types";

let last: Status | null = null;
/** The status as it was when the page could last be seen, so that a hidden page draws nothing. */
export const seen = computed(() => (isVisible.value ? (last = status.value) : last));
