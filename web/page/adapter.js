// What the browser tells of its GPU.

import { isRemote } from "./remote.js";

/** @typedef {{ vendor: string, architecture: string, description: string, isFallbackAdapter: boolean }} Info */

const { gpu } =
  /** @type {{ gpu?: { requestAdapter(options: object): Promise<{ info: Info } | null> } }} */ (
    navigator
  );
const asked = isRemote ? undefined : gpu?.requestAdapter({ powerPreference: "high-performance" });
const info = (await asked?.catch(() => null))?.info;

export const adapterName = info?.description || [info?.vendor, info?.architecture].join(" ").trim();

export const hasSoftwareAdapter = info?.isFallbackAdapter ?? false;
