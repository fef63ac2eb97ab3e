// Serves an app that has installed the package in each way, and prints its URL. `xtask/src/vite.rs` runs this.

import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { build, createServer, preview } from "vite";

const [folder, apps] = process.argv.slice(2);
const MAIN = `
import { open } from "cubelens";
const even = { data: new Float32Array(64).fill(2), shape: [8, 8] };
window.blurred = open().then(async (lens) => (await lens.blur(even, { sigma: 1 })).data[9]);
`;
const npm = (cwd, ...words) =>
  execFileSync("npm", [...words, "--offline", "--silent"], { cwd, encoding: "utf8" }).trim();
const local = { host: "127.0.0.1", port: 0 };

function app(name, source) {
  const root = join(apps, name);
  mkdirSync(root);
  writeFileSync(join(root, "package.json"), "{}");
  writeFileSync(join(root, "index.html"), '<script type="module" src="/main.js"></script>');
  writeFileSync(join(root, "main.js"), MAIN);
  npm(root, "install", "--no-audit", source);
  return { root, configFile: false, logLevel: "error", server: local, preview: local };
}

const linked = app("linked", folder);
const packed = app("packed", join(apps, npm(apps, "pack", folder)));
await build(packed);
const servers = {
  "from outside the app": await (await createServer(linked)).listen(),
  "from a tarball": await (await createServer(packed)).listen(),
  "once built": await preview(packed),
};
for (const [name, server] of Object.entries(servers))
  console.log(server.resolvedUrls.local[0], name);
process.stdin.on("end", () => process.exit()).resume();
