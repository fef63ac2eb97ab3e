//! From the features of two pictures to the map between them.

use std::fmt::Write;

use super::{Candidates, Homography, Matcher, RansacOptions};
use crate::Result;
use crate::sift::{Features, Keypoint};

/// What two pictures have in common.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Correspondence {
    /// For each match, the number of its feature in either picture.
    pub pairs: Vec<[usize; 2]>,
    /// For each match, its `[x, y]` in either picture.
    pub points: Vec<[[f64; 2]; 2]>,
    /// The map that most of them agree with, if there is one.
    pub homography: Option<Homography>,
}

impl Correspondence {
    /// The numbers of the matches that agree with the homography.
    pub fn inliers(&self) -> &[usize] {
        self.homography.as_ref().map_or(&[], |fit| &fit.inliers)
    }

    /// A header, and `x1,y1,x2,y2,inlier` for each match.
    pub fn to_csv(&self) -> String {
        let mut agrees = vec![0; self.points.len()];
        self.inliers().iter().for_each(|&number| agrees[number] = 1);
        let mut text = String::from("x1,y1,x2,y2,inlier\n");
        for (points, agrees) in self.points.iter().zip(agrees) {
            let [[x1, y1], [x2, y2]] = points.map(|point| point.map(|place| place as f32));
            writeln!(text, "{x1},{y1},{x2},{y2},{agrees}").expect("a string takes all");
        }
        text
    }

    /// The pictures side by side, with lines for up to 200 of the inliers, or of the matches if there
    /// is no homography.
    #[cfg(feature = "io")]
    pub fn draw(&self, pictures: [ndarray::ArrayView2<'_, f32>; 2]) -> crate::io::Picture {
        /// More lines than this would hide the pictures.
        const DRAWN: usize = 200;
        let shown = match &self.homography {
            Some(fit) => fit.inliers.iter().map(|&number| self.points[number]).collect(),
            None => self.points.clone(),
        };
        let step = shown.len().div_ceil(DRAWN).max(1);
        cubelens_io::drawing::matches(pictures, &Vec::from_iter(shown.into_iter().step_by(step)))
    }
}

impl Matcher {
    /// Matches the features of two pictures, and fits a homography with the default settings.
    #[cfg(not(target_family = "wasm"))]
    pub fn correspond(&mut self, first: &Features, second: &Features) -> Result<Correspondence> {
        pollster::block_on(self.correspond_async(first, second))
    }

    /// Matches the features of two pictures, and fits a homography with the default settings.
    pub async fn correspond_async(
        &mut self,
        first: &Features,
        second: &Features,
    ) -> Result<Correspondence> {
        first.check().and(second.check())?;
        let queries = self.device.upload(first.descriptors.view())?;
        let candidates = self.device.upload(second.descriptors.view())?;
        let candidates = self.candidates_async(&queries, &candidates).await?;
        self.correspond_among(&candidates, first, second)
    }

    /// The same from the candidates of these features.
    #[doc(hidden)]
    pub fn correspond_among(
        &self,
        candidates: &Candidates,
        first: &Features,
        second: &Features,
    ) -> Result<Correspondence> {
        let pairs = self.passing(candidates);
        let point = |keypoint: Keypoint| [keypoint.x, keypoint.y].map(f64::from);
        let points: Vec<_> = pairs
            .iter()
            .map(|&[a, b]| [point(first.keypoints[a]), point(second.keypoints[b])])
            .collect();
        let homography = Homography::fit(&points, RansacOptions::default())?;
        Ok(Correspondence { pairs, points, homography })
    }
}
