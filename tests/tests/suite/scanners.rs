//! The files of laboratory scanners.

use std::path::Path;

use cubelens::WarningKind;
use cubelens::io::{Field, Picture, Scan};
use cubelens::tomography::{Pipeline, PipelineOptions, SourceOptions, describe_scan};
use cubelens_tests::environment::{cpu, data};
use ndarray::{Array4, s};

use crate::refusal;

const NIKON: &str = "[XTekCT]\nName=bolt\nInputSeparator=_\nInputFolderName=frames\nSrcToObject=20\n\
    SrcToDetector=100\nDetectorPixelSizeX=0.2\nDetectorPixelSizeY=0.2\nWhiteLevel=60000.0\nProjections=4\n\
    InitialAngle=10\nAngularStep=90\n[Xrays]\nName=other\n";
const BRUKER: &str = "[System]\nScanner=SkyScan1272\n[Acquisition]\nFilename Prefix=Größe_\nNumber Of Files=  5\n\
    Number Of Rows=    6\nImage Pixel Size (um)=2.5\nObject to Source (mm)=0.050\nCamera to Source (mm)=0.2\n\
    Optical Axis (line)=3\nReference Intensity=57000\nRotation Step (deg)=90.000\nRotation Direction=CC\n";

/// Each frame has its number as its counts.
fn save_frames(folder: &Path, name: impl Fn(usize) -> String, numbers: std::ops::Range<usize>) {
    std::fs::create_dir_all(folder).unwrap();
    for number in numbers {
        let frame = Picture::from_values(Array4::from_elem((1, 6, 20, 1), 1000.0 + number as f32));
        frame.save(folder.join(name(number))).unwrap();
    }
}

fn save_latin(path: &Path, text: &str) {
    std::fs::write(path, Vec::from_iter(text.chars().map(|letter| letter as u8))).unwrap();
}

fn numbers(scan: &Scan) -> Vec<f32> {
    let frames = scan.projections.samples(0..scan.projections.shape()[0], 0..1).unwrap().into_f32();
    frames.iter().step_by(20).map(|counts| counts - 1000.0).collect()
}

#[test]
fn nikons_frames_are_the_first_of_its_folder_and_turn_backward() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bolt.XTEKCT");
    save_frames(&folder.path().join("frames"), |number| format!("Bolt_{number:04}.tif"), 1..6);
    let spaced =
        NIKON.replace('=', " = ").replace('\n', "\r\n\r\n").replace("0.2", "0,2").to_lowercase();
    for text in [NIKON.into(), format!("\u{feff}{spaced}")] {
        std::fs::write(&path, text).unwrap();
        for scan in [Scan::open(&path).unwrap(), Scan::open(folder.path()).unwrap()] {
            assert_eq!(numbers(&scan), [1.0, 2.0, 3.0, 4.0]);
            assert_eq!(scan.degrees, Some(vec![-10.0, -100.0, -190.0, -280.0]));
            assert!(
                scan.pixel_size == Some(40.0)
                    && matches!(scan.flat, Some(Field::Constant(60000.0)))
            );
            assert!(scan.files.contains(&path));
        }
    }
    for (line, other, cause) in [
        ("Projections=4", "Projections=7", "bolt_0006.tif is missing, and 1 more"),
        ("Projections=4", "Projections=1e9", "Projections"),
        ("SrcToObject=20", "SrcToObject=far", "SrcToObject"),
        ("WhiteLevel=60000.0", "", "WhiteLevel"),
        ("InitialAngle=10", "Units=inch", "Units"),
        ("InitialAngle=10", "Scattering=140", "Scattering"),
        ("[Xrays]", "[XTekHelixCT]", "helical"),
    ] {
        std::fs::write(&path, NIKON.replace(line, other)).unwrap();
        let message = refusal(Scan::open(&path));
        assert!(message.contains(cause) && message.contains("bolt.XTEKCT"), "{message}");
    }
}

#[test]
fn nikons_offsets_polynomial_and_list_of_angles_are_followed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bolt.xtekct");
    let more = "DetectorPixelsX=20\nDetectorPixelsY=6\nObjectOffsetX=0.1\nObjectRoll=0.5\nObjectTilt=30\n\
        Scattering=10\nScale=2\nCoefX1=0.75\nCoefX2=0.25\n[Xrays]";
    std::fs::write(&path, NIKON.replace("[Xrays]", more)).unwrap();
    let described = describe_scan(&path, &SourceOptions::default()).unwrap();
    assert!(described.projections.shape() == [4, 6, 20] && described.missing.is_some());

    save_frames(&folder.path().join("frames"), |number| format!("bolt_{number:04}.tif"), 1..5);
    let scan = Scan::open(&path).unwrap();
    assert_eq!((scan.center, scan.tilt, scan.lamino_angle), (Some(12.0), Some(0.5), Some(30.0)));
    assert_eq!(scan.polynomial, Some([0.0, 1.5, 0.5, 0.0, 0.0]));
    assert!(matches!(scan.dark, Some(Field::Constant(6000.0))));

    for (name, text) in [
        ("bolt.ANG", "Proj\tAngle(deg)\r\n1: 0,0\r\n2: 80,5\r\n\r\n3: 181\r\n4: 270\r\n"),
        (
            "_ctdata.txt",
            "Frames\tms\n1\t708\nNo.\tAngle\n1\t10\t0\n2\t90.5\t1\n3\t191\t2\n4\t280\t3\n",
        ),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
        assert_eq!(Scan::open(&path).unwrap().degrees.unwrap(), [-10.0, -90.5, -191.0, -280.0]);
    }
    std::fs::write(folder.path().join("_ctdata.txt"), "1\t0\n2\t90\n").unwrap();
    assert!(refusal(Scan::open(&path)).contains("2 angles"));
}

#[test]
fn a_phoenix_file_gives_its_frames_and_its_cone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("part.pca");
    let text = "[Geometry]\nFDD=800.0\nFOD=100.0\nVoxelSizeX=0.025\nTilt=0.0\n[CT]\nNumberImages=4\n\
        RotationSector=360.0\n[Image]\nDimX=20\nDimY=6\nFreeRay=11000\n[Multiscan]\nActive=0\n";
    save_frames(folder.path(), |number| format!("part{number:05}.tif"), 1..6);
    std::fs::write(&path, text).unwrap();
    let scan = Scan::open(folder.path()).unwrap();
    assert_eq!(numbers(&scan), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!((scan.degrees.unwrap()[3], scan.pixel_size), (270.0, Some(25.0)));
    assert_eq!(scan.cone.unwrap().source_to_detector, 800.0);
    std::fs::write(&path, text.replace("Active=0", "Active=1")).unwrap();
    assert!(refusal(Scan::open(&path)).contains("[Multiscan]"));
}

#[test]
fn a_real_zeiss_file_is_read_unless_it_is_cut_short() {
    let Some(real) = data("scans/zeiss/txrm_test_chip_tomo.txrm") else { return };
    let scan = Scan::open(&real).unwrap();
    let degrees = scan.degrees.as_ref().unwrap();
    assert_eq!(scan.projections.shape(), [7, 256, 256]);
    assert!(((degrees[6] - degrees[0]).abs() - 90.0).abs() < 0.1);
    assert!((scan.pixel_size.unwrap() / 0.156 - 1.0).abs() < 0.02);
    let [whole, part] =
        [0..256, 100..103].map(|rows| scan.projections.samples(5..7, rows).unwrap());
    assert_eq!(whole.into_f32().slice(s![.., 100..103, ..]).into_dyn(), part.into_f32().into_dyn());

    let (folder, bytes) = (tempfile::tempdir().unwrap(), std::fs::read(real).unwrap());
    let path = folder.path().join("short.txrm");
    for len in [0, 600, bytes.len() / 2] {
        std::fs::write(&path, &bytes[..len]).unwrap();
        let frames = Scan::open(&path).and_then(|scan| scan.projections.samples(0..7, 0..256));
        assert!(refusal(frames).contains("short.txrm"));
    }
}

#[test]
fn a_real_nikon_file_gives_its_own_voxel() {
    let Some(real) = data("scans/nikon/settings.xtekct") else { return };
    let folder = tempfile::tempdir().unwrap();
    let text = std::fs::read_to_string(real).unwrap().replace("Projections=3142", "Projections=2");
    std::fs::write(folder.path().join("scan.xtekct"), text).unwrap();
    save_frames(folder.path(), |number| format!("SNO20160707_R02_01_Cu025_{number:04}.tif"), 1..3);
    // Its VoxelSizeX, which is not read.
    assert!(
        (Scan::open(folder.path()).unwrap().pixel_size.unwrap() / 13.609_171_291_8 - 1.0).abs()
            < 1e-6
    );
}

#[test]
fn brukers_count_may_include_its_arc_picture() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scan.log");
    save_latin(&path, BRUKER);
    save_latin(&folder.path().join("scan_rec.log"), BRUKER);
    save_latin(&folder.path().join("copy.log"), "copied 5 files");
    save_frames(folder.path(), |number| format!("Größe_{number:08}.tif"), 0..4);
    save_frames(folder.path(), |_| "Größe__arc.tif".into(), 9..10);
    let scan = Scan::open(folder.path()).unwrap();
    assert_eq!(
        (numbers(&scan), &scan.degrees),
        (vec![0.0, 1.0, 2.0, 3.0], &Some(vec![0.0, 90.0, 180.0, 270.0]))
    );
    save_frames(folder.path(), |number| format!("Größe_{number:08}.tif"), 4..5);
    assert_eq!(numbers(&Scan::open(&path).unwrap()).len(), 5);
    assert!(refusal(Scan::open(folder.path().join("copy.log"))).contains("[Acquisition]"));

    let warns_of_its_row = |text: &str, center_row| {
        save_latin(&path, text);
        let mut options = PipelineOptions { center: Some(9.5), ..Default::default() };
        options.beam.center_row = center_row;
        let warnings =
            Pipeline::new(&cpu(), Scan::open(&path).unwrap(), options).unwrap().warnings();
        warnings.iter().any(|warning| warning.kind == WarningKind::CenterRowUnsure)
    };
    let high = BRUKER.replace("(line)=3", "(line)=0");
    assert!(
        !warns_of_its_row(BRUKER, None)
            && warns_of_its_row(&high, None)
            && !warns_of_its_row(&high, Some(0.0))
    );

    save_latin(&folder.path().join("second.log"), &BRUKER.replace("Größe_", "other_"));
    save_frames(folder.path(), |number| format!("other_{number:04}.tif"), 0..4);
    assert!(refusal(Scan::open(folder.path())).contains("several scans"));
    save_latin(&path, &format!("{BRUKER}Scanning Trajectory=SPIRAL"));
    assert!(refusal(Scan::open(&path)).contains("SPIRAL"));
}

#[test]
fn parameter_files_of_one_scan_must_agree() {
    for (ending, text, prefix, distance) in
        [("xtekct", NIKON, "FRAMES/bolt_", "Object=2"), ("log", BRUKER, "Größe_", "(mm)=0.05")]
    {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name).with_extension(ending);
        std::fs::create_dir(folder.path().join("FRAMES")).unwrap();
        save_frames(folder.path(), |number| format!("{prefix}{number:04}.tif"), 0..5);
        save_latin(&at("the scan"), text);
        save_latin(&at("copy"), text);
        let cone = Scan::open(folder.path()).unwrap().cone;
        save_latin(&at("copy"), &text.replace(distance, &distance.replace(['2', '5'], "4")));
        let message = refusal(Scan::open(folder.path()));
        assert!(message.contains("copy.") && message.contains("the scan."), "{message}");
        assert!(cone.is_some() && Scan::open(at("the scan")).unwrap().cone == cone);
    }
}

#[test]
fn frames_have_the_name_of_their_parameter_file_whatever_its_code_page() {
    // 试样 in GBK, and in UTF-8 without a byte order mark.
    for name in ["\u{ca}\u{d4}\u{d1}\u{f9}", "\u{e8}\u{af}\u{95}\u{e6}\u{a0}\u{b7}"] {
        let nikon = tempfile::tempdir().unwrap();
        let text = NIKON.replace("bolt", name).replace("frames", name);
        save_latin(&nikon.path().join("试样.xtekct"), &text);
        save_frames(&nikon.path().join("试样"), |number| format!("试样_{number:04}.tif"), 1..5);
        assert_eq!(numbers(&Scan::open(nikon.path()).unwrap()), [1.0, 2.0, 3.0, 4.0]);

        let bruker = tempfile::tempdir().unwrap();
        for log in ["试样_.log", "试样__rec.log"] {
            save_latin(&bruker.path().join(log), &BRUKER.replace("Größe", name));
        }
        save_frames(bruker.path(), |number| format!("试样_{number:04}.tif"), 0..4);
        save_frames(bruker.path(), |number| format!("试样__rec{number:04}.tif"), 0..6);
        assert_eq!(numbers(&Scan::open(bruker.path()).unwrap()), [0.0, 1.0, 2.0, 3.0]);
    }
}

#[test]
fn a_parameter_file_without_its_frames_is_not_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    save_frames(folder.path(), |number| format!("bolt_rec{number:04}.tif"), 1..5);
    save_latin(&folder.path().join("bolt_rec.log"), BRUKER);
    assert!(Scan::open(folder.path()).unwrap().cone.is_none());
    save_latin(&folder.path().join("bolt.xtekct"), NIKON);
    assert!(refusal(Scan::open(folder.path())).contains("bolt_0001.tif is missing"));
}
