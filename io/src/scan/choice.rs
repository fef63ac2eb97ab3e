//! Narrows a scan to some of its projections and columns, which keep the detector's numbers.

use std::ops::Range;

use super::derived::{select_columns, select_frames};
use crate::error::{At, unsuitable};
use crate::{Field, Result, Scan};

/// A scan with more projections is refused later, and so nothing is listed for them.
const MAX_STEPS: usize = 1 << 20;

/// Where a scan's projections and columns are among those that are stored.
#[derive(Clone, Debug, Default)]
pub(crate) struct Choice {
    /// The number of each projection, and how many are stored.
    projections: Option<(Vec<usize>, usize)>,
    per_step: Option<usize>,
    pub(super) first_column: usize,
    pub(super) quarter_turns: u8,
}

impl Scan {
    /// Takes it as stored with four axes: a series with so many projections in each step.
    pub fn in_steps_of(mut self, views: usize) -> Self {
        let (count, views) = (self.projections.shape()[0], views.max(1));
        let firsts = (0..count).step_by(views).take(MAX_STEPS);
        self.steps = Some(firsts.map(|first| first..first + views).collect());
        self.choice.per_step = Some(views);
        self
    }

    /// The projections of each step, if it is stored with four axes.
    pub fn views_per_step(&self) -> Option<usize> {
        self.choice.per_step
    }

    /// If it has four axes and these are the values of one step, one for each of its projections.
    pub fn repeat_for_steps<T: Clone>(&self, values: Vec<T>) -> Vec<T> {
        if self.choice.per_step != Some(values.len()) || self.projections.shape()[0] > MAX_STEPS {
            return values;
        }
        let (numbers, _) = self.projection_numbers();
        numbers.iter().map(|number| values[number % values.len()].clone()).collect()
    }

    /// Keeps only these of its projections, with their angles. A scan without angles keeps the
    /// default ones of all that it had.
    pub fn choose_projections(&mut self, chosen: &[usize]) -> Result<()> {
        let count = self.projections.shape()[0];
        let problem = match (&self.degrees, chosen.iter().max()) {
            (Some(degrees), _) if degrees.len() != count => {
                Some(format!("there are {} angles, but it has {count} projections", degrees.len()))
            }
            (_, Some(last)) if *last >= count => {
                Some(format!("it has no projection {last}, but only {count}"))
            }
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(unsuitable(problem)).at(self.projections.path());
        }
        let (numbers, stored) = self.projection_numbers();
        self.choice.projections =
            Some((chosen.iter().map(|&place| numbers[place]).collect(), stored));
        self.degrees =
            self.degrees.take().map(|all| chosen.iter().map(|&place| all[place]).collect());
        if let Some(poses) = self.poses.as_mut().filter(|poses| poses.vectors.len() == count) {
            poses.vectors = chosen.iter().map(|&place| poses.vectors[place]).collect();
        }
        if let Some(shifts) = self.shifts.as_mut().filter(|shifts| shifts.len() == count) {
            *shifts = chosen.iter().map(|&place| shifts[place]).collect();
        }
        self.projections = select_frames(&self.projections, chosen.into());
        Ok(())
    }

    /// The number of each projection among those that are stored, and how many those are.
    pub fn projection_numbers(&self) -> (Vec<usize>, usize) {
        let count = self.projections.shape()[0];
        let chosen = self.choice.projections.clone().filter(|(numbers, _)| numbers.len() == count);
        chosen.unwrap_or_else(|| ((0..count).collect(), count))
    }

    /// Keeps only these of its columns, in the flat and the dark too. A centre, given or found, still
    /// counts all the detector's.
    pub fn choose_columns(&mut self, chosen: Range<usize>) -> Result<()> {
        let width = self.projections.shape()[2];
        let fields = self.flat.iter_mut().chain(&mut self.dark).filter_map(|field| match field {
            Field::Frames(stack) => Some(stack),
            Field::Constant(_) => None,
        });
        let stacks = Vec::from_iter([&mut self.projections].into_iter().chain(fields));
        for stack in &stacks {
            let problem = match stack.shape()[2] {
                own if own != width => {
                    format!("it has {own} columns, but the projections have {width}")
                }
                _ if chosen.is_empty() || chosen.end > width => {
                    format!("{chosen:?} is empty or outside its columns 0..{width}")
                }
                _ => continue,
            };
            return Err(unsuitable(problem)).at(stack.path());
        }
        stacks.into_iter().for_each(|stack| *stack = select_columns(stack, chosen.clone()));
        let shift = ((chosen.start + chosen.end) as f64 - width as f64) / 2.0;
        for vector in self.poses.iter_mut().flat_map(|poses| &mut poses.vectors) {
            (3..6).for_each(|part| vector[part] += shift * vector[part + 3]);
        }
        self.choice.first_column += chosen.start;
        Ok(())
    }

    /// The detector's number of the frames' first column.
    pub fn first_column(&self) -> usize {
        self.choice.first_column
    }
}
