// What the type checker's own library lacks.

interface ImportMeta {
  /** Under Vite. */
  env?: { DEV?: boolean };
}

declare var GPUDevice:
  { prototype: { createComputePipeline(descriptor: object): object } } | undefined;
