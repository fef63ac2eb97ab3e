//! FITS images, in which neutron cameras save their frames.

use std::io::{Read, Seek, SeekFrom};

use fitsio_pure::hdu::{HduInfo, parse_fits_headers};
use fitsio_pure::image::{extract_blank, extract_bscale_bzero};

use crate::Result;
use crate::error::{At, Problem, within};
use crate::input::Input;
use crate::raw::{Element, RawArray, Scaling};

/// The file's one image, in the primary unit or in an extension.
pub(super) fn open(input: &Input) -> Result<RawArray> {
    read_header(input).at(&input.path)
}

fn read_header(input: &Input) -> Result<RawArray, Problem> {
    let mut file = input.open()?;
    let units = parse_fits_headers(input.len()?.try_into()?, |offset, block| {
        file.seek(SeekFrom::Start(offset as u64))?;
        Ok(file.read_exact(block)?)
    });
    let units = units.map_err(|cause| match cause {
        fitsio_pure::Error::UnexpectedEof => "it is cut short, or is no FITS file".into(),
        cause => within("it cannot be read as FITS", cause),
    })?;
    let mut images = units.iter().filter_map(|unit| match &unit.info {
        HduInfo::Primary { bitpix, naxes } | HduInfo::Image { bitpix, naxes }
            if unit.data_len > 0 =>
        {
            Some((unit, *bitpix, naxes))
        }
        _ => None,
    });
    let Some((unit, bits, axes)) = images.next() else {
        let is_packed =
            units.iter().any(|unit| matches!(unit.info, HduInfo::CompressedImage { .. }));
        let problem = if is_packed {
            "its image is compressed; unpack it with funpack"
        } else {
            "it holds no image"
        };
        return Err(problem.into());
    };
    // Beside a primary image, extensions hold masks or previews.
    if unit.header_start > 0 && images.next().is_some() {
        return Err("it holds several images, and no primary one; save them as a cube".into());
    }
    let kind = match bits {
        8 => b'u',
        16 | 32 | 64 => b'i',
        -32 | -64 => b'f',
        _ => return Err(format!("its BITPIX is {bits}").into()),
    };
    // FITS lists the fastest axis first.
    let mut shape = Vec::from_iter(axes.iter().rev().copied());
    while shape.len() > 3 && shape[0] == 1 {
        shape.remove(0);
    }
    let (factor, offset) = extract_bscale_bzero(&unit.cards);
    let blank = extract_blank(&unit.cards).filter(|_| bits > 0).map(|stored| stored as f64);
    let array = RawArray {
        input: input.clone(),
        shape,
        element: Element { kind, bytes: bits.unsigned_abs() as usize / 8, big_endian: true },
        scaling: Scaling { factor, offset, blank },
        start: unit.data_start as u64,
    };
    array.check_length(true).map(|()| array)
}
