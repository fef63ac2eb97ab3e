//! A whole [`Bank`] for pictures that stay on the device.

use ndarray::{Ix2, Ix3};

use super::bank::{Response, Scale};
use super::{Bank, Options, Plan, energy, generate, s1};
use crate::{Device, DeviceArray, Result};

/// Gives a bank's responses to pictures of one size. Unlike [`Bank::apply`], it needs room for all of them
/// on the device.
///
/// ```
/// use cubelens::Device;
/// use cubelens::filter::{Bank, BankPlan, Options};
///
/// let device = Device::best()?;
/// let mut plan = BankPlan::new(&device, (40, 50), &Bank::dog(&[1.0, 2.0], 3)?, Options::default())?;
/// assert_eq!(plan.run(&device.zeros((40, 50))?)?.dim(), (6, 40, 50));
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct BankPlan {
    response: Response,
    orientations: usize,
    options: Options,
    /// For each scale, with the side of its filters.
    plans: Vec<(Plan, usize)>,
}

impl BankPlan {
    /// Plans for pictures of `(height, width)`.
    pub fn new(
        device: &Device,
        shape: (usize, usize),
        bank: &Bank,
        options: Options,
    ) -> Result<Self> {
        let options = bank.suiting(options);
        let plan = |scale: &Scale| {
            let taps = match scale {
                Scale::Generated(kernels) => generate(device, kernels)?,
                Scale::Given(taps) => device.upload(taps.view())?,
            };
            let side = taps.dim().1;
            Ok((Plan::new(device, shape, taps, options.clone())?, side))
        };
        let plans = bank.scales.iter().map(plan).collect::<Result<_>>()?;
        Ok(Self { response: bank.response, orientations: bank.orientations, options, plans })
    }

    /// The responses `(outputs, height, width)`.
    pub fn run(&mut self, picture: &DeviceArray<f32, Ix2>) -> Result<DeviceArray<f32, Ix3>> {
        let (height, width) = picture.dim();
        let shape = Ix3(self.plans.len() * self.orientations, height, width);
        let mut responses = DeviceArray::unwritten(picture.device(), shape)?;
        let is_single = self.plans.len() == 1;
        for (number, (plan, side)) in self.plans.iter_mut().enumerate() {
            let mut fill = |part: &mut DeviceArray<f32, Ix3>| match self.response {
                Response::Linear => plan.run_into(picture, part),
                Response::Energy => energy(&plan.run(picture)?).map(|energies| *part = energies),
                Response::S1 => {
                    plan.run_into(picture, part)?;
                    s1(part, picture, *side, self.options.border)
                }
            };
            match is_single {
                true => fill(&mut responses),
                false => responses
                    .update(number * self.orientations..(number + 1) * self.orientations, fill),
            }?;
        }
        Ok(responses)
    }
}
