//! Opens scans, for every command that takes one, and warns of what looks like a slip.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use cubelens::tomography::{Center, Geometry};
use cubelens_io::{Field, Scan, ScanOptions, read_angles, span_of};

use crate::context::Context;
use crate::values::{OrFile, Span};

#[derive(Args)]
#[command(next_help_heading = "The scan")]
pub struct Source {
    /// DXchange or NeXus, a folder of TIFF projections, or a scan or a sinogram in .npy or .tif
    #[arg(help_heading = None)]
    pub input: PathBuf,
    /// A range such as 0..180 or 0..=360, or a text file or .npy [default: the scan's own, else 0..180]
    #[arg(long, value_name = "RANGE|FILE", allow_hyphen_values = true)]
    angles: Option<OrFile<Span<f64>>>,
    /// The angles, of --angles or else of the scan, are radians and not degrees
    #[arg(long)]
    radians: bool,
    /// The counts without the sample; with a flat the input is normalised and its −log taken
    #[arg(long, value_name = "FILE|NUMBER", allow_negative_numbers = true)]
    flat: Option<OrFile<f32>>,
    /// The counts without the beam
    #[arg(long, value_name = "FILE|NUMBER", allow_negative_numbers = true)]
    dark: Option<OrFile<f32>>,
    /// The HDF5 dataset of the frames, if it is not found
    #[arg(long, value_name = "DATASET")]
    data_path: Option<String>,
    /// The dataset that marks projections 0, flats 1 and darks 2
    #[arg(long, value_name = "DATASET")]
    key_path: Option<String>,
    /// The dataset of the angles
    #[arg(long, value_name = "DATASET", conflicts_with = "angles")]
    angles_path: Option<String>,
}

impl Source {
    /// The scan, with what the flags replace in it.
    pub fn open(&self, context: &Context) -> Result<Scan> {
        let mut options = ScanOptions::default().skip_angles(self.angles.is_some());
        if let Some(name) = &self.data_path {
            options = options.data_path(name);
        }
        if let Some(name) = &self.key_path {
            options = options.key_path(name);
        }
        if let Some(name) = &self.angles_path {
            options = options.angles_path(name);
        }
        let mut scan = Scan::open_with(&self.input, &options)?;
        scan.warnings.iter().for_each(|it| context.warn(it));
        let field = |flag: &Option<OrFile<f32>>| match flag {
            None => Ok(None),
            Some(OrFile::Value(value)) => Ok(Some(Field::Constant(*value))),
            Some(OrFile::File(path)) => scan.open_field(path).map(Some),
        };
        let (flat, dark) = (field(&self.flat)?, field(&self.dark)?);
        (scan.flat, scan.dark) = (flat.or(scan.flat), dark.or(scan.dark));
        if let Some(angles) = self.angles(&scan)? {
            let degrees = |angle: f64| if self.radians { angle.to_degrees() } else { angle };
            scan.degrees = Some(angles.into_iter().map(degrees).collect());
        }
        Ok(scan)
    }

    /// As [`open`](Self::open). It says which angles a scan without any is taken to have.
    pub fn open_for(&self, is_half_acquisition: bool, context: &Context) -> Result<Scan> {
        let scan = self.open(context)?;
        if scan.degrees.is_none() {
            let end = if is_half_acquisition { 360 } else { 180 };
            context.note(format_args!("the scan has no angles, so they are taken to be 0..{end}"));
        }
        Ok(scan)
    }

    /// What the flags make the angles, in the unit that they name.
    fn angles(&self, scan: &Scan) -> Result<Option<Vec<f64>>> {
        let [count, _, columns] = scan.projections.shape();
        Ok(Some(match &self.angles {
            None if self.radians => {
                let own = scan
                    .degrees
                    .clone()
                    .context("--radians: the scan has no angles; give --angles")?;
                let span = span_of(&own);
                ensure!(span < 90.0, "--radians: the scan's angles span {span:.0}° as they are");
                own
            }
            None => return Ok(None),
            Some(OrFile::Value(span)) => {
                Geometry::check_size(columns, count).map(|()| span.steps(count))?
            }
            Some(OrFile::File(path)) => {
                ensure!(
                    path.exists(),
                    "--angles: {} is no file, and no range such as 0..180",
                    path.display()
                );
                read_angles(path)?
            }
        }))
    }

    /// The files and folders that it reads.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let fields = [&self.flat, &self.dark].into_iter().flatten().filter_map(OrFile::file);
        [&self.input].into_iter().chain(fields).chain(self.angles.as_ref().and_then(OrFile::file))
    }
}

pub fn warn_of_counts(scan: &Scan, context: &Context) -> Result<()> {
    if scan.flat.is_none() && scan.looks_raw()? {
        context.warn("this looks like raw counts, but is taken as line integrals; give --flat");
    }
    let [count, rows, columns] = scan.projections.shape();
    if let (Some(flat), Some(dark)) = (&scan.flat, &scan.dark)
        && Geometry::check_size(columns, count).is_ok()
    {
        // Fields that cannot be read are an error where they are used.
        let level = |field: &Field| field.mean(rows / 2..rows / 2 + 1, columns).ok()?.mean();
        if level(flat).zip(level(dark)).is_some_and(|(flat, dark)| flat < dark) {
            context.warn("the flat is darker than the dark; they may be swapped");
        }
    }
    Ok(())
}

/// Radians taken for degrees show up here too, as a scan of about 3°.
pub fn warn_of_gap(geometry: &Geometry, context: &Context) {
    let (gap, step) = (geometry.widest_gap().to_degrees(), 180.0 / geometry.radians().len() as f64);
    if gap > (10.0 * step).max(10.0) {
        let hint = if gap > 170.0 { "; if they are radians, add --radians" } else { "" };
        context.warn(format_args!("the angles leave a gap of {gap:.0}°, which will streak{hint}"));
    }
}

pub fn warn_of_half_acquisition(geometry: &Geometry, context: &Context) {
    let center = geometry.center();
    if span_of(geometry.radians()).to_degrees() > 330.0
        && !(0.25..0.75).contains(&((center + 0.5) / geometry.columns() as f64))
    {
        context.warn("the axis of this full turn is near the detector's edge; --half-acquisition would show all of the sample");
    }
}

pub fn warn_if_unsure(center: Center, context: &Context) {
    if !center.is_sure {
        context.warn(format_args!(
            "the centre {} is unsure; check the angles, compare slices with `cubelens center --try`, and give --center",
            center.column
        ));
    }
}
