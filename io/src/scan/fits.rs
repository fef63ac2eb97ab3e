//! FITS images, in which neutron cameras save their frames.

use std::io::{Read, Seek, SeekFrom};

use fitsio_pure::hdu::{HduInfo, parse_fits_headers};
use fitsio_pure::header::parse_card;
use fitsio_pure::image::{extract_blank, extract_bscale_bzero};
use fitsio_pure::value::Value;

use crate::Result;
use crate::error::{At, Problem, within};
use crate::input::Input;
use crate::raw::{Element, RawArray, Scaling};

/// The standard allows no more.
const MAX_AXES: i64 = 999;
/// A file that is no FITS is not searched further for the end of a header.
const MAX_HEADER_BYTES: usize = 64 << 20;

/// Checks the headers before the library takes them, since it trusts their counts.
#[derive(Default)]
struct Counts {
    header_bytes: usize,
    /// The binary logarithm of a bound on the bits of the current unit.
    size: f64,
}

impl Counts {
    fn check(&mut self, block: &[u8]) -> Result<(), Problem> {
        self.header_bytes += block.len();
        if self.header_bytes > MAX_HEADER_BYTES {
            return Err("its headers are past the limit of 64 MiB, or it is no FITS file".into());
        }
        for card in block.as_chunks().0.iter().filter_map(|card| parse_card(card).ok()) {
            let key = card.keyword_str();
            if key == "XTENSION" {
                self.size = 0.0;
            }
            let Some(Value::Integer(count)) = card.value else { continue };
            let is_length =
                key.strip_prefix("NAXIS").is_some_and(|axis| axis.parse::<u16>().is_ok());
            let is_valid = match key {
                "NAXIS" | "ZNAXIS" => (0..=MAX_AXES).contains(&count),
                _ if is_length || ["BITPIX", "PCOUNT", "GCOUNT"].contains(&key) => {
                    self.size += (count as f64).abs().max(1.0).log2();
                    (count >= 0 || key == "BITPIX") && self.size < 62.0
                }
                _ => true,
            };
            if !is_valid {
                return Err(format!("its {key} is {count}, which no FITS file can have").into());
            }
        }
        Ok(())
    }
}

/// The file's one image, in the primary unit or in an extension.
pub(super) fn open(input: &Input) -> Result<RawArray> {
    read_header(input).at(&input.path)
}

fn read_header(input: &Input) -> Result<RawArray, Problem> {
    let mut file = input.open()?;
    let mut counts = Counts::default();
    let mut checked = Ok(());
    let units = parse_fits_headers(input.len()?.try_into()?, |offset, block| {
        file.seek(SeekFrom::Start(offset as u64))?;
        file.read_exact(block)?;
        checked = counts.check(block);
        checked.is_ok().then_some(()).ok_or(fitsio_pure::Error::InvalidValue)
    });
    checked?;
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
