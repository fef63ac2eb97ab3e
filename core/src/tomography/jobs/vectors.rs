//! A trajectory that a user gives as twelve numbers for each view.

use std::convert::Infallible;
use std::path::PathBuf;
use std::str::FromStr;

use cubelens_io::{Poses, read_table};
use serde::{Deserialize, Serialize};

use crate::tomography::geometry::trajectory::Pose;
use crate::{Error, Result};

/// A row of numbers for each view: its twelve in millimetres, or its two shifts. As text it is a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a file, or a list with a row of numbers for each view")]
#[non_exhaustive]
pub enum Vectors {
    /// The rows themselves.
    List(Vec<Vec<f64>>),
    /// A text file or a `.npy`.
    File(PathBuf),
}

impl FromStr for Vectors {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::File(text.into()))
    }
}

impl Vectors {
    pub(super) fn path(&mut self) -> Option<&mut PathBuf> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// Each should have so many `columns`.
    pub(super) fn rows(&self, columns: usize) -> Result<Vec<Vec<f64>>> {
        match self {
            Self::List(rows) => Ok(rows.clone()),
            Self::File(path) => Ok(read_table(path, columns)?),
        }
    }
}

/// Any trajectory, in ASTRA's vectors.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct VectorOptions {
    /// A text file or .npy with a row for each view: the source, the detector's middle, and its steps
    /// to the next column and the next row, in millimetres
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub cone_vectors: Option<Vectors>,
    /// A file of vectors with the direction of parallel rays in place of the source
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub parallel_vectors: Option<Vectors>,
}

impl VectorOptions {
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let given = self.cone_vectors.iter_mut().chain(&mut self.parallel_vectors);
        given.filter_map(Vectors::path)
    }

    /// Refuses any other `count` of views, and names the first that is no view.
    pub(super) fn read(&self, count: Option<usize>) -> Result<Option<Poses>> {
        let (name, vectors) = match (&self.cone_vectors, &self.parallel_vectors) {
            (None, None) => return Ok(None),
            (Some(vectors), None) => ("cone-vectors", vectors),
            (None, Some(vectors)) => ("parallel-vectors", vectors),
            _ => {
                return Err(Error::option(
                    "cone-vectors",
                    "give either them or `parallel-vectors`",
                ));
            }
        };
        let rows = vectors.rows(12)?;
        let are_parallel = self.parallel_vectors.is_some();
        let of_view = |(view, row): (usize, &Vec<f64>)| {
            let vector = <[f64; 12]>::try_from(&row[..])
                .map_err(|_| format!("view {view} has {} numbers, not 12", row.len()))?;
            Pose::of(vector, are_parallel)
                .fault()
                .map_or(Ok(vector), |fault| Err(format!("view {view} {fault}")))
        };
        let vectors: Result<Vec<_>, String> = rows.iter().enumerate().map(of_view).collect();
        let problem = match (vectors, count) {
            (Err(problem), _) => problem,
            (_, Some(count)) if count != rows.len() => {
                format!("there are {} views, but {count} projections", rows.len())
            }
            _ if rows.is_empty() => "there is no view".into(),
            (Ok(vectors), _) => return Ok(Some(Poses { vectors, are_parallel })),
        };
        Err(Error::option(name, problem))
    }
}
