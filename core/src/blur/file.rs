//! Blurs a file, a few pages at a time.

use std::ops::Range;
use std::path::Path;

use cubelens_io::{PageAxis, Picture, PictureFile};
use ndarray::{Axis, s};

use super::Options;
use crate::io::edits::{IN_BLUR, blurred, count_holes, holes_warning};
use crate::io::pages::{PictureOutput, guard_output, part_len};
use crate::{Border, Error, Job, Result};

/// The slices that `own` of `depth` are blurred from, as up to three runs, and where `own` begin in those.
fn with_margins(own: Range<usize>, depth: usize, options: &Options) -> (Vec<Range<usize>>, usize) {
    let reach = options.reach(0);
    let inside = own.start.saturating_sub(reach)..depth.min(own.end + reach);
    let before = own.start - inside.start;
    if options.convolution.border != Border::Wrap || own.len() == depth {
        return (vec![inside], before);
    }
    let after = inside.end - own.end;
    let runs = [depth + before - reach..depth, inside, 0..reach - after];
    (runs.into_iter().filter(|run| !run.is_empty()).collect(), reach)
}

/// Filters the pages of a file into another, which may be the same. It gives the output's shape.
///
/// A channel is alpha only where the file says so. A sigma across the pages follows the slices of a
/// hyperstack, or else its times, and of an array its last axis before the height.
pub fn file(
    job: &Job,
    input: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &Options,
) -> Result<Vec<usize>> {
    let (input, output) = (input.as_ref(), output.as_ref());
    options.validate()?;
    guard_output(job, input, [], output)?;
    let mut file = PictureFile::open(input)?;
    let [pages, height, width, channels] = file.shape();
    let reach = options.reach(0);
    // Each of so many volumes has `depth` slices of `group` pages.
    let [volumes, depth, group] = match reach {
        0 => [1, pages, 1],
        _ => file.pages_along([PageAxis::Slice, PageAxis::Time]),
    };
    let step = part_len(input, &[group, height, width, channels])?.max(4 * reach);
    let step = if step + 2 * reach >= depth { depth } else { step };
    part_len(input, &[(step + 2 * reach).min(depth), group, height, width, channels])?;

    let mut written = PictureOutput::new(job, output);
    let mut holes = 0;
    for (volume, first) in
        (0..volumes).flat_map(|volume| (0..depth).step_by(step).map(move |first| (volume, first)))
    {
        let page_of = |slice: usize| (volume * depth + slice) * group;
        if pages > step * group {
            job.progress("pages", page_of(first), pages)?;
        }
        let own = first..depth.min(first + step);
        let (runs, skipped) = with_margins(own.clone(), depth, options);
        let parts = runs.iter().map(|run| file.read_pages(page_of(run.start)..page_of(run.end)));
        let mut parts = parts.collect::<Result<Vec<Picture>, _>>()?;
        let mut part = parts.remove(0);
        for more in parts {
            let joined =
                ndarray::concatenate(Axis(0), &[part.values().view(), more.values().view()]);
            part = part.with_values(joined.map_err(|cause| Error::Limit(cause.to_string()))?);
        }
        let kept = skipped * group..(skipped + own.len()) * group;
        holes += count_holes(&part, kept.clone());
        let mut result = pollster::block_on(blurred(job.device()?, part, group, options))?;
        if own.len() < depth && reach > 0 {
            result = result.with_values(result.values().slice_move(s![kept, .., .., ..]));
        }
        written.write(&result, pages)?;
    }
    job.warn_of(holes_warning(input, holes, IN_BLUR).filter(|_| !options.ignore_nan))?;
    written.finish()
}
