import type * as Options from "./options.js";

/** Numbers in row-major order. A picture is `[height, width]`. */
export interface Grid {
  data: Float32Array;
  shape: number[];
}

/** Complex numbers: the last axis has length 2, for the real and the imaginary part. */
export type ComplexGrid = Grid;

/** A grey picture. Its samples keep their stored values. */
export interface Picture extends Grid {
  /** 255 if the file had 8 bits. SIFT otherwise takes the maximum, rounded up to a power of two. */
  white?: number;
}

export interface Device {
  backend: "wgpu" | "cpu";
  name: string;
}

/** What lies past a picture's edges, by SciPy's names. The default is `reflect`. */
export type Border = NonNullable<Options.Convolution["border"]>;

export interface ScanOptions {
  /** The angle of each projection. The default is the file's, else even steps up to 180°. */
  degrees?: number[];
  /** The counts without the sample, in place of the file's flats. */
  flat?: number;
}

export interface SliceOptions extends Options.Slice {
  /** The detector's row. The default is the middle one. */
  row?: number;
}

export interface Scan {
  /** Angles, rows and columns. */
  readonly shape: number[];
  /** It has no flat, but seems to hold counts and not line integrals. */
  readonly looksRaw: boolean;
  /** What is odd about its files, as warnings for a person. */
  readonly warnings: string[];
  /** What its files and a few rows show to be odd, with the kinds of the command's warnings. */
  readonly diagnosis: { kind: string; message: string }[];
  findCenter(): Promise<{ center: number; sure: boolean }>;
  /** The corrected line integrals of a row, `[angles, columns]`. */
  sinogram(options?: SliceOptions): Promise<Grid>;
  slice(options?: SliceOptions): Promise<Grid>;
}

/** The generators of `cubelens kernel`, with its defaults. Angles are degrees. */
export type Kernel = Omit<Options.Kernel, "theta"> & { theta?: number } & (
    | { kind: "gabor"; period: number }
    | { kind: "dog" | "gaussian" | "bandpass"; sigma: number }
    | { kind: "hmax"; size: number }
  );

export interface BankOptions extends Options.Bank, Options.Convolution {
  kind: Options.BankKind;
  /** Periods, sigmas or sizes, in pixels. */
  scales: number[];
  orientations: number;
}

export interface Bank {
  /** `[filters, height, width]`, with the orientation varying fastest. */
  kernels: Grid;
  responses: Grid;
  /** `[2, height, width]`: the angle of the strongest response, and its size. */
  orientation: Grid;
  /** The same as hues, `[height, width, 3]` from 0 to 255. */
  colours: Grid;
}

export interface Features {
  /** Five for each feature: x, y, sigma, the angle in radians from +x toward +y, and the response. */
  keypoints: Float32Array;
  /** 128 for each feature. */
  descriptors: Uint8Array;
}

export interface Matches {
  /** Two for each match: the numbers of its features in either picture. */
  pairs: Uint32Array;
  /** The numbers of the matches that agree with the homography. */
  inliers: Uint32Array;
  /** Nine, by rows, from the first picture to the second. */
  homography: number[] | null;
}

/** A device in a worker of its own. Calls run in order, copy their arguments, and reject on failure. */
export interface Lens {
  readonly device: Device;

  /** Reads PNG, JPEG, TIFF, PNM or `.npy` as grey. */
  readPicture(file: File): Promise<Picture>;
  /** The bytes of an f32 TIFF file. */
  encodeTiff(picture: Grid): Promise<Uint8Array<ArrayBuffer>>;
  encodeFeatures(
    features: Features,
    format: Options.FeatureFormat,
  ): Promise<Uint8Array<ArrayBuffer>>;

  /** The sinogram of the Shepp–Logan head, as `cubelens phantom` writes it. */
  phantom(size: number): Promise<Grid>;
  /** One HDF5, TIFF or `.npy` file, TIFF projections, or a scan or a sinogram in memory. */
  openScan(source: File[] | Grid, options?: ScanOptions): Promise<Scan>;

  /** NumPy's `rfft2`. */
  rfft(picture: Grid): Promise<ComplexGrid>;
  /** NumPy's `irfft2`, for a picture of this width. */
  irfft(spectrum: ComplexGrid, width: number): Promise<Grid>;
  /** Division by zero gives zero. `correlate` is `a` times the conjugate of `b`. */
  complex(
    operation: "add" | "mul" | "div" | "correlate",
    a: ComplexGrid,
    b: ComplexGrid,
  ): Promise<ComplexGrid>;
  /** The centred ln(1 + |F|²). */
  spectrum(picture: Grid): Promise<Grid>;
  /** With `edges`, the picture less its blur. */
  blur(picture: Grid, options: Options.Blur & { sigma: number }): Promise<Grid>;
  /** `shift` is [down, right], by which `a` moves onto `b`. `peak` is near 0 for unrelated pictures. */
  register(a: Grid, b: Grid): Promise<{ shift: number[]; peak: number }>;

  kernel(kernel: Kernel): Promise<Grid>;
  convolve(picture: Grid, kernel: Grid, options?: Options.Convolution): Promise<Grid>;
  bank(picture: Grid, options: BankOptions): Promise<Bank>;

  /** The strongest feature comes first. */
  sift(picture: Picture, options?: Options.Sift): Promise<Features>;
  match(a: Features, b: Features, options?: Options.Match): Promise<Matches>;
  /** The picture as it looks after the homography, in a frame of `shape`. NaN marks what it lacks. */
  warp(picture: Grid, homography: number[], shape: number[]): Promise<Grid>;

  /** Ends the worker, and rejects the calls that are under way. */
  close(): void;
}

/** Opens WebGPU, else the CPU. A backend asked for by name is used or refused. */
export function open(options?: { backend?: "auto" | "wgpu" | "cpu" }): Promise<Lens>;
