//! An electron microscope's tilt series in MRC2014 (Cheng et al., Journal of Structural Biology 192,
//! 2015).

use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use mrc::{FileEndian, Header};

use super::arrays::{Flat, RawFrames};
use super::mdoc::Mdoc;
use super::permuted;
use crate::error::{At, Problem, within};
use crate::folder::in_any_case;
use crate::input::{Input, absolute, is_folder};
use crate::raw::{Element, RawArray, Scaling};
use crate::{Result, Scan, Stack};

const HEADER_BYTES: usize = 1024;
/// A longer extended header is left unread.
const MAX_EXTENSION: i32 = 64 << 20;

/// The file's frames, and its header.
pub(crate) fn open(input: &Input) -> Result<(Arc<dyn Stack>, Header)> {
    let (array, header) = read_header(input).at(&input.path)?;
    let stored = RawFrames::open(&input.path, vec![array], Flat::Frame)?;
    let frames = axes(&header).and_then(|axes| permuted(stored, axes)).at(&input.path)?;
    Ok((frames, header))
}

/// Which of the stored sections, rows and columns are Z, Y and X. Those are the tilt, and the rows and the
/// columns of a frame.
fn axes(header: &Header) -> Result<[usize; 3], Problem> {
    let Header { mapc, mapr, maps, .. } = *header;
    let rows = if header.is_y_inverted() { 2 } else { mapr };
    // Some programs leave these zero.
    let stored =
        [(maps, 3), (rows, 2), (mapc, 1)].map(|(axis, usual)| if axis == 0 { usual } else { axis });
    match [3, 2, 1].map(|axis| stored.iter().position(|&own| own == axis)) {
        [Some(z), Some(y), Some(x)] => Ok([z, y, x]),
        _ => Err(format!(
            "its MAPC, MAPR and MAPS are {mapc}, {mapr} and {maps}, not 1, 2 and 3 in some order"
        )
        .into()),
    }
}

/// MRC2014 made bytes signed. Most programs wrote unsigned ones before that, and some still do.
fn has_signed_bytes(header: &Header) -> bool {
    let word = |offset: usize| {
        let bytes =
            *header.extra[offset - 96..].first_chunk().expect("it is among the spare bytes");
        match header.detect_endian() {
            FileEndian::BigEndian => u32::from_be_bytes(bytes),
            FileEndian::LittleEndian => u32::from_le_bytes(bytes),
        }
    };
    // IMOD stamps its files, and says it in the lowest of its flags.
    if word(152) == u32::from_le_bytes(*b"IMOD") {
        return word(156) & 1 == 1;
    }
    // Else the range of the values tells, if it is set and fits only one of the types.
    let Header { dmin, dmax, .. } = *header;
    match (dmin < 0.0, dmax > 127.0) {
        (is_negative, is_high) if dmin <= dmax && is_negative != is_high => is_negative,
        _ => (20140..30000).contains(&header.nversion()),
    }
}

fn read_header(input: &Input) -> Result<(RawArray, Header), Problem> {
    let mut bytes = [0; HEADER_BYTES];
    input
        .open()?
        .read_exact(&mut bytes)
        .map_err(|cause| within("it has no whole MRC header", cause))?;
    let header = Header::decode_from_bytes(&bytes);
    let (kind, bytes) = match header.mode {
        0 => (if has_signed_bytes(&header) { b'i' } else { b'u' }, 1),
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
    let (frames, header) = open(input)?;
    let is_sinogram = frames.shape()[0] == 1;
    let axes = if is_sinogram { [1, 0, 2] } else { [0, 1, 2] };
    let mut scan = Scan::new(permuted(frames, axes).at(&input.path)?);
    scan.is_sinogram = is_sinogram;
    // That is how IMOD reads a MAPR of -2.
    scan.is_flipped_up_down = header.is_y_inverted() && !is_sinogram;
    // Programs that know no size write 0 or 1 Å.
    let [width, height, _] = header.voxel_size().map(|angstroms| {
        let micrometres = format!("{angstroms}e-4").parse::<f64>().ok()?;
        (angstroms > 0.0 && angstroms != 1.0).then_some(micrometres)
    });
    let extension = extension(input, &header).unwrap_or_default();
    // The first of Thermo Fisher's layouts has the size of a pixel in metres.
    let recorded = old_records(&header, &extension).first().map(|floats| f64::from(floats[11]));
    let recorded = recorded.filter(|metres| (1e-13..1e-5).contains(metres));
    scan.pixel_size = width.or(recorded.and_then(|it| format!("{:.5e}", 1e6 * it).parse().ok()));
    scan.pixel_height = height;

    let existing =
        |path: PathBuf| in_any_case(&path).filter(|it| matches!(is_folder(it), Ok(false)));
    let beside = |ending: &str| existing(input.path.with_extension(ending));
    let described = existing(input.path.with_added_extension("mdoc")).or_else(|| beside("mdoc"));
    let mdoc = described.as_ref().map(|path| Mdoc::read(&Input::new(path)).at(path)).transpose()?;
    if let Some((mdoc, path)) = mdoc.as_ref().zip(described.as_ref()) {
        scan.tilt = mdoc.tilt;
        scan.pixel_size = scan.pixel_size.or(mdoc.pixel_size);
        scan.files.push(absolute(path));
    }
    if !takes_angles {
        return Ok(scan);
    }
    // The records are those of the stored sections.
    let recorded = recorded_angles(&header, &extension)
        .filter(|degrees| matches!(header.maps, 0 | 3) && crate::span_of(degrees) > 1.0);
    // IMOD keeps the refined angles in the first, and the stage's in the second.
    if let Some(list) = beside("tlt").or_else(|| beside("rawtlt")) {
        scan.degrees = Some(crate::read_angles(&list)?);
        scan.origin = format!("angles {}", list.display());
        scan.files.push(absolute(&list));
    } else if recorded.is_some() {
        (scan.degrees, scan.origin) = (recorded, "angles in the extended header".into());
    } else if let Some((mdoc, path)) = mdoc.zip(described) {
        scan.degrees = Some(mdoc.degrees(scan.projections.shape()[0]).at(&path)?);
        scan.origin = format!("angles {}", path.display());
    }
    Ok(scan)
}

fn extension(input: &Input, header: &Header) -> Option<Vec<u8>> {
    if header.nsymbt > MAX_EXTENSION || header.detect_endian() == FileEndian::BigEndian {
        return None;
    }
    let mut extension = vec![0; header.nsymbt as usize];
    let mut file = input.open().ok()?;
    file.seek(SeekFrom::Start(HEADER_BYTES as u64)).ok()?;
    file.read_exact(&mut extension).ok().map(|()| extension)
}

/// The floats that FEI's programs kept for each frame before MRC2014. Bytes 128 and 130 of the file have the
/// numbers of whole numbers and of floats in a record.
fn old_records(header: &Header, extension: &[u8]) -> Vec<[f32; 32]> {
    let is_old = header.extra[32..36] == [0, 0, 32, 0] && !header.exttyp().starts_with(b"FEI");
    let records = extension.chunks_exact(128).take(if is_old { header.nz as usize } else { 0 });
    records.map(bytemuck::pod_read_unaligned).collect()
}

/// The tilts that Thermo Fisher's programs or SerialEM record for each frame. The `mrc` crate has
/// other layouts for both than their makers give.
fn recorded_angles(header: &Header, extension: &[u8]) -> Option<Vec<f64>> {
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
        _ => old_records(header, extension).iter().map(|floats| floats[0].into()).collect(),
    };
    (degrees.len() == header.nz as usize).then_some(degrees)
}
