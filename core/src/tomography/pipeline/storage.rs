//! How a volume is stored, and the window that its whole numbers get by default.

use std::ops::ControlFlow;

use cubelens_io::SampleType;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Pipeline, threads};
#[cfg(feature = "clap")]
use crate::options::flags::{self, STORAGE};
use crate::tomography::volume::Window;
use crate::{Error, Job, Result};

/// This share of a sampled slice may lie beyond either end of the window.
const OUTLIERS: f64 = 1e-4;
/// The window is wider than the sample's values by this share of their range, at either end.
const MARGIN: f64 = 0.05;

/// How a reconstruction's values are stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
#[non_exhaustive]
pub struct StorageOptions {
    /// The type of the stored values
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t, ignore_case = true, help_heading = STORAGE))]
    pub dtype: SampleType,
    /// The values that 0 and the greatest u8 or u16 stand for; by default they come from the data
    #[cfg_attr(feature = "clap", arg(long, value_name = "LOW..HIGH", allow_hyphen_values = true, value_parser = flags::interval, help_heading = STORAGE))]
    pub window: Option<[f64; 2]>,
    /// For a .zarr: 2 writes OME-Zarr 0.4, and 3 writes 0.5
    #[cfg_attr(feature = "clap", arg(long, value_name = "2|3", default_value_t = Self::default().zarr_format, help_heading = STORAGE))]
    pub zarr_format: u8,
}

impl Default for StorageOptions {
    fn default() -> Self {
        Self { dtype: SampleType::F32, window: None, zarr_format: 2 }
    }
}

impl StorageOptions {
    /// Checks them all, and gives the window if there is one.
    pub(super) fn checked_window(&self) -> Result<Option<Window>> {
        if !matches!(self.zarr_format, 2 | 3) {
            return Err(Error::option(
                "zarr-format",
                format!("{} is not 2 or 3", self.zarr_format),
            ));
        }
        let window = self.window.map(|[low, high]| Window::new(low, high)).transpose()?;
        if window.is_some() && self.dtype == SampleType::F32 {
            return Err(Error::option("window", "it is for whole numbers; give `dtype` u16 or u8"));
        }
        Ok(window)
    }
}

/// The least and the greatest value of a slice, but for its outliers.
fn extent(slice: &[f32]) -> [f32; 2] {
    // An odd step meets all columns of a slice whose side is a power of two.
    let some = slice.iter().step_by((slice.len() >> 20) | 1);
    let mut values = Vec::from_iter(some.copied().filter(|value| value.is_finite()));
    let Some(last) = values.len().checked_sub(1) else { return [0.0; 2] };
    let outliers = (OUTLIERS * last as f64) as usize;
    [outliers, last - outliers].map(|rank| *values.select_nth_unstable_by(rank, f32::total_cmp).1)
}

/// A window of round numbers about some values. Devices whose last bits differ then agree on it too.
fn window_about([least, greatest]: [f64; 2]) -> Result<Window> {
    let range = (greatest - least).max(1e-3 * least.abs().max(greatest.abs()));
    let range = if range > 1e-20 { range } else { 1.0 };
    let power = range.log10().floor() as i32 - 1;
    let step = 10f64.powi(power);
    let decimal = |steps: f64| format!("{steps}e{power}").parse().expect("it is a number");
    Window::new(
        decimal(((least - MARGIN * range) / step).floor()),
        decimal(((greatest + MARGIN * range) / step).ceil()),
    )
}

impl Pipeline {
    /// Chooses a window from a fixed sample of all the detector's rows, so that every shard gets the same.
    pub(super) fn sample_window(&mut self, job: &Job, may_keep_rows: bool) -> Result<Window> {
        let (reader, blocks, total) = self.sample(may_keep_rows);
        let workload = &reader.workload;
        let mut ends = [f64::MAX, f64::MIN];
        let measure = |_: &[usize], bytes: &[u8]| {
            let slices = bytemuck::cast_slice(bytes).par_chunks(workload.slice_pixels);
            for [least, greatest] in slices.map(extent).collect::<Vec<_>>() {
                ends = [ends[0].min(least.into()), ends[1].max(greatest.into())];
            }
            Ok(())
        };
        let mut progress = |done| {
            job.progress("samples", done, total)
                .map_or(ControlFlow::Break(()), ControlFlow::Continue)
        };
        threads::run(
            &reader,
            &mut self.stages,
            blocks.into_iter(),
            threads::Outlet::Writers(vec![Box::new(measure)]),
            &mut progress,
        )?;
        self.stages.steps.correction.forget_counts()?;
        window_about(ends)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
    #![proptest_config(crate::options::tests::seeded())]

    #[test]
    fn a_window_holds_its_values_and_little_more(least in -1.0..1.0f64, range in 0.01..2.0f64, power in -12..12) {
        let scale = 10f64.powi(power);
        let [low, high] = window_about([least * scale, (least + range) * scale]).unwrap().ends();
        prop_assert!(low < least * scale && (least + range) * scale < high);
        prop_assert!(high - low < 1.31 * range * scale);
    }

    }
}
