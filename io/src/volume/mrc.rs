//! The header of an MRC2014 volume, which holds statistics of its values.

use mrc::Header;

use super::{SOFTWARE, VolumeInfo};
use crate::error::Problem;
use crate::{SampleType, values_in};

const HEADER_BYTES: usize = 1024;

/// The statistics of one slice.
#[derive(Clone, Copy, Default)]
pub(super) struct Statistics {
    least: f32,
    greatest: f32,
    mean: f64,
    variance: f64,
}

impl Statistics {
    pub fn of(kind: SampleType, slice: &[u8]) -> Self {
        let count = (slice.len() / kind.bytes()) as f64;
        // Sums about one of the values keep their digits.
        let origin = values_in(kind, slice).next().unwrap_or(0.0);
        let [mut least, mut greatest] = [origin; 2];
        let [mut sum, mut squares] = [0.0; 2];
        for value in values_in(kind, slice) {
            least = least.min(value);
            greatest = greatest.max(value);
            let step = f64::from(value) - f64::from(origin);
            sum += step;
            squares += step * step;
        }
        let variance = (squares / count - (sum / count).powi(2)).max(0.0);
        Self { least, greatest, mean: f64::from(origin) + sum / count, variance }
    }
}

/// MRC2014's bytes are signed, so ours take 16 bits.
pub(super) fn stored_type(kind: SampleType) -> SampleType {
    if kind == SampleType::U8 { SampleType::U16 } else { kind }
}

pub(super) fn header(info: &VolumeInfo, slices: &[Statistics]) -> Result<Vec<u8>, Problem> {
    let [depth, height, width] = info.shape;
    let count = info.slice_count();
    let (nz, ny, nx) = (count.try_into()?, height.try_into()?, width.try_into()?);
    let [z, y, x] = info.voxel_size.unwrap_or_default();
    let angstroms = |count: usize, micrometres: f64| (1e4 * count as f64 * micrometres) as f32;
    let mean = slices.iter().map(|slice| slice.mean).sum::<f64>() / count as f64;
    let spread = |slice: &Statistics| slice.variance + (slice.mean - mean).powi(2);
    let mut header = Header {
        nx,
        ny,
        nz,
        mode: if info.sample_type == SampleType::F32 { 2 } else { 6 },
        mx: nx,
        my: ny,
        mz: depth.try_into()?,
        xlen: angstroms(width, x),
        ylen: angstroms(height, y),
        zlen: angstroms(depth, z),
        dmin: slices.iter().fold(f32::MAX, |least, slice| least.min(slice.least)),
        dmax: slices.iter().fold(f32::MIN, |greatest, slice| greatest.max(slice.greatest)),
        dmean: mean as f32,
        rms: (slices.iter().map(spread).sum::<f64>() / count as f64).sqrt() as f32,
        ..Header::new()
    };
    // This space group marks a stack of volumes.
    header.ispg = info.steps.map_or(header.ispg, |_| 401);
    header.add_label(SOFTWARE);
    if let Some([low, high]) = info.window {
        header.add_label(&format!("window {low:e}..{high:e}"));
    }
    let mut bytes = [0; HEADER_BYTES];
    header.encode_to_bytes(&mut bytes);
    Ok(bytes.into())
}
