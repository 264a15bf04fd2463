/**
 * Without these, an iPhone curls quotes, joins `--` into a dash and respells commands. The capital in `autoCorrect` makes
 * Preact set the attribute. Safari's property of that name is a boolean, for which "off" would be true.
 */
export const AS_TYPED = { spellcheck: false, autoCorrect: "off", autocomplete: "off" } as const;

/** For a path, a branch or a command, which must not begin with a capital either. */
export const AS_CODE = { ...AS_TYPED, autocapitalize: "off" } as const;
