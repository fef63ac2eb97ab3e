// Helpers for the steps of a view's work.

/**
 * Remembers the last result of a job, for as long as it is called with the same arguments. Options are
 * compared by their JSON, and all else by identity.
 * @template {unknown[]} Arguments
 * @template Result
 * @param {(...parameters: Arguments) => Promise<Result>} job
 * @returns {(...parameters: Arguments) => Promise<Result>}
 */
export function remembered(job) {
  /** @type {{ keys: unknown[], result: Result } | undefined} */
  let last;
  return async (...parameters) => {
    const keys = parameters.map((it) => (isOptions(it) ? JSON.stringify(it) : it));
    if (!last?.keys.every((key, index) => key === keys[index])) {
      // A large result goes before the next is made.
      last = undefined;
      last = { keys, result: await job(...parameters) };
    }
    return last.result;
  };
}

/**
 * Whether it is made only of numbers, words and lists of those.
 * @param {unknown} value
 * @returns {boolean}
 */
function isOptions(value) {
  if (typeof value !== "object" || value === null) return typeof value !== "function";
  return (
    [Object, Array].some((type) => value.constructor === type) &&
    Object.values(value).every(isOptions)
  );
}

/**
 * A job's result, and the milliseconds that it took.
 * @template Result
 * @param {() => Promise<Result>} job
 * @returns {Promise<[Result, number]>}
 */
export async function timed(job) {
  const start = performance.now();
  return [await job(), performance.now() - start];
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  return milliseconds < 2000
    ? `${milliseconds.toFixed(0)} ms`
    : `${(milliseconds / 1000).toFixed(1)} s`;
}
