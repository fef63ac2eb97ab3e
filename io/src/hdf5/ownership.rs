//! Tells the HDF5 files that we can make again from those that may be irreplaceable.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use rust_hdf5::{H5File, H5Group, LinkClass};

use super::dataset::open_file;
use crate::error::Problem;

/// The counts of every pixel of a phantom's flat.
pub const PHANTOM_FLAT: u16 = 50_000;
/// The same of its dark.
pub const PHANTOM_DARK: u16 = 100;

const SIGNATURE: &[u8; 8] = b"\x89HDF\r\n\x1a\n";

/// Whether a file, whatever its name, is HDF5 and more or other than a volume or a phantom of ours.
/// A damaged or unreadable one is.
pub(crate) fn is_foreign(path: &Path) -> bool {
    let is_hdf5 = File::open(path).map_or_else(|_| crate::format::is_hdf5(path), has_signature);
    is_hdf5 && !open_file(path).is_ok_and(|file| is_ours(&file).unwrap_or(false))
}

/// It may follow a user block of 512 bytes times any power of two.
fn has_signature(mut file: File) -> bool {
    let places =
        std::iter::successors(Some(0u64), |place| place.checked_mul(2).map(|next| next.max(512)));
    let read = |place| {
        let mut bytes = [0; 8];
        file.seek(SeekFrom::Start(place))
            .and_then(|_| file.read_exact(&mut bytes))
            .ok()
            .map(|()| bytes)
    };
    places.map_while(read).any(|bytes| bytes == *SIGNATURE)
}

/// The sorted names in a group, unless one is a link.
fn members(group: &H5Group) -> Result<Vec<String>, Problem> {
    let mut names = group.link_names()?;
    names.sort();
    let is_own = |name: &String| matches!(group.link_class(name), Ok(LinkClass::Hard));
    Ok(names.iter().all(is_own).then_some(names).ok_or("it has links")?)
}

fn is_ours(file: &H5File) -> Result<bool, Problem> {
    let root = file.root_group();
    if members(&root)? != ["exchange"] {
        return Ok(false);
    }
    let names = members(&root.group("exchange")?)?;
    if names == ["data"] || names == ["data", "time"] || names == ["data", "theta"] {
        // These are the keys of a projection, of a reconstruction and of joined volumes.
        let kinds: &[&[&str]] = match names.last().is_some_and(|name| name == "theta") {
            true => &[&["center", "views"]],
            false => &[&["checksum", "center", "filter"], &["checksum", "offsets"]],
        };
        let text = file.dataset("exchange/data")?.attr("parameters")?.read_string()?;
        let parameters: serde_json::Value = text.parse()?;
        return Ok(kinds.iter().any(|keys| keys.iter().all(|key| parameters.get(key).is_some())));
    }
    let is_even = |name: &str, level: u16| -> Result<bool, Problem> {
        let field = file.dataset(name)?;
        let [1, _, columns @ ..=65_536] = field.shape()?[..] else { return Ok(false) };
        Ok(field.read_slice::<u16>(&[0; 3], &[1, 1, columns])?.iter().all(|&count| count == level))
    };
    Ok(names == ["data", "data_dark", "data_white", "theta"]
        && is_even("exchange/data_white", PHANTOM_FLAT)?
        && is_even("exchange/data_dark", PHANTOM_DARK)?)
}
