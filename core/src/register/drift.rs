//! The drift of a stack, page by page.

use ndarray::Ix2;
use serde::{Deserialize, Serialize};

use super::translation::shift_into;
use super::{Doubt, Plan, Registration};
use crate::pointwise::Pointwise;
use crate::{Device, DeviceArray, Error, Result};

/// What each page of a stack is compared with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Reference {
    /// The first page.
    #[default]
    First,
    /// The page before it, for a scene that changes. Errors add up.
    Previous,
    /// The mean of the aligned pages before it, which has less noise.
    Mean,
}

/// The settings of a [`Drift`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct Options {
    /// What each page of a stack is compared with
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t, ignore_case = true))]
    pub to: Reference,
}

/// Finds how each page of a stack moves onto the first, in the memory of a few pages.
///
/// ```
/// use cubelens::{Device, register};
///
/// let device = Device::best()?;
/// let scene = ndarray::Array2::from_shape_fn((64, 70), |(y, x)| ((y * 91 + x * 57 + y * x * x) % 101) as f32);
/// let mut drift = register::Drift::new(&device, (64, 64), register::Options::default())?;
/// for left in 0..4 {
///     let page = device.upload(scene.slice(ndarray::s![.., left..left + 64]))?;
///     let found = drift.next_page(&page)?;
///     let aligned = register::shift(&page, [found.dy, found.dx])?;
///     assert!((found.dx - left as f64).abs() < 0.1 && aligned.dim() == (64, 64));
/// }
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct Drift {
    plan: Plan,
    to: Reference,
    /// A mean is held as a sum, whose phases are the same. The plan has it mended, as its second picture.
    reference: DeviceArray<f32, Ix2>,
    /// The latest shift that was found, once there is a reference.
    latest: Option<[f64; 2]>,
}

impl Drift {
    /// Plans for pages of `(height, width)`.
    pub fn new(device: &Device, shape: (usize, usize), options: Options) -> Result<Self> {
        let plan = Plan::new(device, shape)?;
        let reference = DeviceArray::unwritten(device, Ix2(shape.0, shape.1))?;
        Ok(Self { plan, to: options.to, reference, latest: None })
    }

    /// The shift of the next page. One that is blank or unlike the others is unsure, gets the shift of
    /// the page before it, and is compared with no later one.
    #[cfg(not(target_family = "wasm"))]
    pub fn next_page(&mut self, page: &DeviceArray<f32, Ix2>) -> Result<Registration> {
        pollster::block_on(self.next_page_async(page))
    }

    /// The shift of the next page. One that is blank or unlike the others is unsure, gets the shift of
    /// the page before it, and is compared with no later one.
    pub async fn next_page_async(&mut self, page: &DeviceArray<f32, Ix2>) -> Result<Registration> {
        page.check("the page", &self.plan.device, self.reference.shape())?;
        let left_at = |[dy, dx]: [f64; 2], peak| Registration {
            dy,
            dx,
            peak,
            is_sure: false,
            doubt: Some(Doubt::Weak),
        };
        let Some(latest) = self.latest else {
            if page.min_max_async().await?.is_none_or(|(least, most)| least == most) {
                return Ok(left_at([0.0; 2], 0.0));
            }
            self.reference.copy_from(page)?;
            self.plan.mend(1, page)?;
            self.latest = Some([0.0; 2]);
            return Ok(Registration { dy: 0.0, dx: 0.0, peak: 1.0, is_sure: true, doubt: None });
        };
        self.plan.mend(0, page)?;
        let mut found = match self.plan.compare(page, &self.reference).await {
            Ok(found) if found.doubt == Some(Doubt::Weak) => {
                return Ok(left_at(latest, found.peak));
            }
            Err(Error::Input(_)) => return Ok(left_at(latest, 0.0)),
            found => found?,
        };
        match self.to {
            Reference::First => {}
            Reference::Previous => {
                (found.dy, found.dx) = (found.dy + latest[0], found.dx + latest[1]);
                self.reference.copy_from(page)?;
                self.plan.mended.swap(0, 1);
            }
            Reference::Mean => {
                // The plan has left the page there without its hot pixels.
                let [mended, aligned] = &mut self.plan.mended;
                shift_into(mended, [found.dy, found.dx], true, aligned)?;
                Pointwise::PlusScaled.run(&mut self.reference, aligned, 1.0)?;
                self.plan.mend(1, &self.reference)?;
            }
        }
        self.latest = Some([found.dy, found.dx]);
        Ok(found)
    }
}
