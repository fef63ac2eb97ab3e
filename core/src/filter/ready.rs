//! A bank by the name of its kind, with the usual scales and orientations.

use serde::{Deserialize, Serialize};

use super::Bank;
use crate::{Error, Result};

/// A family of filters over scales and orientations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum BankKind {
    /// Quadrature energy. The scales are periods, by default 4, 8, 16 and 32 at 8 orientations.
    Gabor,
    /// The S1 layer. The scales are sizes, by default 7, 9 … 37 at 4 orientations.
    Hmax,
    /// Oriented second derivatives. The scales are sigmas, by default 1, 2, 4 and 8 at 8
    /// orientations.
    Dog,
}

/// The parameters of a [`BankKind`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct BankOptions {
    /// How many, evenly over the half turn
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", conflicts_with = "kernel"))]
    pub orientations: Option<usize>,
    /// In pixels
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            value_name = "A,B,..",
            value_delimiter = ',',
            allow_hyphen_values = true,
            conflicts_with = "kernel"
        )
    )]
    pub scales: Vec<f64>,
    /// Gabor's signed responses at this phase in degrees, instead of the energy
    #[cfg_attr(
        feature = "clap",
        arg(long, allow_negative_numbers = true, conflicts_with = "kernel")
    )]
    pub phase: Option<f64>,
}

impl BankOptions {
    /// The orientations that are given, or else usual for `kind`.
    pub fn orientations_of(&self, kind: BankKind) -> usize {
        self.orientations.unwrap_or(if kind == BankKind::Hmax { 4 } else { 8 })
    }

    /// The bank that these describe.
    pub fn bank(&self, kind: BankKind) -> Result<Bank> {
        if self.phase.is_some() && kind != BankKind::Gabor {
            return Err(Error::option("phase", "only the gabor bank has one"));
        }
        let orientations = self.orientations_of(kind);
        let scales = match kind {
            _ if !self.scales.is_empty() => self.scales.clone(),
            BankKind::Gabor => vec![4.0, 8.0, 16.0, 32.0],
            BankKind::Dog => vec![1.0, 2.0, 4.0, 8.0],
            BankKind::Hmax => (7..=37).step_by(2).map(f64::from).collect(),
        };
        match (kind, self.phase) {
            (BankKind::Gabor, None) => Bank::gabor(&scales, orientations),
            (BankKind::Gabor, Some(phase)) => Bank::gabor_at_phase(&scales, orientations, phase),
            (BankKind::Dog, _) => Bank::dog(&scales, orientations),
            (BankKind::Hmax, _) => {
                let whole = |&size: &f64| match size.fract() == 0.0 && size >= 1.0 {
                    true => Ok(size as usize),
                    false => Err(Error::option(
                        "scales",
                        format!("{size} is not a whole number of pixels"),
                    )),
                };
                Bank::hmax(&scales.iter().map(whole).collect::<Result<Vec<_>>>()?, orientations)
            }
        }
    }
}
