//! An image of a whole volume, by casting parallel rays through it (Levoy, IEEE Computer Graphics and
//! Applications 8, 1988).

use cubecl::prelude::*;
use cubelens_backends::{launch, on_gpu};
use ndarray::{ArrayView3, Ix2, Ix3};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Window;
use crate::kernel::{ReadOnly, THREADS, is_finite, saturated, thread_index};
use crate::{DeviceArray, Error, Result};

const MAX_SIDE: usize = 4096;
/// The samples along one ray, which are a voxel's width apart.
const MAX_STEPS: f64 = 16_384.0;
/// A ray ends once less than this share of the light is left.
const DARK: f32 = 1e-3;
/// The brightness of a surface that is seen edge on.
const AMBIENT: f32 = 0.3;
/// A gradient well below this is no surface.
const FLAT: f32 = 0.02;

/// How the values along a ray make its pixel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Compositing {
    /// Each value hides what lies behind it, the more so the higher it is. Surfaces are lit from the viewer.
    #[default]
    Opacity,
    /// The maximum intensity projection.
    Maximum,
}

/// A view of a volume from outside, with slice 0 on top.
///
/// ```
/// use cubelens::tomography::volume::{Compositing, Rendering};
///
/// let cube = cubelens::Device::best()?.upload(ndarray::Array3::from_elem((8, 8, 8), 0.5).view())?;
/// let rendering = Rendering { compositing: Compositing::Maximum, side: 32, ..Default::default() };
/// let image = rendering.run(&cube)?.download()?;
/// assert!((image[(16, 16)] - 0.5).abs() < 1e-5 && image[(0, 0)] == 0.0);
/// # Ok::<(), cubelens::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rendering {
    /// The degrees by which the viewer has gone round the axis. At 0 the columns run to the right, and the last row
    /// of the slices is nearest.
    pub azimuth: f64,
    /// The degrees from which the viewer looks down. At 90 the image shows the slices as they are stored.
    pub elevation: f64,
    /// How the values along a ray are combined.
    pub compositing: Compositing,
    /// The values that are transparent or black, and most opaque or white.
    pub window: [f64; 2],
    /// The share of the light that one voxel at the top of the window stops.
    pub opacity: f64,
    /// The depth of a voxel over its width.
    pub aspect: f64,
    /// The height and the width of the image, across which the volume's diagonal fits.
    pub side: usize,
}

impl Default for Rendering {
    fn default() -> Self {
        Self {
            azimuth: 30.0,
            elevation: 20.0,
            compositing: Compositing::default(),
            window: [0.0, 1.0],
            opacity: 0.5,
            aspect: 1.0,
            side: 512,
        }
    }
}

/// A volume whose values are mapped from the window to 0..1. Outside it they are 0.
#[derive(CubeType, CubeLaunch)]
struct Levels {
    values: ReadOnly<f32>,
    depth: i32,
    height: i32,
    width: i32,
    low: f32,
    gain: f32,
}

#[cube]
impl Levels {
    fn voxel(&self, z: i32, y: i32, x: i32) -> f32 {
        let mut level = 0.0f32;
        if z >= 0 && z < self.depth && y >= 0 && y < self.height && x >= 0 && x < self.width {
            let value = self.values[((z * self.height + y) * self.width + x) as usize];
            level = select(is_finite(value), saturated((value - self.low) * self.gain), 0.0);
        }
        level
    }

    fn in_slice(&self, z: i32, y: f32, x: f32) -> f32 {
        let (top, left) = (i32::cast_from(y.floor()), i32::cast_from(x.floor()));
        let (down, across) = (y - y.floor(), x - x.floor());
        let upper =
            (1.0 - across) * self.voxel(z, top, left) + across * self.voxel(z, top, left + 1);
        let lower = (1.0 - across) * self.voxel(z, top + 1, left)
            + across * self.voxel(z, top + 1, left + 1);
        upper + down * (lower - upper)
    }

    fn at(&self, z: f32, y: f32, x: f32) -> f32 {
        let mut level = 0.0f32;
        let is_near = z > -1.0 && y > -1.0 && x > -1.0 && z < f32::cast_from(self.depth);
        if is_near && y < f32::cast_from(self.height) && x < f32::cast_from(self.width) {
            let slice = i32::cast_from(z.floor());
            let first = self.in_slice(slice, y, x);
            level = first + (z - z.floor()) * (self.in_slice(slice + 1, y, x) - first);
        }
        level
    }
}

/// A thread owns a pixel. `camera` has four vectors of z, y and x: the first ray's start, and a step of one voxel's
/// width along the rays, to the right and down.
#[cube(launch_unchecked)]
fn cast_rays(
    levels: &Levels,
    camera: &ReadOnly<f32>,
    image: &mut Array<f32>,
    side: usize,
    pixel: f32,
    steps: usize,
    opacity: f32,
    #[comptime] is_maximum: bool,
) {
    let index = thread_index();
    if index < side * side {
        let right = pixel * f32::cast_from(index % side);
        let down = pixel * f32::cast_from(index / side);
        let mut brightness = 0.0f32;
        let mut light = 1.0f32;
        for step in 0..steps {
            let along = f32::cast_from(step);
            let z = camera[0] + along * camera[3] + right * camera[6] + down * camera[9];
            let y = camera[1] + along * camera[4] + right * camera[7] + down * camera[10];
            let x = camera[2] + along * camera[5] + right * camera[8] + down * camera[11];
            let level = levels.at(z, y, x);
            if is_maximum {
                brightness = level.max(brightness);
            } else if level > 0.0 && light > DARK {
                let mut square = 0.0f32;
                let mut facing = 0.0f32;
                for axis in 1..4usize {
                    let (dz, dy, dx) =
                        (camera[3 * axis], camera[3 * axis + 1], camera[3 * axis + 2]);
                    let slope =
                        levels.at(z + dz, y + dy, x + dx) - levels.at(z - dz, y - dy, x - dx);
                    square += slope * slope;
                    facing = select(axis == 1, slope.abs(), facing);
                }
                let stopped = light * opacity * level;
                brightness +=
                    stopped * (AMBIENT + (1.0 - AMBIENT) * facing / (square.sqrt() + FLAT));
                light -= stopped;
            }
        }
        image[index] = brightness;
    }
}

/// The trilinear interpolation of levels, which are 0 outside their array.
fn level_at(levels: ArrayView3<f32>, place: [f32; 3]) -> f32 {
    if place.iter().zip(levels.shape()).any(|(&at, &len)| at <= -1.0 || at >= len as f32) {
        return 0.0;
    }
    let [z, y, x] = place.map(|at| {
        let next = (at + 1.0) as usize;
        [(next.wrapping_sub(1), next as f32 - at), (next, at + 1.0 - next as f32)]
    });
    let mut sum = 0.0;
    for (z, a) in z {
        for (y, b) in y {
            for (x, c) in x {
                sum += a * b * c * levels.get((z, y, x)).unwrap_or(&0.0);
            }
        }
    }
    sum
}

impl Rendering {
    fn check(&self) -> Result<()> {
        for (name, value, range) in [
            ("azimuth", self.azimuth, -1e6..=1e6),
            ("elevation", self.elevation, -90.0..=90.0),
            ("opacity", self.opacity, 0.0..=1.0),
            ("aspect", self.aspect, 1e-3..=1e3),
            ("side", self.side as f64, 1.0..=MAX_SIDE as f64),
        ] {
            if !range.contains(&value) {
                let problem = format!("{value} is not from {} to {}", range.start(), range.end());
                return Err(Error::option(name, problem));
            }
        }
        Window::new(self.window[0], self.window[1]).map(drop)
    }

    /// The vectors that `cast_rays` takes, for a volume whose diagonal is so long.
    fn camera(&self, shape: &[usize], diagonal: f64) -> [[f32; 3]; 4] {
        let (sine, cosine) = self.azimuth.to_radians().sin_cos();
        let (above, level) = self.elevation.to_radians().sin_cos();
        let [along, right, down] = [
            [above / self.aspect, -level * cosine, -level * sine],
            [0.0, -sine, cosine],
            [level / self.aspect, above * cosine, above * sine],
        ];
        let aside = diagonal / 2.0 * (1.0 - 1.0 / self.side as f64);
        let start = [0, 1, 2].map(|axis| {
            let middle = (shape[axis] as f64 - 1.0) / 2.0;
            middle - diagonal / 2.0 * along[axis] - aside * (right[axis] + down[axis])
        });
        [start, along, right, down].map(|vector| vector.map(|part| part as f32))
    }

    /// The brightness of the ray from this point, on the CPU.
    fn cast(&self, levels: ArrayView3<f32>, camera: &[[f32; 3]; 4], steps: usize) -> f32 {
        let moved = |from: [f32; 3], by: f32, toward: [f32; 3]| {
            [0, 1, 2].map(|axis| from[axis] + by * toward[axis])
        };
        let places = (0..steps).map(|step| moved(camera[0], step as f32, camera[1]));
        let samples = places.map(|place| (place, level_at(levels, place)));
        if self.compositing == Compositing::Maximum {
            return samples.fold(0.0, |most, (_, level)| level.max(most));
        }
        let (mut brightness, mut light) = (0.0, 1.0);
        for (place, level) in samples.filter(|&(_, level)| level > 0.0) {
            let slopes = [camera[1], camera[2], camera[3]].map(|toward| {
                level_at(levels, moved(place, 1.0, toward))
                    - level_at(levels, moved(place, -1.0, toward))
            });
            let steepness = slopes.iter().map(|slope| slope * slope).sum::<f32>().sqrt();
            let stopped = light * self.opacity as f32 * level;
            brightness +=
                stopped * (AMBIENT + (1.0 - AMBIENT) * slopes[0].abs() / (steepness + FLAT));
            light -= stopped;
            if light <= DARK {
                break;
            }
        }
        brightness
    }

    /// The image of `(slices, height, width)`, with values from 0 to 1. Values that are not finite are transparent.
    pub fn run(&self, volume: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix2>> {
        self.check()?;
        let (device, side, (depth, height, width)) = (volume.device(), self.side, volume.dim());
        let diagonal = (depth as f64 * self.aspect).hypot(height as f64).hypot(width as f64);
        if volume.is_empty() || diagonal > MAX_STEPS || volume.len() > i32::MAX as usize {
            let problem = "it is empty, or has over 2³¹ voxels or a diagonal of over 16,384";
            return Err(Error::Limit(format!("{:?} is not rendered: {problem}", volume.shape())));
        }
        let camera = self.camera(volume.shape(), diagonal);
        let (pixel, steps) = ((diagonal / side as f64) as f32, diagonal as usize + 1);
        let (low, gain) = (self.window[0] as f32, (1.0 / (self.window[1] - self.window[0])) as f32);
        let mut image = DeviceArray::unwritten(device, Ix2(side, side))?;
        if device.is_cpu() {
            let levels = ArrayView3::from_shape(volume.dim(), volume.buffer.host());
            let levels = levels.expect("it holds them").mapv(|value| match value.is_finite() {
                true => ((value - low) * gain).clamp(0.0, 1.0),
                false => 0.0,
            });
            let pixels = image.buffer.host_mut()[..side * side].par_iter_mut().enumerate();
            pixels.for_each(|(index, brightness)| {
                let [right, down] = [index % side, index / side].map(|count| pixel * count as f32);
                let mut own = camera;
                own[0] =
                    [0, 1, 2].map(|axis| own[0][axis] + right * own[2][axis] + down * own[3][axis]);
                *brightness = self.cast(levels.view(), &own, steps);
            });
            return Ok(image);
        }
        let camera = device.table(camera.as_flattened())?;
        let (opacity, is_maximum) = (self.opacity as f32, self.compositing == Compositing::Maximum);
        on_gpu!(device.raw, |gpu| {
            let [depth, height, width] = [depth, height, width].map(|len| len as i32);
            let levels = LevelsLaunch::new(volume.buffer.arg(), depth, height, width, low, gain);
            let pixels = image.buffer.arg_out();
            // Bounds: each voxel's place is tested against the shape, and the camera has twelve numbers.
            launch!(
                gpu,
                (side * side).div_ceil(THREADS),
                THREADS,
                cast_rays(levels, camera.arg(), pixels, side, pixel, steps, opacity, is_maximum)
            )
        })?;
        Ok(image)
    }
}
