// What the type checker's own library lacks.

interface ImportMeta {
  /** Under Vite's development server. */
  hot?: object;
}

declare var GPUDevice:
  { prototype: { createComputePipeline(descriptor: object): object } } | undefined;
