// Writes the command line that gives what a view shows.

/**
 * One word of a shell's command.
 * @param {string} word
 */
function quoted(word) {
  return /^[\w./,=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** @type {(option: string) => string} */
export const flagOf = (option) =>
  `--${option.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)}`;

/** @type {(name: string) => string} */
const path = (name) => quoted(name.startsWith("-") ? `./${name}` : name);

/**
 * @param {string} name such as `recon`, or `complex add`
 * @param {string[]} inputs
 * @param {Record<string, unknown>} options the package's; a list repeats its flag
 * @param {string} [output]
 */
export function command(name, inputs, options, output) {
  const flags = Object.entries(options).flatMap(([key, given]) => {
    const flag = flagOf(key);
    return [given].flat().flatMap((value) => {
      if (value === undefined || value === null || value === false) return [];
      const word = quoted(String(value));
      return value === true
        ? flag
        : `${flag}${/^(-|true$|false$)/.test(String(value)) ? "=" : " "}${word}`;
    });
  });
  return [
    "cubelens",
    name,
    ...inputs.map(path),
    ...flags,
    ...(output ? ["-o", path(output)] : []),
  ].join(" ");
}

/**
 * A file's or a folder's name, without its folders and its extension.
 * @param {string} name
 */
export function stem(name) {
  return name.replace(/.*\//, "").replace(/(.)\.[^.]*$/, "$1");
}
