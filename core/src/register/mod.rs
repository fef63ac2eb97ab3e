//! The shift between two pictures, to a fraction of a pixel, by phase correlation (Kuglin and
//! Hines, IEEE Conference on Cybernetics and Society, 1975).
//!
//! Both are faded toward their edges and transformed. The product of their phases transforms back
//! into a peak at the shift. A Gaussian weight on that product makes the peak a Gaussian, whose
//! centre three samples along each axis give exactly.
//!
//! What both pictures have in one place draws the peak toward no shift. So hot pixels are removed first,
//! and a shift is sure only if it stays when the windows are moved. [`Drift`] follows a stack.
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
mod translation;

use ndarray::Ix2;

use correlation::{Correlation, Peak};
pub use drift::{Drift, Options, Reference};
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use files::{pair_files, stack_file};
pub use translation::shift;

use crate::tomography::correct::ZingerRemoval;
use crate::{Device, DeviceArray, Error, Result, Warning, WarningKind};

/// Unrelated pictures give a peak of about 20 over the root of their pixels.
const SURE_PEAK: f64 = 30.0;
/// The windows are moved by the shift and so many pixels more, and the shift may then change by the second.
const PROBE: f64 = 3.0;
const STEADY: f64 = 0.5;
/// A peak at no shift may be the camera's own pattern, if another has this share of its height.
const RIVAL: f64 = 0.3;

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

/// Nothing, if there is no peak at all.
async fn judge(
    correlation: &mut Correlation,
    pictures: [&DeviceArray<f32, Ix2>; 2],
) -> Result<Option<Registration>> {
    let Some(Peak { shift, height, rival }) = correlation.run(pictures, [0, 0]).await? else {
        return Ok(None);
    };
    let least = (SURE_PEAK / (pictures[0].len() as f64).sqrt()).min(0.5);
    let doubt = if height < least {
        Some(Doubt::Weak)
    } else if shift[0].hypot(shift[1]) < STEADY && rival > least.max(RIVAL * height) {
        Some(Doubt::Pattern)
    } else {
        let probe = [0, 1].map(|axis| {
            let beyond = PROBE.min((pictures[0].shape()[axis] / 8) as f64);
            (shift[axis] + beyond.copysign(shift[axis])).round() as isize
        });
        let second = correlation.run(pictures, probe).await?;
        let is_steady =
            |other: Peak| (0..2).all(|axis| (other.shift[axis] - shift[axis]).abs() < STEADY);
        (!second.is_some_and(is_steady)).then_some(Doubt::Blurred)
    };
    Ok(Some(Registration {
        dy: shift[0],
        dx: shift[1],
        peak: height,
        is_sure: doubt.is_none(),
        doubt,
    }))
}
