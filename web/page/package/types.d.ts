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
  /** 255 if the file had 8 bits. SIFT otherwise finds white from the values. */
  white?: number;
}

export interface Device {
  backend: "wgpu" | "cpu";
  name: string;
  /** It is false for the CPU, and for WebGPU in software. */
  isHardwareGpu: boolean;
}

/** A call has begun to compile kernels, or has done so many slices of a volume, or so many steps toward those. */
export type Progress =
  | { stage: "compiling" }
  | { stage: "slices" | "iterations" | "weights" | "alignment"; done: number; total: number };

/** One of the command's warnings. An option that its message names stands in backticks, as the package takes it. */
export interface Warning {
  kind: string;
  message: string;
}

/** A fault that the scan shows, and that is corrected unasked. The message has its size. */
export interface Correction {
  kind: string;
  message: string;
  /** The option that leaves the fault as it is. */
  denial: Options.Slice;
}

/** `[height, width, channels]`, with the stored values. */
export interface Pixels extends Grid {
  /** The last channel is alpha. */
  hasAlpha: boolean;
}

/** What the commands `blur` or `edges`, `filter --kernel`, `register -o` and `filter --orientation-map` do. */
export type Edit =
  | ({ operation: "blur"; sigma: number | number[] } & Options.Blur)
  | ({ operation: "convolve"; kernel: Grid } & Options.Convolution)
  | { operation: "shift"; shift: number[] }
  | ({ operation: "orientation" } & BankOptions);

/** A picture's file, with its colours. Where a call takes one plane, it stands for its grey. */
export interface Image extends Pixels {
  readonly grey: Picture;
  /** If it has alpha, its colours as they look on a plain ground, which is what `fft` transforms. */
  readonly flattened?: Pixels;
  edit(edit: Edit): Promise<Pixels & { warnings: Warning[] }>;
  /** The bytes that the command would write to a `.png`, `.jpg`, `.tif` or `.pnm` of this name. */
  encode(edit: Edit, name: string): Promise<Uint8Array<ArrayBuffer>>;
}

/** A file's `webkitRelativePath`, or a name with slashes, puts it in a folder. */
export type Files = File | File[] | FileList;

/** What lies past a picture's edges, by SciPy's names. The default is `reflect`. */
export type Border = NonNullable<Options.Convolution["border"]>;

export interface ScanOptions {
  /** The degrees of each projection, a range such as `0..=180`, or a text or `.npy` file. The default is the scan's own. */
  angles?: number[] | string | Files;
  /** The angles are radians. */
  radians?: boolean;
  /** The counts without the sample, in place of the file's flats. */
  flat?: number | Files;
  /** The counts without the beam, likewise. */
  dark?: number | Files;
  /** The projections to leave out, each run from its first up to its end. */
  skip?: [start: number, end: number][];
  /** The HDF5 dataset of the frames, if it is not found. */
  dataPath?: string;
}

export interface VolumeOptions extends Options.Slice {
  /** The step of a time series. The default is the first. */
  step?: number;
  /** The detector's rows: one, or those from a first up to an end. The default is all. */
  rows?: number | [start: number, end: number];
}

/** The samples that were replaced from their neighbours, and the warnings that `examine` cannot give. */
export interface Repairs {
  badPixels: number;
  warnings: Warning[];
}

export interface VolumeShape {
  /** `[slices, height, width]` */
  shape: number[];
  /** If it is a time series. */
  steps: number | null;
  /** In µm along those axes, if it is known. */
  voxelSize: number[] | null;
}

/** A view of a volume from outside, with slice 0 on top. Angles are degrees. */
export interface Rendering {
  azimuth?: number;
  elevation?: number;
  compositing?: "opacity" | "maximum";
  /** The values that are transparent or black, and most opaque or white. */
  window: [low: number, high: number];
  /** The share of the light that one voxel at the top of the window stops. */
  opacity?: number;
  /** The height and the width of the image. */
  side?: number;
}

export interface SliceOptions extends Omit<VolumeOptions, "rows"> {
  /** The detector's row. The default is the middle one. */
  row?: number;
}

export interface Scan {
  /** Angles, rows and columns. */
  readonly shape: number[];
  /** What its files and a few rows show to be odd, with the kinds of the command's warnings. */
  readonly diagnosis: Warning[];
  /** The command's input and flags for it, and the files that were of no use. Loose files are in `FOLDER`. */
  readonly source: {
    input: string | null;
    flat: (number | string)[];
    dark: (number | string)[];
    angles: string | null;
    unused: string[];
  };
  /** For a person: what was read as what, and the first and the last angle. */
  readonly parts: {
    origin: string;
    flat: string | null;
    dark: string | null;
    degrees: number[] | null;
  };
  /** Its warning is that the centre is unsure, if it is. */
  findCenter(options?: Options.Center): Promise<Axis>;
  /** The axis that a reconstruction would use, what it would correct and make, and the warnings that need no slice. */
  examine(
    options?: VolumeOptions,
  ): Promise<Axis & { corrections: Correction[]; volume: VolumeShape; rows: number }>;
  /** One frame as it is stored, `[rows, columns]`. */
  projection(frame: number): Promise<Grid>;
  /** The corrected line integrals of a row, `[angles, columns]`. */
  sinogram(options?: SliceOptions): Promise<Grid>;
  slice(options?: SliceOptions): Promise<Grid & Repairs>;
  /** The slice's centred ln(1 + |F|²). The latest slice is not made again for this. */
  sliceSpectrum(options?: SliceOptions): Promise<Grid>;
  /** Likewise the bytes of its TIFF file, or with a window those of a PNG. */
  encodeSlice(
    options?: SliceOptions,
    window?: [low: number, high: number],
  ): Promise<Uint8Array<ArrayBuffer>>;
  /** The plane at a place along the volume's slices (0), rows (1) or columns (2). The volume may be of any size. */
  cut(axis: number, place: number, options?: VolumeOptions): Promise<Grid & Repairs>;
  /** An image from 0 to 1 of the volume, which is binned to 256 voxels a side for it. */
  render(rendering: Rendering, options?: VolumeOptions): Promise<Grid>;
  /** The text of a file for `recon --config`, with all that was found or chosen. */
  config(options?: VolumeOptions): Promise<string>;
  /** It may have up to 2 GB. */
  volume(options?: VolumeOptions): Promise<Volume>;
  /** Only the page of `cubelens view` can have a volume written to a path. @internal */
  write(
    output: string,
    options?: VolumeOptions,
  ): Promise<{ output: string; shape: number[]; warnings: Warning[] }>;
}

export interface Axis {
  center: number;
  sure: boolean;
  /** In degrees, if enough rows tell it. */
  tilt: number | null;
  warnings: Warning[];
}

/** `[slices, height, width]` */
export interface Volume extends Grid, Repairs {
  /** As `recon` writes it, with its parameters and its voxel size. */
  toTiff(): Blob;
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
  /** The text of `match --matches`. */
  csv: string;
}

/** A device in a worker of its own. Calls run in order, copy their arguments, and reject on failure or an unknown option. */
export interface Lens {
  readonly device: Device;

  /** Reads PNG, JPEG, TIFF, PNM, BMP, WebP or `.npy` as grey. `asStored` leaves out the EXIF orientation, as COLMAP does. */
  readPicture(file: File, options?: { asStored?: boolean }): Promise<Picture>;
  openImage(file: File): Promise<Image>;
  /** The bytes of an f32 TIFF file, of a plane, of `[pages, height, width]`, or of the colours of {@link Pixels}. */
  encodeTiff(picture: Grid): Promise<Uint8Array<ArrayBuffer>>;
  /** The bytes of a PNG of 8 bits, whose black and white are the window's ends. */
  encodePng(picture: Grid, window: [low: number, high: number]): Promise<Uint8Array<ArrayBuffer>>;
  encodeFeatures(
    features: Features,
    format: Options.FeatureFormat,
  ): Promise<Uint8Array<ArrayBuffer>>;

  /** The sinogram of the Shepp–Logan head, as `cubelens phantom` writes it. */
  phantom(size: number): Promise<Grid>;
  /** A scan's files, with any linked files, flats, darks and angles; or a scan or a sinogram in memory. */
  openScan(source: Files | Grid, options?: ScanOptions): Promise<Scan>;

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
  /** With `edges`, the picture less its blur. An {@link Image} keeps its colours. */
  blur(picture: Grid, options: Options.Blur & { sigma: number | number[] }): Promise<Grid>;
  /** `shift` is [down, right], by which `a` moves onto `b`. `peak` is near 0 for unrelated pictures. */
  register(
    a: Grid,
    b: Grid,
  ): Promise<{ shift: number[]; peak: number; sure: boolean; warnings: Warning[] }>;

  kernel(kernel: Kernel): Promise<Grid>;
  bank(picture: Grid, options: BankOptions): Promise<Bank>;

  /** The strongest feature comes first. */
  sift(picture: Picture, options?: Options.Sift): Promise<Features>;
  match(a: Features, b: Features, options?: Options.Match): Promise<Matches>;
  /** The picture as it looks after the homography, in a frame of `shape`. NaN marks what it lacks. */
  warp(picture: Grid, homography: number[], shape: number[]): Promise<Grid>;

  /** Rejects the calls that are under way with an `AbortError`. The next starts a new worker; scans and images stay usable. */
  cancel(): void;
  /** Ends the worker, and rejects the calls that are under way. */
  close(): void;
}

/** Opens WebGPU if that is hardware, else the CPU. A backend asked for by name is used or refused. */
export function open(options?: {
  backend?: "auto" | "wgpu" | "cpu";
  onProgress?: (progress: Progress) => void;
}): Promise<Lens>;
