//! Frames in TIFF files: the pages of one, or those of a folder's.

use std::io::{Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ndarray::s;
use rayon::prelude::*;

use super::stack::{check_frame, check_read};
use crate::error::{At, Problem, within};
use crate::input::{Input, read_whole};
use crate::picture::tiff::{self, PageInfo, Reader};
use crate::samples::each_type;
use crate::{Result, SampleType, Samples, SamplesMut, Stack};

#[derive(Clone, Copy)]
struct Page {
    file: usize,
    number: usize,
    info: PageInfo,
}

pub(crate) struct Tiffs {
    path: PathBuf,
    files: Vec<Input>,
    /// At least one, all of one size and type.
    pages: Vec<Page>,
    per_step: Option<usize>,
    /// Each knows where the pages of its file are, as far as it has gone.
    idle: Mutex<Vec<(usize, Reader)>>,
}

impl Tiffs {
    /// Reads the headers of at least one file.
    pub fn open(path: &Path, files: Vec<Input>) -> Result<Self> {
        let describe = |(file, input): (usize, &Input)| {
            let infos = tiff::describe_pages(input).at(&input.path)?.into_iter().enumerate();
            Ok(infos.map(|(number, info)| Page { file, number, info }).collect())
        };
        let pages: Vec<Vec<Page>> =
            files.par_iter().enumerate().map(describe).collect::<Result<_>>()?;
        let counts = Vec::from_iter(pages.iter().map(Vec::len));
        let series = tiff::order_frames(&files, &counts).at(&files[0].path)?;
        let (pages, per_step): (Vec<Page>, _) = match series {
            Some((frames, per_step)) => {
                (frames.into_iter().map(|(file, page)| pages[file][page]).collect(), per_step)
            }
            None => (pages.into_iter().flatten().collect(), None),
        };
        let kind = |page: &Page| {
            format!("{} × {} of {}", page.info.height, page.info.width, page.info.sample_type)
        };
        if let Some(odd) = pages.iter().find(|page| kind(page) != kind(&pages[0])) {
            let problem = format!(
                "its page {} is {}, but the first frame is {}",
                odd.number,
                kind(odd),
                kind(&pages[0])
            );
            return Err(problem).at(&files[odd.file].path);
        }
        check_frame(pages[0].info.height, pages[0].info.width).at(&files[0].path)?;
        Ok(Self { path: path.into(), files, pages, per_step, idle: Mutex::default() })
    }

    fn read_page(&self, page: &Page, rows: Range<usize>, bytes: &mut [u8]) -> Result<(), Problem> {
        let size = page.info.sample_type.bytes();
        let input = &self.files[page.file];
        if let Some(start) = page.info.raw_start {
            let mut file = input.open()?;
            file.seek(SeekFrom::Start(
                start + rows.start as u64 * (page.info.width * size) as u64,
            ))?;
            read_whole(&mut file, bytes)?;
            if page.info.is_big_endian {
                bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            return Ok(());
        }
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = idle().pop().filter(|(file, _)| *file == page.file);
        let mut reader = spare.map_or_else(|| tiff::open(input), |(_, reader)| Ok(reader))?;
        let mut samples = tiff::decode_page(&mut reader, page.number, true)?;
        // The decoder inverts such a page, but counts are counts however they are to be shown.
        match &mut samples {
            _ if !page.info.is_white_zero => {}
            Samples::U8(values) => values.mapv_inplace(|value| !value),
            Samples::U16(values) => values.mapv_inplace(|value| !value),
            Samples::F32(_) => {
                return Err("it has zero as white; save it with zero as black".into());
            }
        }
        idle().push((page.file, reader));
        if (samples.shape(), samples.sample_type())
            != (&[page.info.height, page.info.width, 1][..], page.info.sample_type)
        {
            return Err("it has changed since it was opened".into());
        }
        each_type!(samples, |array| {
            let part = array.slice(s![rows, .., 0]);
            bytes.copy_from_slice(bytemuck::cast_slice(
                part.as_standard_layout().as_slice().expect("it is standard"),
            ));
        });
        Ok(())
    }
}

impl Stack for Tiffs {
    fn path(&self) -> &Path {
        &self.path
    }

    fn shape(&self) -> [usize; 3] {
        [self.pages.len(), self.pages[0].info.height, self.pages[0].info.width]
    }

    fn sample_type(&self) -> SampleType {
        self.pages[0].info.sample_type
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, mut target: SamplesMut) -> Result<()> {
        check_read(self, &frames, &rows, &mut target)?;
        let frame_bytes = rows.len() * self.shape()[2] * self.sample_type().bytes();
        let mut parts = frames.zip(target.bytes().chunks_mut(frame_bytes.max(1)));
        parts.try_for_each(|(frame, bytes)| {
            let page = &self.pages[frame];
            let outcome = self.read_page(page, rows.clone(), bytes);
            outcome
                .map_err(|cause| within(format!("frame {frame}"), cause))
                .at(&self.files[page.file].path)
        })
    }

    fn frames_per_step(&self) -> Option<usize> {
        self.per_step
    }

    fn files(&self) -> Vec<PathBuf> {
        self.files.iter().map(|file| file.place.clone()).collect()
    }

    fn grain(&self) -> [usize; 2] {
        [1, if self.pages[0].info.raw_start.is_some() { 1 } else { self.shape()[1] }]
    }
}
