//! How an array continues past its edges.

use serde::{Deserialize, Serialize};

/// What lies beyond the edge of `a b c d`. The names are SciPy's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Border {
    /// `c b a | a b c d | d c b`
    #[default]
    Reflect,
    /// `d c b | a b c d | c b a`
    Mirror,
    /// `a a a | a b c d | d d d`
    Nearest,
    /// `b c d | a b c d | a b c`
    Wrap,
    /// `0 0 0 | a b c d | 0 0 0`
    Constant,
}

/// In a table of [`Border::sources`], a position that holds zero.
pub(crate) const OUTSIDE: u32 = u32::MAX;

impl Border {
    /// After how many samples the continued line repeats, if it does.
    pub(crate) fn period(self, len: usize) -> Option<usize> {
        match self {
            Self::Reflect => Some(2 * len),
            Self::Mirror => Some((2 * len - 2).max(1)),
            Self::Wrap => Some(len),
            Self::Nearest | Self::Constant => None,
        }
    }

    /// The sample of a line of `len` that each position repeats, or [`OUTSIDE`].
    pub(crate) fn sources(self, positions: impl Iterator<Item = isize>, len: usize) -> Vec<u32> {
        let last = len as isize - 1;
        let period = self.period(len);
        let source = |position: isize| match period {
            Some(period) => {
                let place = position.rem_euclid(period as isize);
                let back = period as isize - place - isize::from(self == Self::Reflect);
                (if place <= last { place } else { back }) as u32
            }
            None if self == Self::Constant && !(0..=last).contains(&position) => OUTSIDE,
            None => position.clamp(0, last) as u32,
        };
        positions.map(source).collect()
    }
}
