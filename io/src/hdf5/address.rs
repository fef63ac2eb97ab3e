//! Finds where a file that we have just written has a dataset's values, as `H5Dget_offset` would.
//! The library has no such call, and writes from one thread only.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use rust_hdf5::format::FormatContext;
use rust_hdf5::format::messages::data_layout::DataLayoutMessage;
use rust_hdf5::format::messages::link::{LinkMessage, LinkTarget};
use rust_hdf5::format::messages::{MSG_DATA_LAYOUT, MSG_LINK};
use rust_hdf5::format::object_header::ObjectHeader;
use rust_hdf5::format::superblock::SuperblockV2V3;

use crate::error::Problem;

/// No header of ours is longer.
const HEADER_BYTES: u64 = 1 << 16;

fn bytes_at(mut file: &File, address: u64) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(address))?;
    file.take(HEADER_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The messages of one kind in the header of the object at an address.
fn messages(
    file: &File,
    address: u64,
    kind: u16,
) -> Result<impl Iterator<Item = Vec<u8>>, Problem> {
    let (header, _) = ObjectHeader::decode_any(&bytes_at(file, address)?)?;
    Ok(header
        .messages
        .into_iter()
        .filter(move |message| message.msg_type == kind)
        .map(|message| message.data))
}

/// For a contiguous dataset, by the names that lead to it.
pub(super) fn of_values(file: &File, names: &[&str]) -> Result<u64, Problem> {
    let superblock = SuperblockV2V3::decode(&bytes_at(file, 0)?)?;
    let context = FormatContext {
        sizeof_addr: superblock.sizeof_offsets,
        sizeof_size: superblock.sizeof_lengths,
    };
    let mut object = superblock.root_group_object_header_address;
    for &name in names {
        let target = |bytes: Vec<u8>| match LinkMessage::decode(&bytes, &context).ok()?.0 {
            LinkMessage { name: own, target: LinkTarget::Hard { address }, .. } if own == name => {
                Some(address)
            }
            _ => None,
        };
        object = messages(file, object, MSG_LINK)?
            .find_map(target)
            .ok_or(format!("its link {name} is lost"))?;
    }
    let layout =
        messages(file, object, MSG_DATA_LAYOUT)?.next().ok_or("its dataset has no layout")?;
    match DataLayoutMessage::decode(&layout, &context)?.0 {
        DataLayoutMessage::Contiguous { address, size, .. }
            if size == 0 || address.saturating_add(size) <= file.metadata()?.len() =>
        {
            Ok(address)
        }
        _ => Err("no space was set aside for its values".into()),
    }
}
