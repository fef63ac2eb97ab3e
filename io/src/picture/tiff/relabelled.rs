//! The `tiff` crate refuses a palette, and drops the channels beside RGB. It decodes both whole if it is
//! told that they are grey.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use tiff::tags::{ByteOrder, Tag};

use super::Reader;
use crate::error::Problem;
use crate::input::Handle;

/// The value of `PhotometricInterpretation` for which zero is black.
const GREY: u16 = 1;

/// A file in which two bytes may read as others.
pub(crate) struct Relabelled {
    file: BufReader<Handle>,
    patch: Option<(u64, [u8; 2])>,
}

impl Relabelled {
    pub fn new(file: Handle) -> Self {
        Self { file: BufReader::new(file), patch: None }
    }
}

impl Read for Relabelled {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let Some((place, patch)) = self.patch else { return self.file.read(bytes) };
        let start = self.file.stream_position()?;
        let count = self.file.read(bytes)?;
        for (place, value) in (place..).zip(patch) {
            if let Some(offset) = place.checked_sub(start).filter(|&offset| offset < count as u64) {
                bytes[offset as usize] = value;
            }
        }
        Ok(count)
    }
}

impl Seek for Relabelled {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

/// Where the value of the current directory's first entry of a tag is, and the bytes of a count or an offset.
pub fn find_entry(reader: &mut Reader, tag: Tag) -> Result<Option<(u64, u64)>, Problem> {
    let directory = reader.ifd_pointer().ok_or("it has no page")?.0;
    reader.goto_offset_u64(2)?;
    let is_big = reader.read_short()? == 43;
    reader.goto_offset_u64(directory)?;
    // An entry is a tag, a type, a count and a value. BigTIFF has 8 bytes for the last two.
    let (count, first, word) = match is_big {
        true => (reader.read_long8()?, directory + 8, 8),
        false => (reader.read_short()?.into(), directory + 2, 4),
    };
    for entry in (0..count).map(|entry| first + entry * (4 + 2 * word)) {
        reader.goto_offset_u64(entry)?;
        if reader.read_short()? == tag.to_u16() {
            return Ok(Some((entry + 4 + word, word)));
        }
    }
    Ok(None)
}

/// Reads the current directory, which has this number, again as that of a grey page.
pub fn take_as_grey(reader: &mut Reader, number: usize) -> Result<(), Problem> {
    let is_big_endian = reader.byte_order() == ByteOrder::BigEndian;
    let grey = if is_big_endian { GREY.to_be_bytes() } else { GREY.to_le_bytes() };
    let entry = find_entry(reader, Tag::PhotometricInterpretation)?;
    reader.inner().patch = entry.map(|(place, _)| (place, grey));
    let outcome = reader.seek_to_image(number);
    reader.inner().patch = None;
    Ok(outcome?)
}
