//! The shift between two pictures, to a fraction of a pixel, by phase correlation (Kuglin and
//! Hines, IEEE Conference on Cybernetics and Society, 1975).
//!
//! Both are faded toward their edges and transformed. The product of their phases transforms back
//! into a peak at the shift. A Gaussian weight on that product makes the peak a Gaussian, whose
//! centre three samples along each axis give exactly.
//!
//! What both pictures have in one place draws the peak toward no shift. So hot pixels are removed first,
//! a small shift is sought again without the camera's fixed pattern, and a shift is sure only if it stays
//! when the windows are moved. [`Drift`] follows a stack, and `volumes` registers in three dimensions.
//!
//! ```
//! use cubelens::{Device, register};
//!
//! let device = Device::best()?;
//! let speckle = |(y, x): (usize, usize)| ((y * 91 + x * 57 + y * x * x) % 101) as f32;
//! let scene = ndarray::Array2::from_shape_fn((70, 70), speckle);
//! let first = device.upload(scene.slice(ndarray::s![3..67, 0..64]))?;
//! let second = device.upload(scene.slice(ndarray::s![0..64, 5..69]))?;
//! let found = register::Plan::new(&device, (64, 64))?.run(&first, &second)?;
//! assert!((found.dy - 3.0).abs() < 0.1 && (found.dx + 5.0).abs() < 0.1);
//! # Ok::<(), cubelens::Error>(())
//! ```

mod correlation;
mod drift;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
mod files;
mod kernels;
mod pattern;
mod translation;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub(crate) mod volumes;

use ndarray::Ix2;

use correlation::{Correlation, Peak};
pub use drift::{Drift, Options, Reference};
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use files::{pair_files, stack_file};
pub use translation::shift;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use volumes::{VolumeRegistration, volume_files, volumes};

use crate::zingers::ZingerRemoval;
use crate::{Device, DeviceArray, Error, Result, Warning, WarningKind};

/// Unrelated pictures give a peak of about 20 over the root of their pixels.
const SURE_PEAK: f64 = 30.0;
/// The windows are moved by the shift and so many pixels more, and the shift may then change by the second.
const PROBE: f64 = 3.0;
const STEADY: f64 = 0.5;
/// A peak at no shift may be the camera's own pattern, if another has this share of its height.
const RIVAL: f64 = 0.3;
/// A pattern's peak merges with one that lies within so many pixels, and leaves it lower than the second.
const MERGING: f64 = 4.0;
const CLEAN_PEAK: f64 = 0.8;
/// Without the pattern, unrelated pictures give a peak of up to 7 standard deviations.
const SURE_DEVIATIONS: f64 = 9.0;
/// Noise moves such a peak by up to so many pixels over its height.
const JITTER: f64 = 5.0;

/// How the first picture moves onto the second.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Registration {
    /// Down, in pixels, within half the picture's height.
    pub dy: f64,
    /// To the right, within half its width.
    pub dx: f64,
    /// The height of the correlation's peak: 1 for equal pictures, and near 0 for unrelated ones.
    pub peak: f64,
    /// It is false where the shift may be over a pixel off.
    pub is_sure: bool,
    doubt: Option<Doubt>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Doubt {
    Weak,
    Blurred,
    Pattern,
}

impl Registration {
    /// Its warning, unless it is sure.
    pub fn warning(&self) -> Option<Warning> {
        let message = match self.doubt? {
            Doubt::Weak => "the peak is weak: the pictures may not show the same scene",
            Doubt::Blurred => {
                "the pictures have too little fine detail to tell their shift to a pixel"
            }
            Doubt::Pattern => {
                "no shift fits best, but another fits too: a pattern of the camera may hide the true one"
            }
        };
        Some(Warning::new(WarningKind::RegisterUnsure, message))
    }
}

/// Registers pairs of grey pictures of one size.
pub struct Plan {
    device: Device,
    correlation: Correlation,
    /// Each picture without its hot pixels.
    mended: [DeviceArray<f32, Ix2>; 2],
}

impl Plan {
    /// Plans for pictures of `(height, width)`.
    pub fn new(device: &Device, shape: (usize, usize)) -> Result<Self> {
        let correlation = Correlation::new(device, shape)?;
        let plane = || DeviceArray::unwritten(device, Ix2(shape.0, shape.1));
        Ok(Self { device: device.clone(), correlation, mended: [plane()?, plane()?] })
    }

    /// Finds the shift by which `first` moves onto `second`.
    #[cfg(not(target_family = "wasm"))]
    pub fn run(
        &mut self,
        first: &DeviceArray<f32, Ix2>,
        second: &DeviceArray<f32, Ix2>,
    ) -> Result<Registration> {
        pollster::block_on(self.run_async(first, second))
    }

    /// Finds the shift by which `first` moves onto `second`.
    pub async fn run_async(
        &mut self,
        first: &DeviceArray<f32, Ix2>,
        second: &DeviceArray<f32, Ix2>,
    ) -> Result<Registration> {
        self.mend(0, first)?;
        self.mend(1, second)?;
        self.compare(first, second).await
    }

    /// Keeps the first (0) or the second (1) picture without its hot pixels.
    fn mend(&mut self, which: usize, picture: &DeviceArray<f32, Ix2>) -> Result<()> {
        let mended = &mut self.mended[which];
        let (height, width) = mended.dim();
        let role = ["the first picture", "the second picture"][which];
        picture.check(role, &self.device, &[height, width])?;
        let zingers = ZingerRemoval::new(&self.device);
        zingers.run_buffers(&picture.buffer, [1, height, width], &mut mended.buffer)
    }

    /// Both pictures have been [mended](Self::mend).
    async fn compare(
        &mut self,
        first: &DeviceArray<f32, Ix2>,
        second: &DeviceArray<f32, Ix2>,
    ) -> Result<Registration> {
        let mut found = judge(&mut self.correlation, self.mended.each_ref()).await?;
        if found.is_none_or(|found| found.doubt == Some(Doubt::Weak)) {
            // Specks that have moved are the scene itself.
            if let Some(mut raw) = judge(&mut self.correlation, [first, second]).await? {
                if raw.is_sure && raw.dy.hypot(raw.dx) < STEADY {
                    (raw.is_sure, raw.doubt) = (false, Some(Doubt::Pattern));
                }
                found = Some(raw);
            }
        }
        found.ok_or_else(|| {
            Error::Input("a picture is all zero, or has values that are not finite".into())
        })
    }
}

/// How far two shifts are apart, along the axis where that is most.
fn apart(a: [f64; 2], b: [f64; 2]) -> f64 {
    (a[0] - b[0]).abs().max((a[1] - b[1]).abs())
}

/// The offset of the windows with which a shift is tested.
fn probe(shift: [f64; 2], shape: &[usize]) -> [isize; 2] {
    [0, 1].map(|axis| {
        let beyond = PROBE.min((shape[axis] / 8) as f64);
        (shift[axis] + beyond.copysign(shift[axis])).round() as isize
    })
}

/// Nothing, if there is no peak at all.
async fn judge(
    correlation: &mut Correlation,
    pictures: [&DeviceArray<f32, Ix2>; 2],
) -> Result<Option<Registration>> {
    correlation.transform(pictures, [0, 0])?;
    let Some(Peak { shift, height, rival }) = correlation.by_phase().await? else {
        return Ok(None);
    };
    let found = |[dy, dx]: [f64; 2], doubt: Option<Doubt>| {
        Ok(Some(Registration { dy, dx, peak: height, is_sure: doubt.is_none(), doubt }))
    };
    let unless_steady = |shift, probed: Option<Peak>| {
        probed.is_none_or(|other| apart(other.shift, shift) >= STEADY).then_some(Doubt::Blurred)
    };
    let least = (SURE_PEAK / (pictures[0].len() as f64).sqrt()).min(0.5);
    let length = shift[0].hypot(shift[1]);
    let is_still = length < STEADY;

    if (is_still || length < MERGING && height < CLEAN_PEAK)
        && let Some(scene) = correlation.without_pattern().await?
        && scene.height > SURE_DEVIATIONS
        && apart(scene.shift, shift) > if is_still { JITTER / scene.height } else { STEADY }
    {
        correlation.transform(pictures, probe(scene.shift, pictures[0].shape()))?;
        let doubt = unless_steady(scene.shift, correlation.without_pattern().await?);
        // An unsteady shift is still a reason to doubt that nothing has moved.
        if doubt.is_none() || is_still && apart(scene.shift, shift) > 2.0 * STEADY {
            return found(scene.shift, doubt);
        }
    }
    let doubt = if height < least {
        Some(Doubt::Weak)
    } else if is_still && rival > least.max(RIVAL * height) {
        Some(Doubt::Pattern)
    } else {
        correlation.transform(pictures, probe(shift, pictures[0].shape()))?;
        unless_steady(shift, correlation.by_phase().await?)
    };
    found(shift, doubt)
}
