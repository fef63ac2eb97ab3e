// What the browser tells of its GPU.

/** @typedef {{ vendor: string, architecture: string, description: string, isFallbackAdapter: boolean }} Info */

const { gpu } =
  /** @type {{ gpu?: { requestAdapter(options: object): Promise<{ info: Info } | null> } }} */ (
    navigator
  );
const info = (await gpu?.requestAdapter({ powerPreference: "high-performance" }).catch(() => null))
  ?.info;

export const adapterName = info?.description || [info?.vendor, info?.architecture].join(" ").trim();

export const hasSoftwareAdapter = info?.isFallbackAdapter ?? false;
