//! Where a reconstruction's slices go.

mod claim;
mod file;
mod folder;

use std::io::{Seek, Write};

use ndarray::ArrayView2;
use tiff::encoder::colortype::Gray32Float;
use tiff::encoder::{TiffEncoder, TiffKind};
use tiff::tags::Tag;

pub use claim::Claim;
pub use file::VolumeFile;
pub use folder::SliceFolder;

use crate::error::Problem;

/// TIFF's text is ASCII. The escapes are JSON's, so JSON keeps its meaning.
fn ascii(text: &str) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ 1..128) => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(unit).collect()
}

fn write_page<K: TiffKind>(
    tiff: &mut TiffEncoder<impl Write + Seek, K>,
    slice: ArrayView2<f32>,
    parameters: &str,
) -> Result<(), Problem> {
    let mut page =
        tiff.new_image::<Gray32Float>(slice.ncols().try_into()?, slice.nrows().try_into()?)?;
    page.encoder().write_tag(Tag::Software, concat!("cubelens ", env!("CARGO_PKG_VERSION")))?;
    if !parameters.is_empty() {
        page.encoder().write_tag(Tag::ImageDescription, ascii(parameters).as_str())?;
    }
    Ok(page.write_data(slice.as_standard_layout().as_slice().expect("the layout is standard"))?)
}
