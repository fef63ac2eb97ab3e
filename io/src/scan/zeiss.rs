//! Zeiss's `.txrm`, a compound file with a stream for each frame and each setting. The names and the signs are
//! those that the readers of CIL and mbirjax agree on.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Cone, check_frame, check_read};
use crate::error::{At, Problem, within};
use crate::input::{Handle, Input};
use crate::{Field, Result, SampleType, SamplesMut, Scan, Stack};

/// A scanner takes a few thousand.
const MAX_FRAMES: usize = 1_000_000;

/// The library seeks before each sector, which would empty a plain buffer.
struct Buffered(BufReader<Handle>, u64);

impl Read for Buffered {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).inspect(|&count| self.1 += count as u64)
    }
}

impl Seek for Buffered {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        if place != SeekFrom::Start(self.1) {
            self.1 = self.0.seek(place)?;
        }
        Ok(self.1)
    }
}

struct File(Mutex<cfb::CompoundFile<Buffered>>);

impl File {
    /// Fills `bytes` from so far into a stream. Names may be in any letter case.
    fn read(&self, name: &str, start: usize, bytes: &mut [u8]) -> Result<(), Problem> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut read = || {
            let mut stream = file.open_stream(name)?;
            stream.seek(SeekFrom::Start(start as u64))?;
            stream.read_exact(bytes)
        };
        read().map_err(|cause| within(format!("its {name}"), cause))
    }

    fn has(&self, name: &str) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).is_stream(name)
    }

    fn whole_number(&self, name: &str) -> Result<usize, Problem> {
        let mut bytes = [0; 4];
        self.read(name, 0, &mut bytes).map(|()| u32::from_le_bytes(bytes) as usize)
    }

    /// The first so many of a stream, if there is one.
    fn floats(&self, name: &str, count: usize) -> Result<Option<Vec<f64>>, Problem> {
        if !self.has(name) {
            return Ok(None);
        }
        let mut floats = vec![0f32; count];
        self.read(name, 0, bytemuck::cast_slice_mut(&mut floats))?;
        if !floats.iter().all(|float| float.is_finite()) {
            return Err(format!("its {name} has a number that is not finite").into());
        }
        // These are the digits that were meant.
        Ok(floats.iter().map(|float| float.to_string().parse().ok()).collect())
    }

    /// The size of a length, unless it is missing or zero.
    fn length(&self, name: &str) -> Result<Option<f64>, Problem> {
        Ok(self.floats(name, 1)?.map(|floats| floats[0].abs()).filter(|&length| length > 0.0))
    }
}

struct Frames {
    file: Arc<File>,
    input: Input,
    streams: Vec<String>,
    size: [usize; 2],
    sample_type: SampleType,
}

impl Stack for Frames {
    fn path(&self) -> &Path {
        &self.input.path
    }

    fn shape(&self) -> [usize; 3] {
        [self.streams.len(), self.size[0], self.size[1]]
    }

    fn sample_type(&self) -> SampleType {
        self.sample_type
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, mut target: SamplesMut) -> Result<()> {
        check_read(self, &frames, &rows, &mut target)?;
        let row_bytes = self.size[1] * self.sample_type.bytes();
        let parts = target.bytes().chunks_mut((rows.len() * row_bytes).max(1));
        let read = |(name, part): (&String, _)| self.file.read(name, rows.start * row_bytes, part);
        self.streams[frames].iter().zip(parts).try_for_each(read).at(self.path())
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.input.place.clone()]
    }
}

pub(super) fn open(input: &Input) -> Result<Scan, Problem> {
    let compound =
        cfb::CompoundFile::open(Buffered(BufReader::with_capacity(1 << 16, input.open()?), 0));
    let file =
        Arc::new(File(compound.map_err(|cause| within("it is no .txrm file", cause))?.into()));
    let size =
        [file.whole_number("ImageInfo/ImageHeight")?, file.whole_number("ImageInfo/ImageWidth")?];
    check_frame(size[0], size[1])?;
    let count = file.whole_number("ImageInfo/NoOfImages")?;
    if !(1..=MAX_FRAMES).contains(&count) {
        return Err(format!("it has {count} frames, not from 1 to {MAX_FRAMES}").into());
    }
    let frames = |storage: &str, streams: Vec<String>| -> Result<Arc<dyn Stack>, Problem> {
        if let Some(name) = streams.iter().find(|name| !file.has(name)) {
            return Err(format!("it lacks {name}, so the scan may have been broken off").into());
        }
        let sample_type = match file.whole_number(&format!("{storage}/DataType"))? {
            5 => SampleType::U16,
            10 => SampleType::F32,
            other => {
                return Err(format!("its DataType is {other}, and only 5 and 10 are read").into());
            }
        };
        Ok(Arc::new(Frames {
            file: file.clone(),
            input: input.clone(),
            streams,
            size,
            sample_type,
        }))
    };
    let names = (0..count).map(|frame| format!("ImageData{}/Image{}", frame / 100 + 1, frame + 1));
    let mut scan = Scan::new(frames("ImageInfo", names.collect())?);

    let several = (1..).map(|number| format!("MultiReferenceData/Image{number}"));
    let several = Vec::from_iter(several.take_while(|name| file.has(name)));
    scan.flats_around = (several.len() > 1).then_some([1, 1]);
    if !several.is_empty() {
        scan.flat = Some(Field::Frames(frames("MultiReferenceData", several)?));
    } else if file.has("ReferenceData/Image") {
        scan.flat =
            Some(Field::Frames(frames("ReferenceData", vec!["ReferenceData/Image".into()])?));
    }
    // The scanner has subtracted the dark, and its stage turns against our angles.
    scan.dark = Some(Field::Constant(0.0));
    scan.degrees = file.floats("ImageInfo/Angles", count)?;
    scan.degrees.iter_mut().flatten().for_each(|angle| *angle = 0.0 - *angle);
    let shifts =
        file.floats("Alignment/Y-Shifts", count)?.zip(file.floats("Alignment/X-Shifts", count)?);
    scan.shifts =
        shifts.map(|(down, across)| down.into_iter().zip(across).map(Into::into).collect());
    scan.shifts.take_if(|shifts| shifts.iter().all(|shift| *shift == [0.0; 2]));
    scan.pixel_size = file.length("ImageInfo/PixelSize")?;

    // A microscope with optics has a parallel beam, and writes 1 for both distances.
    let distances =
        file.length("ImageInfo/StoRADistance")?.zip(file.length("ImageInfo/DtoRADistance")?);
    let is_cone = file
        .whole_number("ImageInfo/XrayGeometry")
        .map_or(distances != Some((1.0, 1.0)), |kind| kind == 1);
    scan.cone = distances.filter(|_| is_cone).map(|(near, behind)| Cone::new(near, near + behind));
    scan.origin =
        format!("a Zeiss scan{}", if scan.shifts.is_some() { ", with its shifts" } else { "" });
    Ok(scan)
}
