//! Finds a scan's datasets by the structure of its file.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use super::Container;
use crate::error::{Problem, within};

/// Links may form loops, so the search ends at this depth and after so many names.
const MAX_DEPTH: usize = 6;
const MAX_NAMES: usize = 100_000;

/// The group that holds a member. The root's name is empty.
pub(super) fn parent(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |parts| parts.0)
}

pub(super) fn sibling(name: &str, leaf: &str) -> String {
    format!("{}/{leaf}", parent(name))
}

/// The group at the top of a path, which NeXus calls an entry.
fn entry(name: &str) -> &str {
    name.split('/').nth(1).unwrap_or_default()
}

/// How many groups two paths share.
fn nearness(first: &str, second: &str) -> usize {
    first.split('/').zip(second.split('/')).take_while(|(a, b)| a == b).count()
}

/// The absolute names of all that is not a group, dangling links included, the shallowest first.
pub(super) struct Survey<'a> {
    file: &'a Container,
    names: Vec<String>,
}

impl<'a> Survey<'a> {
    pub fn new(file: &'a Container) -> Self {
        let mut names = Vec::new();
        let mut seen = 0;
        let mut groups = VecDeque::from([(String::new(), 0)]);
        while let Some((above, depth)) = groups.pop_front().filter(|_| seen < MAX_NAMES) {
            for (leaf, is_group) in file.children(&above) {
                seen += 1;
                if !is_group {
                    names.push(format!("{above}/{leaf}"));
                } else if depth < MAX_DEPTH {
                    groups.push_back((format!("{above}/{leaf}"), depth + 1));
                }
            }
        }
        Self { file, names }
    }

    fn called(&self, leaf: &str) -> impl Iterator<Item = &String> {
        self.names.iter().filter(move |name| {
            name.rsplit('/').next().is_some_and(|last| last.eq_ignore_ascii_case(leaf))
        })
    }

    fn shape(&self, name: &str) -> Result<Vec<usize>, Problem> {
        self.file.shape(name).map(Option::unwrap_or_default)
    }

    /// The largest frames in the entry of an `image_key`, which is `key` if that is given.
    pub fn frames(&self, key: Option<&str>) -> Result<String, Problem> {
        let keys: Vec<&str> = match key {
            Some(key) => vec![key],
            None => self.called("image_key").map(String::as_str).collect(),
        };
        let entries: BTreeSet<_> = keys.iter().map(|key| entry(key)).collect();
        let mut found = Vec::new();
        let mut dangling: Option<(bool, Problem)> = None;
        for name in self.called("data").filter(|name| entries.contains(entry(name))) {
            let has_key = keys.iter().any(|key| sibling(key, "data") == *name);
            match self.shape(name).map(<[usize; 3]>::try_from) {
                Ok(Ok([_, rows, columns])) => {
                    found.push((rows.min(columns) > 1, has_key, rows.saturating_mul(columns), name))
                }
                // If several detectors cannot be read, any of them may be the camera.
                Err(error) if has_key => {
                    let known = dangling.take().filter(|&(has_key, _)| has_key);
                    let both = |(_, other)| format!("{other}; or, if that is not the camera");
                    let error =
                        known.map(both).into_iter().fold(error, |error, it| within(it, error));
                    dangling = Some((true, error));
                }
                Err(error) if dangling.is_none() => dangling = Some((false, error)),
                _ => {}
            }
        }
        // Entries may also lie side by side in a group. One within another is the same scan again.
        let keyed = found.iter().filter(|&&(_, has_key, ..)| has_key).map(|&(.., name)| name);
        let nested =
            BTreeSet::from_iter(keyed.filter_map(|name| Some(name.rsplit_once("/instrument/")?.0)));
        let is_outermost =
            |inner: &&str| !nested.iter().any(|outer| inner.starts_with(&format!("{outer}/")));
        let mut scans = BTreeSet::from_iter(
            nested.iter().copied().filter(is_outermost).map(|name| name.trim_start_matches('/')),
        );
        if scans.len() < 2 {
            scans = found.iter().map(|&(.., name)| entry(name)).collect();
        }
        let best = found
            .into_iter()
            .min_by_key(|candidate| Reverse((candidate.0, candidate.1, candidate.2)));
        match (best, dangling) {
            (Some((.., name)), _) if scans.len() > 1 => {
                let scans = Vec::from_iter(scans).join(", ");
                Err(format!(
                    "it holds several scans ({scans}); choose one, as with `data-path` {name}"
                )
                .into())
            }
            // What is left may be a counter's readings, or a preview.
            (Some((is_picture, has_key, ..)), Some((true, error))) if !(is_picture && has_key) => {
                Err(error)
            }
            (Some((.., name)), _) => Ok(name.clone()),
            (None, Some((_, error))) => Err(error),
            (None, None) => {
                let stacks = self
                    .names
                    .iter()
                    .filter(|name| self.shape(name).is_ok_and(|shape| shape.len() == 3));
                let stacks: Vec<_> = stacks.take(5).map(String::as_str).collect();
                let hint = if stacks.is_empty() {
                    "none has three axes".into()
                } else {
                    format!("it has {}", stacks.join(", "))
                };
                Err(format!("it has neither /exchange/data nor frames with an image_key; name their dataset with `data-path` ({hint})").into())
            }
        }
    }

    pub fn has_key(&self) -> bool {
        self.called("image_key").next().is_some()
    }

    /// The one dataset of pictures, under the first of its names, in a file that has no other.
    pub fn only_frames(&self) -> Result<String, Problem> {
        let pictures = self.names.iter().filter_map(|name| match self.shape(name).ok()?[..] {
            [rows, columns] | [_, rows, columns] if rows > 0 && columns > 1 => {
                Some((name, self.shape(name).ok()?))
            }
            _ => None,
        });
        let mut pictures = Vec::from_iter(pictures);
        let most = pictures.iter().map(|(_, shape)| shape.len()).max();
        pictures.retain(|(_, shape)| Some(shape.len()) == most);
        // NeXus links a detector's `data` into a second group.
        let is_link = |(name, shape): &(&String, Vec<usize>)| {
            name.ends_with("/data") && *shape == pictures[0].1
        };
        match &pictures[..] {
            [] => Err("it holds no frames".into()),
            [(name, _), others @ ..] if others.is_empty() || pictures.iter().all(is_link) => {
                Ok((*name).clone())
            }
            several => {
                let names = Vec::from_iter(several.iter().take(5).map(|(name, _)| name.as_str()))
                    .join(", ");
                Err(format!("it holds several stacks ({names}); name one as FILE:/dataset").into())
            }
        }
    }

    /// The `image_key` nearest to the frames, in their entry. NXtomo links a detector's frames and key into
    /// the entry's `data` group, and then this is the detector's own, which lies beside its metadata.
    pub fn key(&self, frames: &str) -> Option<String> {
        let keys = || self.called("image_key").filter(|name| entry(name) == entry(frames));
        let nearest = keys().min_by_key(|name| Reverse(nearness(name, frames)))?;
        let instrument = sibling(parent(nearest), "instrument/");
        let values = |name: &str| self.file.numbers(name).ok();
        let has_frames =
            |key: &str| self.shape(&sibling(key, "data")).ok() == self.shape(frames).ok();
        let key = keys()
            .filter(|name| name.starts_with(&instrument) && values(name) == values(nearest))
            .min_by_key(|name| !has_frames(name))
            .unwrap_or(nearest);
        // The ESRF marks frames taken for alignment as projections, except in this twin.
        let controls = [key, nearest].map(|key| sibling(key, "image_key_control"));
        controls.into_iter().find(|name| self.names.contains(name)).or_else(|| Some(key.clone()))
    }

    /// The time of each of so many frames: NXdetector's own, or areaDetector's.
    #[cfg(not(target_family = "wasm"))]
    pub fn time_stamps(&self, frames: &str, count: usize) -> Option<String> {
        let names = self.called("start_time").chain(self.called("NDArrayTimeStamp"));
        let suits = |name: &&String| {
            entry(name) == entry(frames) && self.shape(name).is_ok_and(|shape| shape == [count])
        };
        names.filter(suits).min_by_key(|name| Reverse(nearness(name, frames))).cloned()
    }

    /// NXtomo's `rotation_angle`, or else the widest sweep that is named like an angle and has one
    /// of these lengths.
    pub fn angles(&self, frames: &str, lengths: [usize; 2]) -> Option<String> {
        let standard = self.called("rotation_angle").filter(|name| entry(name) == entry(frames));
        if let Some(name) =
            standard.min_by_key(|name| (self.shape(name).is_err(), Reverse(nearness(name, frames))))
        {
            return Some(name.clone());
        }
        let sweep = |name: &'_ String| {
            let is_angle = |part: &str| {
                ["theta", "angle", "rot", "omega"]
                    .iter()
                    .any(|word| part.to_lowercase().contains(word))
            };
            let is_candidate =
                entry(name) == entry(frames) && name.rsplit('/').take(2).any(is_angle);
            let count = self
                .shape(is_candidate.then_some(name)?)
                .ok()?
                .into_iter()
                .fold(1, usize::saturating_mul);
            let values = self.file.numbers(lengths.contains(&count).then_some(name)?).ok()?;
            let span = crate::span_of(&values);
            // Readings, set points and limits of one motor count as equal, and the first is taken.
            (span > 1.0).then(|| (Reverse((4.0 * span.log2()).round() as u32), name.clone()))
        };
        self.names
            .iter()
            .filter_map(sweep)
            .min_by_key(|candidate| candidate.0)
            .map(|candidate| candidate.1)
    }
}
