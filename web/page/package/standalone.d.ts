// What `cargo xtask web` generates, for the type checker.

/** The worker and the module in one script. */
export const source: string;
