// Made from the library's options by `UPDATE_DOCS=1 cargo test typescript`.

export type BankKind = "gabor" | "hmax" | "dog";
export type FeatureFormat = "npz" | "colmap" | "lowe";

export interface Slice {
  /** Find a shift for each view by matching it with the volume's projection; by default where the views jump or drift, and in a tilt series whose centre is not given. */
  align?: boolean;
  /** Let tv's values fall below zero; by default they may where the projections show negative values. */
  allowNegative?: boolean;
  /** By default true. */
  auto?: boolean;
  /** Make each line integral p into p + C·p²; auto finds the C that makes the materials most even. */
  beamHardening?: number | "auto";
  /** Average blocks of K × K pixels; the other options still speak of the detector's. */
  bin?: number;
  /** The column of the rotation axis, from 0; by default it is found. */
  center?: number;
  /** The row of the source's plane, or in laminography of the sample's; by default that of a cone beam is found if its frames tell it, and any other is the middle row. */
  centerRow?: number;
  /** Set to zero what lies outside the inscribed circle, or one of this ratio to it. */
  circle?: number;
  /** Millimetres from the sample to the detector. */
  distance?: number;
  /** The beam's energy in keV. */
  energy?: number;
  /** Pad the projections, for a sample wider than the detector; by default where their edges show one. */
  extend?: boolean;
  /** The window on the ramp filter. */
  filter?: "ramp" | "shepp" | "cosine" | "hamming" | "hann" | "parzen";
  /** How several flats are combined. */
  flatMethod?: "mean" | "median" | "interpolate";
  /** The scan is a full turn about an axis near the detector's edge; by default where the sample leaves the detector on that side. */
  halfAcquisition?: boolean;
  /** The number of iterations; by default 200 for sirt, 20 for cgls, and 50 for tv or 30 where the rays cross the slices. */
  iterations?: number;
  /** Laminography: the degrees between the beam and the slices, positive if it runs toward slice 0. */
  laminoAngle?: number;
  /** How the slices are made. */
  method?: "gridding" | "sinc" | "sirt" | "cgls" | "tv";
  /** Scale each projection so that the air at the detector's sides transmits 1; by default where it does not. */
  normalizeDose?: boolean;
  /** Retrieve the phase by Paganin's method, for this δ/β; what else it needs may come from the scan. */
  paganin?: number;
  /** A helix: the millimetres by which the source and the detector move toward higher slices in +360°. */
  pitch?: number;
  /** The size of a pixel in micrometres, or auto for the scan's own; values are then in cm⁻¹. */
  pixelSize?: number | "auto";
  /** Filter all stripes out of each sinogram; by default only pixels that stand out are repaired. */
  removeRings?: boolean;
  /** Replace bright specks in the projections, flats and darks by their neighbours' median; by default where the scan has some. */
  removeZingers?: boolean;
  /** Negate the angles; by default where the frames of a cone beam fit that sense of rotation. */
  reverse?: boolean;
  /** How rings are removed; by default by sorting. */
  ringMethod?: "sort" | "wavelet";
  /** The columns across which rings are smoothed; by default 21, or less on a narrow detector. */
  ringSize?: number;
  /** Keep only this rectangle of each slice: its left column, top row, width and height. */
  roi?: [number, number, number, number];
  /** Millimetres from the source of a cone beam to the rotation axis. */
  sourceToAxis?: number;
  /** Millimetres from that source to the detector; the pixel size is then the detector's own. */
  sourceToDetector?: number;
  /** Turn the projections for an axis of this tilt, positive where its column grows with the row, up to ±180; by default where the scan surely shows one. */
  tilt?: number | "auto";
  /** The volume's slices, height and width; by default it holds what the detector sees. */
  volume?: [number, number, number];
  /** The side of a voxel in micrometres; by default that of a pixel at the axis. */
  voxelSize?: number;
  /** The weight of the total variation; by default the one that best predicts held-out angles. */
  weight?: number;
}

export interface Center {
  /** By default true. */
  auto?: boolean;
  /** The row of the source's plane, or in laminography of the sample's; by default that of a cone beam is found if its frames tell it, and any other is the middle row. */
  centerRow?: number;
  /** The scan is a full turn about an axis near the detector's edge. */
  halfAcquisition?: boolean;
  /** Laminography: the degrees between the beam and the slices, positive if it runs toward slice 0. */
  laminoAngle?: number;
  /** The size of the detector's pixel in micrometres, or auto for the scan's own; a cone beam needs it. */
  pixelSize?: number | "auto";
  /** Millimetres from the source of a cone beam to the rotation axis. */
  sourceToAxis?: number;
  /** Millimetres from that source to the detector; the pixel size is then the detector's own. */
  sourceToDetector?: number;
}

export interface Convolution {
  /** What lies past the picture's edges. */
  border?: "reflect" | "mirror" | "nearest" | "wrap" | "constant";
  /** How the convolution is computed. */
  method?: "auto" | "direct" | "fft";
}

export interface Blur {
  /** By default true. */
  alpha?: boolean;
  /** What lies past the picture's edges. */
  border?: "reflect" | "mirror" | "nearest" | "wrap" | "constant";
  /** By default false. */
  edges?: boolean;
  /** Take the weighted mean of the finite samples, which fills holes. */
  ignoreNan?: boolean;
  /** How the convolution is computed. */
  method?: "auto" | "direct" | "fft";
  /** A fixed filter instead of a Gaussian. */
  profile?: "qfft";
  /** The Gaussian's standard deviation in pixels, or one for each axis; 0 does not blur. */
  sigma?: number | number[];
}

export interface Kernel {
  /** The number of half periods across the filter; by default 4. */
  div?: number;
  /** The envelope's aspect ratio; by default 0.3. */
  gamma?: number;
  /** How to scale the taps. */
  normalize?: "none" | "sum" | "zero-mean" | "unit";
  /** The wave's period in pixels. */
  period?: number;
  /** The wave's phase in degrees; by default 0. */
  phase?: number;
  /** The number of taps to either side of the middle; by default enough for the sigma. */
  radius?: number;
  /** The Gaussian's standard deviation in pixels; for gabor by default 0.56 periods. */
  sigma?: number;
  /** The standard deviation along the stripes; by default the sigma. */
  sigmaMinor?: number;
  /** The standard deviation of the wider Gaussian; by default 1.6 times the sigma. */
  sigmaOuter?: number;
  /** The filter's side in pixels. */
  size?: number;
  /** Degrees from +x toward +y, by default 0; several give a bank. */
  theta?: number[];
}

export interface Bank {
  /** How many, evenly over the half turn. */
  orientations?: number;
  /** Gabor's signed responses at this phase in degrees, instead of the energy. */
  phase?: number;
  /** In pixels. */
  scales?: number[];
}

export interface Sift {
  /** Keep a feature only if its response times the number of layers is at least this. */
  contrast?: number;
  /** By default true. */
  double?: boolean;
  /** Drop features whose curvatures differ by this factor. */
  edgeRatio?: number;
  /** The number of scales in each octave. */
  layers?: number;
  /** Keep only this number of features, the strongest. */
  maxFeatures?: number;
  /** Search at most so many octaves; by default all. */
  octaves?: number;
  /** The value that stands for white; by default 255 for 8 bits, and otherwise found from the image's values. */
  range?: number;
  /** By default true. */
  rootSift?: boolean;
  /** Give every feature an angle of zero. */
  upright?: boolean;
}

export interface Match {
  /** By default true. */
  crossCheck?: boolean;
  /** A match must be nearer than this share of the runner-up's distance. */
  ratio?: number;
}
