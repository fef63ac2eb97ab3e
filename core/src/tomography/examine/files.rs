//! What a scan's files and a few of its rows show, even of a scan that cannot be reconstructed.

use cubelens_io::{Field, Missing, Scan};

use crate::Result;
use crate::tomography::geometry::Geometry;

#[derive(Clone, Debug, Default)]
pub struct Files {
    pub missing: Option<Missing>,
    /// The numbers of angles and of projections, if they differ.
    pub unequal_counts: Option<[usize; 2]>,
    /// There is no flat, but the projections look like counts.
    pub lacks_flat: bool,
    /// There are frames of a flat, but no dark.
    pub lacks_dark: bool,
    pub is_flat_darker: bool,
}

impl Files {
    /// For a scan whose shapes are fixed.
    pub fn of(scan: &Scan) -> Result<Self> {
        if let Some(Missing::Projections(_)) = scan.missing {
            return Ok(Self { missing: scan.missing.clone(), ..Self::default() });
        }
        let [count, rows, columns] = scan.projections.shape();
        let angles = scan.degrees.as_ref().map(Vec::len);
        let mut files = Self {
            missing: scan.missing.clone(),
            unequal_counts: angles.filter(|&angles| angles != count).map(|angles| [angles, count]),
            lacks_flat: scan.flat.is_none() && scan.looks_raw()?,
            lacks_dark: matches!(scan.flat, Some(Field::Frames(_))) && scan.dark.is_none(),
            is_flat_darker: false,
        };
        if rows == 0 || Geometry::check_size(columns, count).is_err() {
            return Ok(files);
        }
        // An acquisition that was cut off lacks its last frames.
        let middle = rows / 2..rows / 2 + 1;
        scan.projections.samples(count - 1..count, middle.clone())?;
        if let (Some(flat), Some(dark)) = (&scan.flat, &scan.dark) {
            // Fields that cannot be read are an error where they are used.
            let level = |field: &Field| field.mean(middle.clone(), columns).ok()?.mean();
            files.is_flat_darker =
                level(flat).zip(level(dark)).is_some_and(|(flat, dark)| flat < dark);
        }
        Ok(files)
    }
}
