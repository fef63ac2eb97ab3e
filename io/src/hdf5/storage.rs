//! Knows which files hold a dataset's frames, and which frames none holds.
//!
//! HDF5 reads what was never written as a fill value, and what lies past the end of a file as
//! zeros. A frame here is an item of the first axis.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use rust_hdf5::{
    FillTime, FillValue, H5Dataset, Hyperslab, Selection, StorageLayout, VirtualMapping,
};

use super::dataset::{self, find, open_file};
use super::links::{MAX_LINKS, follow, locate_raw, locate_source};
use crate::error::{Problem, problem, within};
use crate::input::{CUT_MEANWHILE, absolute};
use crate::name_runs;

/// Past this, a virtual dataset is refused before its frames are listed.
const MAX_FRAMES: usize = 1 << 24;

/// A file as it was when the dataset was opened.
struct Stamp {
    /// It is relative only if HDF5 looks for the file in the working directory.
    path: PathBuf,
    place: PathBuf,
    len: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn new(path: PathBuf) -> Result<Self, Problem> {
        let file = path.metadata().map_err(|cause| within(path.display().to_string(), cause))?;
        Ok(Self { place: absolute(&path), path, len: file.len(), modified: file.modified().ok() })
    }

    /// A file may grow, as while a detector appends to it.
    fn check(&self) -> Result<(), Problem> {
        if absolute(&self.path) != self.place {
            let cause = "the file names it from the working directory, which has changed";
            return Err(within(self.place.display().to_string(), cause));
        }
        let now = Self::new(self.path.clone())?;
        let change = match now.len {
            len if len < self.len => CUT_MEANWHILE,
            len if len == self.len && now.modified != self.modified => {
                "it was changed while it was being read"
            }
            _ => return Ok(()),
        };
        Err(within(self.path.display().to_string(), change))
    }
}

enum Layout {
    /// In one piece, which has so many frames.
    Contiguous(usize),
    /// With the chunks that have been seen to exist.
    Chunked(Vec<usize>, Mutex<HashSet<Vec<u64>>>),
    Virtual(Vec<Mapping>),
}

/// A part of a virtual dataset.
struct Mapping {
    /// The frames that it fills or helps to fill, rising.
    frames: Vec<usize>,
    source: Arc<Storage>,
    /// The source's frame for each of those, as far as it has them. Without this, each is made from
    /// all of the source.
    source_frames: Option<Vec<usize>>,
}

/// Where one dataset's values are.
pub(super) struct Storage {
    /// With `name`, this opens it.
    path: PathBuf,
    name: String,
    /// Each file on the way to it, and those of its raw values.
    stamps: Vec<Stamp>,
    shape: Vec<usize>,
    layout: Layout,
    /// The fewest neighbours in a row that can be missing by themselves.
    pub narrowest: usize,
    /// Reading a missing chunk may leave the buffer as it was.
    pub is_unfilled: bool,
}

/// The sources that have been opened, by their file and name.
type Opened = HashMap<(PathBuf, String), Arc<Storage>>;

impl Storage {
    /// Follows all links and virtual sources. One that is missing is an error.
    pub fn new(path: &Path, name: &str, dataset: &H5Dataset) -> Result<Self, Problem> {
        Self::at_depth(path, name, dataset, &mut Opened::new(), MAX_LINKS)
    }

    fn at_depth(
        path: &Path,
        name: &str,
        dataset: &H5Dataset,
        opened: &mut Opened,
        depth: usize,
    ) -> Result<Self, Problem> {
        let depth = depth.checked_sub(1).ok_or("its virtual datasets form a loop")?;
        let mut stamps: Vec<_> =
            follow(path, name)?.into_iter().map(Stamp::new).collect::<Result<_, _>>()?;
        let holder = stamps.last().expect("a dataset is in a file").path.clone();
        let shape = dataset::shape(dataset)?;
        let mut narrowest = shape.last().copied().unwrap_or(1);
        let mut is_unfilled = false;
        let layout = match (dataset.storage_layout()?, dataset.chunk_dims()) {
            (StorageLayout::Virtual, _) => {
                let mut mappings = Vec::new();
                for stored in dataset.virtual_mappings()? {
                    mappings.extend(Mapping::all_of(&holder, &shape, &stored, opened, depth)?);
                }
                for Mapping { source, .. } in &mappings {
                    narrowest = narrowest.min(source.narrowest);
                    is_unfilled |= source.is_unfilled;
                }
                Layout::Virtual(mappings)
            }
            (_, Some(chunk)) if chunk.len() == shape.len() && !chunk.is_empty() => {
                let chunk: Vec<_> = chunk.into_iter().map(|len| (len as usize).max(1)).collect();
                // The last chunk of a row may be cut by the edge.
                narrowest = narrowest.saturating_sub(1) % chunk[chunk.len() - 1] + 1;
                is_unfilled = dataset.fill_time()? == FillTime::Never
                    || dataset.fill_value()? == FillValue::Undefined;
                Layout::Chunked(chunk, Mutex::default())
            }
            _ => Layout::Contiguous(contiguous_frames(dataset, &shape, &mut stamps)?),
        };
        Ok(Self {
            path: path.into(),
            name: name.into(),
            stamps,
            shape,
            layout,
            narrowest,
            is_unfilled,
        })
    }

    /// The frames of the dataset.
    pub fn frames(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    fn mappings(&self) -> &[Mapping] {
        match &self.layout {
            Layout::Virtual(mappings) => mappings,
            _ => &[],
        }
    }

    /// Adds every file that reading it opens.
    pub fn add_files(&self, files: &mut BTreeSet<PathBuf>) {
        files.extend(self.stamps.iter().map(|stamp| stamp.place.clone()));
        self.mappings().iter().for_each(|mapping| mapping.source.add_files(files));
    }

    /// Checks that no file of these frames has been cut or changed. It is for after they are read.
    pub fn check_files(&self, frames: &Range<usize>) -> Result<(), Problem> {
        self.stamps.iter().try_for_each(Stamp::check)?;
        let mut touched = self.mappings().iter().filter(|mapping| {
            let next = mapping.frames.partition_point(|&frame| frame < frames.start);
            mapping.frames.get(next).is_some_and(|frame| frames.contains(frame))
        });
        touched.try_for_each(|mapping| mapping.source.check_files(&(0..usize::MAX)))
    }

    /// The frames among these, which rise, that lack values in these rows. This reads their chunks once
    /// more, since the library tells in no other way whether one exists.
    pub fn missing(&self, frames: &[usize], rows: &Range<usize>) -> Result<Vec<usize>, Problem> {
        match &self.layout {
            Layout::Contiguous(held) => {
                Ok(frames.iter().copied().filter(|frame| frame >= held).collect())
            }
            Layout::Chunked(chunk, seen) => {
                let mut dataset = None;
                let mut missing = Vec::new();
                for together in frames.chunk_by(|a, b| a / chunk[0] == b / chunk[0]) {
                    for place in self.chunks_of(together[0], rows, chunk) {
                        let seen = || seen.lock().unwrap_or_else(PoisonError::into_inner);
                        if seen().contains(&place) {
                            continue;
                        }
                        let open = || Ok::<_, Problem>(open_file(&self.path)?.dataset(&self.name)?);
                        let kept = dataset.take().map_or_else(open, Ok)?;
                        match dataset.insert(kept).read_chunk_raw_at(&place) {
                            Ok(_) => _ = seen().insert(place),
                            Err(error) if error.to_string().contains("has not been written") => {
                                missing.extend(together);
                                break;
                            }
                            Err(error) => return Err(error.into()),
                        }
                    }
                }
                Ok(missing)
            }
            Layout::Virtual(mappings) => {
                let mut unmapped: BTreeSet<usize> = frames.iter().copied().collect();
                let mut missing = BTreeSet::new();
                for mapping in mappings {
                    let places: Vec<_> = frames
                        .iter()
                        .filter_map(|frame| mapping.frames.binary_search(frame).ok())
                        .collect();
                    for &place in &places {
                        unmapped.remove(&mapping.frames[place]);
                    }
                    missing.extend(
                        mapping.missing(places)?.into_iter().map(|place| mapping.frames[place]),
                    );
                }
                Ok(missing.union(&unmapped).copied().collect())
            }
        }
    }

    /// The places in the grid of the chunks that hold these rows of a frame.
    fn chunks_of(
        &self,
        frame: usize,
        rows: &Range<usize>,
        chunk: &[usize],
    ) -> impl Iterator<Item = Vec<u64>> + use<> {
        let span = |axis: usize| match axis {
            0 => frame / chunk[0]..frame / chunk[0] + 1,
            1 => rows.start / chunk[1]..rows.end.min(self.shape[1]).div_ceil(chunk[1]),
            _ => 0..self.shape[axis].div_ceil(chunk[axis]),
        };
        let spans: Vec<_> = (0..chunk.len()).map(span).collect();
        let counts: Vec<_> = spans.iter().map(Range::len).collect();
        ndarray::indices(counts).into_iter().map(move |steps| {
            spans.iter().enumerate().map(|(axis, span)| (span.start + steps[axis]) as u64).collect()
        })
    }
}

/// The frames that a dataset in one piece holds. It adds the files of its raw values to `stamps`.
fn contiguous_frames(
    dataset: &H5Dataset,
    shape: &[usize],
    stamps: &mut Vec<Stamp>,
) -> Result<usize, Problem> {
    let element = dataset.element_size() as u64;
    let frame_bytes =
        shape.iter().skip(1).fold(element, |bytes, &len| bytes.saturating_mul(len as u64)).max(1);
    let holder = stamps.last().expect("a dataset is in a file");
    let segments = dataset.external_files()?;
    if segments.is_empty() {
        // Space is set aside for all of it at the first write, or not at all.
        let fits = holder.len / frame_bytes >= shape.first().copied().unwrap_or(1) as u64;
        return Ok(if fits { usize::MAX } else { 0 });
    }
    let holder = holder.path.clone();
    let mut held = 0u64;
    let mut is_whole = true;
    for segment in segments {
        let stamp = Stamp::new(locate_raw(&holder, &segment.name))?;
        let len = stamp.len.saturating_sub(segment.offset).min(segment.size);
        held = held.saturating_add(if is_whole { len } else { 0 });
        is_whole &= len == segment.size;
        stamps.push(stamp);
    }
    Ok((held / frame_bytes) as usize)
}

/// The frames that a selection touches, rising, and its elements in each of them on average.
fn frames_of(selection: &Selection, shape: &[usize]) -> Result<(Vec<usize>, u64), Problem> {
    let lens: Vec<u64> = shape.iter().map(|&len| len as u64).collect();
    if shape.first().is_some_and(|&frames| frames > MAX_FRAMES) {
        return Err(problem(
            ErrorKind::OutOfMemory,
            format!("it is past the limit of {MAX_FRAMES} frames"),
        ));
    }
    let extent = selection.unlim_dim().and_then(|axis| lens.get(axis).copied());
    let mut frames = Vec::new();
    let mut elements = 0u64;
    for (starts, counts) in selection.clip_unlimited(extent.unwrap_or(0))?.to_boxes(&lens)? {
        let (first, count) = starts.first().zip(counts.first()).map_or((0, 1), |(a, b)| (*a, *b));
        frames.extend(first as usize..(first.saturating_add(count) as usize).min(MAX_FRAMES));
        elements = elements.saturating_add(counts.into_iter().fold(1, u64::saturating_mul));
    }
    frames.sort_unstable();
    frames.dedup();
    let each = elements / (frames.len() as u64).max(1);
    Ok((frames, each))
}

impl Mapping {
    /// One mapping, or where its names have `%b` one for each member of that numbered series.
    fn all_of(
        holder: &Path,
        shape: &[usize],
        stored: &VirtualMapping,
        opened: &mut Opened,
        depth: usize,
    ) -> Result<Vec<Self>, Problem> {
        let names = [&stored.source_file_name, &stored.source_dset_name];
        let is_series = names.iter().any(|name| name.split("%%").any(|part| part.contains("%b")));
        let mut mappings = Vec::new();
        for number in 0..if is_series { MAX_FRAMES as u64 } else { 1 } {
            let [file, name] = names.map(|name| {
                let parts = name.split("%%").map(|part| part.replace("%b", &number.to_string()));
                parts.collect::<Vec<_>>().join("%")
            });
            let selection = match &stored.virtual_selection {
                Selection::Hyperslab { rank, form: Hyperslab::Regular(slab) } if is_series => {
                    Selection::Hyperslab {
                        rank: *rank,
                        form: Hyperslab::Regular(slab.unlim_block(number)),
                    }
                }
                selection => selection.clone(),
            };
            let (frames, elements) = frames_of(&selection, shape)?;
            let place = || format!("{} are in {name} of {file}", name_runs("its frame", &frames));
            let source = open_source(holder, &file, &name, opened, depth);
            let source = match source.map_err(|cause| within(place(), cause))? {
                Some(source) => source,
                // A series ends at its first missing member.
                None if is_series => break,
                None => {
                    return Err(problem(
                        ErrorKind::NotFound,
                        format!("{}, which is missing", place()),
                    ));
                }
            };
            let (source_frames, source_elements) =
                frames_of(&stored.source_selection, &source.shape)?;
            let corresponds = source_frames.is_empty() || source_elements == elements;
            mappings.push(Self {
                frames,
                source,
                source_frames: corresponds.then_some(source_frames),
            });
        }
        Ok(mappings)
    }

    /// The places among these, which rise, for which the source lacks values.
    fn missing(&self, mut places: Vec<usize>) -> Result<Vec<usize>, Problem> {
        if places.is_empty() {
            return Ok(places);
        }
        let all_rows = 0..usize::MAX;
        let Some(source_frames) = &self.source_frames else {
            let all = Vec::from_iter(0..self.source.frames());
            return Ok(if self.source.missing(&all, &all_rows)?.is_empty() {
                Vec::new()
            } else {
                places
            });
        };
        let frame_at = |place: &usize| {
            source_frames.get(*place).copied().filter(|&frame| frame < self.source.frames())
        };
        let lacking =
            self.source.missing(&Vec::from_iter(places.iter().filter_map(frame_at)), &all_rows)?;
        places.retain(|place| {
            frame_at(place).is_none_or(|frame| lacking.binary_search(&frame).is_ok())
        });
        Ok(places)
    }
}

fn open_source(
    holder: &Path,
    file: &str,
    name: &str,
    opened: &mut Opened,
    depth: usize,
) -> Result<Option<Arc<Storage>>, Problem> {
    let Some(path) = locate_source(holder, file) else { return Ok(None) };
    let key = (path.clone(), name.to_owned());
    if !opened.contains_key(&key) {
        let file = open_file(&path).map_err(crate::Error::into_problem)?;
        let Some(dataset) = find(&file, name)? else { return Ok(None) };
        let storage = Storage::at_depth(&path, name, &dataset, opened, depth)?;
        opened.insert(key.clone(), storage.into());
    }
    Ok(opened.get(&key).cloned())
}
