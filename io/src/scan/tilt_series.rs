//! An electron microscope's tilt series in MRC2014 (Cheng et al., Journal of Structural Biology 192,
//! 2015).

use std::io::{Read, Seek, SeekFrom};

use mrc::{FileEndian, Header};

use super::arrays::{Flat, RawFrames};
use crate::error::{At, Problem, within};
use crate::input::{Input, is_folder};
use crate::raw::{Element, RawArray, Scaling};
use crate::{Result, Scan};

const HEADER_BYTES: usize = 1024;
/// A longer extended header is left unread.
const MAX_EXTENSION: i32 = 64 << 20;

/// The file's frames, and its header.
pub(super) fn open(input: &Input) -> Result<(RawArray, Header)> {
    read_header(input).at(&input.path)
}

fn read_header(input: &Input) -> Result<(RawArray, Header), Problem> {
    let mut bytes = [0; HEADER_BYTES];
    input
        .open()?
        .read_exact(&mut bytes)
        .map_err(|cause| within("it has no whole MRC header", cause))?;
    let header = Header::decode_from_bytes(&bytes);
    // IMOD marks the files in which it keeps its older, unsigned bytes.
    let has_signed_bytes = header.detect_imod().is_none_or(|imod| imod.bytes_are_signed);
    let (kind, bytes) = match header.mode {
        0 => (if has_signed_bytes { b'i' } else { b'u' }, 1),
        1 => (b'i', 2),
        2 => (b'f', 4),
        6 => (b'u', 2),
        12 => (b'f', 2),
        mode => {
            return Err(format!("its mode is {mode}, and only 0, 1, 2, 6 and 12 are read").into());
        }
    };
    let lens = [header.nz, header.ny, header.nx];
    if lens.iter().any(|&len| len < 1) || header.nsymbt < 0 {
        return Err(format!("it is no MRC file: its shape would be {lens:?}").into());
    }
    let array = RawArray {
        input: input.clone(),
        shape: lens.map(|len| len as usize).into(),
        element: Element {
            kind,
            bytes,
            big_endian: header.detect_endian() == FileEndian::BigEndian,
        },
        scaling: Scaling::NONE,
        start: HEADER_BYTES as u64 + header.nsymbt as u64,
    };
    array.check_length(true).map(|()| (array, header))
}

pub(super) fn open_scan(input: &Input, takes_angles: bool) -> Result<Scan> {
    let (mut array, header) = open(input)?;
    let is_sinogram = header.nz == 1;
    if is_sinogram {
        array.shape.remove(0);
    }
    let mut scan = Scan::new(RawFrames::open(&input.path, vec![array], Flat::Sinogram)?);
    scan.is_sinogram = is_sinogram;
    // Programs that know no size write 0 or 1 Å.
    let [width, height, _] = header.voxel_size().map(|angstroms| {
        let micrometres = format!("{angstroms}e-4").parse::<f64>().ok()?;
        (angstroms > 0.0 && angstroms != 1.0).then_some(micrometres)
    });
    scan.pixel_size = width;
    scan.pixel_height = height;
    if !takes_angles {
        return Ok(scan);
    }
    // IMOD keeps the refined angles in the first, and the stage's in the second.
    if let Some(list) = ["tlt", "rawtlt"]
        .map(|ending| input.path.with_extension(ending))
        .iter()
        .find(|list| matches!(is_folder(list), Ok(false)))
    {
        scan.degrees = Some(crate::read_angles(list)?);
        scan.origin = format!("angles {}", list.display());
        scan.files.push(list.clone());
        return Ok(scan);
    }
    scan.degrees = recorded_angles(input, &header).filter(|degrees| crate::span_of(degrees) > 1.0);
    if scan.degrees.is_some() {
        scan.origin = "angles in the extended header".into();
    }
    Ok(scan)
}

/// The tilts that Thermo Fisher's programs or SerialEM record for each frame. The `mrc` crate has
/// other layouts for both than their makers give.
fn recorded_angles(input: &Input, header: &Header) -> Option<Vec<f64>> {
    if header.nsymbt > MAX_EXTENSION || header.detect_endian() == FileEndian::BigEndian {
        return None;
    }
    let mut extension = vec![0; header.nsymbt as usize];
    let mut file = input.open().ok()?;
    file.seek(SeekFrom::Start(HEADER_BYTES as u64)).ok()?;
    file.read_exact(&mut extension).ok()?;

    let short = |bytes: &[u8]| bytes.first_chunk().copied().map(i16::from_le_bytes);
    let records =
        |size: usize| (size > 0).then(|| extension.chunks_exact(size).take(header.nz as usize));
    let degrees: Vec<f64> = match &header.exttyp() {
        // Each record begins with its size, and has the alpha tilt at byte 100.
        b"FEI1" | b"FEI2" => records(u32::from_le_bytes(*extension.first_chunk()?) as usize)?
            .map(|record| record.get(100..)?.first_chunk().copied().map(f64::from_le_bytes))
            .collect::<Option<_>>()?,
        // Bytes 128 and 130 of the file have a record's size and its flags. The lowest says that it
        // begins with hundredths of a degree.
        b"SERI" if short(&header.extra[34..])? & 1 == 1 => {
            records(short(&header.extra[32..])?.try_into().ok()?)?
                .map(|record| short(record).map(|hundredths| f64::from(hundredths) / 100.0))
                .collect::<Option<_>>()?
        }
        _ => return None,
    };
    (degrees.len() == header.nz as usize).then_some(degrees)
}
