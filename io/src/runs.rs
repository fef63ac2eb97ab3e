//! Names many frames or rows in few words.

/// Past this many runs, a message only counts the rest.
const NAMED_RUNS: usize = 12;

/// Such as "frames 3, 137 to 140", for rising numbers.
pub fn name_runs(noun: &str, numbers: &[usize]) -> String {
    let mut runs = numbers.chunk_by(|a, b| a + 1 == *b);
    let describe = |run: &[usize]| match run {
        [first, .., last] => format!("{first} to {last}"),
        _ => run[0].to_string(),
    };
    let named: Vec<_> = runs.by_ref().take(NAMED_RUNS).map(describe).collect();
    let rest = match runs.map(<[usize]>::len).sum() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    format!("{noun}{} {}{rest}", if numbers.len() == 1 { "" } else { "s" }, named.join(", "))
}

/// The same for one run of frames, however long.
pub(crate) fn name_frames(frames: &std::ops::Range<usize>) -> String {
    match frames.len() {
        1 => format!("frame {}", frames.start),
        _ => format!("frames {} to {}", frames.start, frames.end.saturating_sub(1)),
    }
}
