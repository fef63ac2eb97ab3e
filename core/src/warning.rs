//! What a job says of a result that may be wrong.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a result may be wrong, for a program to match. It displays as in JSON: `center-unsure`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum WarningKind {
    /// The centre that was found may be more than a pixel off.
    CenterUnsure,
    /// The projections look like counts, but there is no flat.
    NoFlat,
    /// There are frames of a flat, but no dark.
    NoDark,
    /// The scan has no angles, and its frames do not confirm the default.
    AnglesAssumed,
    /// Flats or darks unlike their fellows were left out.
    OddReferences,
    /// Projections without beam were left out.
    BlankFrames,
    /// The beam in the air beside the sample differs from the flat's by over 5%, or drifts by that.
    Dose,
    /// The axis moves by over a pixel from the first row to the last.
    Tilt,
    /// The median that removes rings is so wide that it may add streaks.
    RingSize,
    /// The flat is darker than the dark.
    SwappedReferences,
    /// Over 1% of the samples were replaced, or saturated ones were met.
    BadPixels,
    /// The numbers in the names of a folder's frames skip some.
    MissingFrames,
    /// There are more or fewer angles than projections.
    AngleCount,
    /// The angles leave out a wedge of directions.
    AngleGap,
    /// A full turn about an axis near the detector's edge was not taken as a half acquisition.
    HalfAcquisition,
    /// The other processes of a sharded job seem not to be running.
    Shard,
    /// The window that was chosen from a few slices cuts off much of another.
    Clipped,
    /// A shift may be more than a pixel off.
    RegisterUnsure,
    /// A picture has values that are not finite.
    NotFinite,
    /// The output shows one of several pages.
    PagesLeftOut,
    /// A file of a batch was left out.
    Skipped,
    /// A cone-beam scan fits the opposite sense of rotation better.
    Direction,
    /// A scanner's file puts the source off the middle row, and neither it nor the frames tell on which side.
    CenterRowUnsure,
    /// The sample differs between the turns of a scan, which are averaged all the same.
    SampleChanges,
    /// The views were to be aligned, but show too little for that.
    AlignmentUnsure,
    /// The beam's hardening was to be found, but the slices do not tell it.
    HardeningUnsure,
}

/// A reason to doubt a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// For a program.
    pub kind: WarningKind,
    /// For a person. An option that it mentions stands in backticks, for
    /// [`spell_options`](crate::spell_options).
    pub message: String,
}

impl Warning {
    /// A warning of one's own, for [`Job::warn`](crate::Job::warn).
    pub fn new(kind: WarningKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
