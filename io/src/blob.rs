//! A browser's files, as a small file system. Only a worker may read any part of one without waiting.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use web_sys::js_sys::Uint8Array;
use web_sys::{Blob, File, FileReaderSync};

/// Each request to the browser takes about a millisecond, so files of up to this size together are kept
/// in memory.
const KEPT_BYTES: u64 = 128 << 20;

const UNREADABLE: &str = "the browser cannot read it; it may have changed";

thread_local! {
    static MOUNTED: RefCell<BTreeMap<PathBuf, Handle>> = RefCell::default();
}

/// Makes these the files that paths lead to. Their names are their paths, and may have folders.
pub fn mount(files: &[File]) -> crate::Result<()> {
    let mut mounted = BTreeMap::new();
    let is_small = files.iter().map(|file| file.size()).sum::<f64>() <= KEPT_BYTES as f64;
    for file in files {
        let handle = Handle { kept: is_small.then(Arc::default), ..Handle::new(file) };
        if mounted.insert(plain(file.name().as_ref()), handle).is_some() {
            let problem = "two of the files have this name; choose their folders instead";
            return Err(crate::Error::of_kind(io::ErrorKind::InvalidInput, file.name(), problem));
        }
    }
    MOUNTED.set(mounted);
    Ok(())
}

/// Without `.` and `..`.
pub(crate) fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => _ = plain.pop(),
            _ => {}
        }
    }
    plain
}

pub(crate) fn find(path: &Path) -> Option<Handle> {
    MOUNTED.with_borrow(|files| files.get(&plain(path)).cloned())
}

/// All files in a folder and in those below it.
pub(crate) fn below(folder: &Path) -> Vec<PathBuf> {
    let folder = plain(folder);
    MOUNTED.with_borrow(|files| {
        let later = files.range(folder.clone()..).map(|(path, _)| path);
        later
            .take_while(|path| path.starts_with(&folder))
            .filter(|path| **path != folder)
            .cloned()
            .collect()
    })
}

/// The files and the folders in a folder.
pub(crate) fn entries(folder: &Path) -> BTreeSet<PathBuf> {
    let depth = plain(folder).iter().count();
    below(folder).iter().map(|path| path.iter().take(depth + 1).collect()).collect()
}

#[derive(Clone)]
pub(crate) struct Handle {
    blob: Blob,
    /// All its bytes from the first read on, if it is to be kept.
    kept: Option<Arc<OnceLock<Vec<u8>>>>,
    pub len: u64,
    position: u64,
}

impl Handle {
    pub fn new(blob: &Blob) -> Self {
        Self { blob: blob.clone(), kept: None, len: blob.size() as u64, position: 0 }
    }

    pub fn read_at(&self, start: u64, bytes: &mut [u8]) -> io::Result<()> {
        let end = start
            .checked_add(bytes.len() as u64)
            .filter(|&end| end <= self.len)
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        let Some(kept) = &self.kept else { return self.fetch(start, bytes) };
        let all = match kept.get() {
            Some(all) => all,
            None => {
                let mut all = vec![0; self.len as usize];
                self.fetch(0, &mut all)?;
                kept.get_or_init(|| all)
            }
        };
        bytes.copy_from_slice(&all[start as usize..end as usize]);
        Ok(())
    }

    pub fn text(&self, label: &str) -> io::Result<String> {
        let text = FileReaderSync::new()
            .and_then(|reader| reader.read_as_text_with_encoding(&self.blob, label));
        text.map_err(|_| io::Error::other(UNREADABLE))
    }

    fn fetch(&self, start: u64, bytes: &mut [u8]) -> io::Result<()> {
        let end = start + bytes.len() as u64;
        let part = self.blob.slice_with_f64_and_f64(start as f64, end as f64);
        let buffer = part.and_then(|part| FileReaderSync::new()?.read_as_array_buffer(&part));
        let read = buffer
            .ok()
            .map(|bytes| Uint8Array::new(&bytes))
            .filter(|array| array.length() as usize == bytes.len());
        read.ok_or_else(|| io::Error::other(UNREADABLE))?.copy_to(bytes);
        Ok(())
    }
}

impl Read for Handle {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.len.saturating_sub(self.position).min(bytes.len() as u64) as usize;
        if count > 0 {
            self.read_at(self.position, &mut bytes[..count])?;
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Handle {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.len.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
