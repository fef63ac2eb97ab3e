//! Tells the files that we can make again from those that may be irreplaceable.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use tiff::tags::Tag;

use crate::error::Problem;
use crate::format::Format;
use crate::hdf5;
use crate::input::Input;
use crate::picture::tiff as pages;

/// How the name of our software begins in a file, whatever the release.
const MAKER: &str = "cubelens ";
/// SQLite's `application_id` of a database that we wrote.
pub(crate) const APPLICATION_ID: u32 = u32::from_be_bytes(*b"cbls");

const TIFF_SIGNATURES: [&[u8]; 4] = [b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"];
const MRC_HEADER_BYTES: usize = 1024;

/// What a file is, if it may hold measurements or somebody's work. Its contents decide, and its name
/// only where those cannot.
pub(crate) fn foreign(path: &Path) -> Option<&'static str> {
    if hdf5::is_foreign(path) {
        return Some("an HDF5 file that is no volume or phantom of ours");
    }
    let mut head = Vec::new();
    let read = |file: File| file.take(MRC_HEADER_BYTES as u64).read_to_end(&mut head);
    if File::open(path).and_then(read).is_err() {
        return Some("a file that cannot be read");
    }
    if TIFF_SIGNATURES.iter().any(|signature| head.starts_with(signature)) {
        let is_ours = is_our_tiff(path).unwrap_or_else(|_| names_us(&head));
        return (!is_ours).then_some("a TIFF file that cubelens did not write");
    }
    if head.starts_with(b"SQLite format 3\0") {
        return (!is_our_database(&head))
            .then_some("a database that another program has written or changed");
    }
    // MRC files from before 2000 have no signature.
    let header = head.first_chunk::<MRC_HEADER_BYTES>()?;
    let is_mrc = header[208..].starts_with(b"MAP ") || Format::of(path) == Some(Format::Mrc);
    (is_mrc && !is_our_mrc(header)).then_some("an MRC file that cubelens did not write")
}

/// The first page names us, and no page names another program.
fn is_our_tiff(path: &Path) -> Result<bool, Problem> {
    let mut reader = pages::open(&Input::new(path))?;
    let mut software = reader.get_tag_ascii_string(Tag::Software).unwrap_or_default();
    while software.starts_with(MAKER) && reader.more_images() {
        reader.next_image()?;
        software = reader.get_tag_ascii_string(Tag::Software).unwrap_or(software);
    }
    Ok(software.starts_with(MAKER))
}

/// A slice that is cut short still has our name among its first bytes.
fn names_us(head: &[u8]) -> bool {
    head.windows(MAKER.len()).any(|bytes| bytes == MAKER.as_bytes())
}

/// We write a database in one transaction. Each later one raises the change counter, unless the
/// database was first switched to a write-ahead log, which its header tells too.
fn is_our_database(head: &[u8]) -> bool {
    let number = |at: usize| head.get(at..)?.first_chunk().copied().map(u32::from_be_bytes);
    let has_no_log = head.get(18) == Some(&1);
    number(68) == Some(APPLICATION_ID) && number(24) == Some(1) && has_no_log
}

/// A program that processes an MRC file keeps its labels, and adds one of its own.
pub(crate) fn is_our_mrc(header: &[u8; MRC_HEADER_BYTES]) -> bool {
    let mut labels = header[224..].chunks(80);
    let is_blank = |label: &[u8]| label.iter().all(|byte| matches!(byte, 0 | b' '));
    labels.next().is_some_and(|label| label.starts_with(MAKER.as_bytes()))
        && labels.all(|label| is_blank(label) || label.starts_with(b"window "))
}
