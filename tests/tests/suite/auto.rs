//! With no options, a faulty scan comes out as its clean twin does, and a sound one is left alone.

use cubelens::Device;
use cubelens::io::{Field, Scan};
use cubelens::tomography::CorrectionKind::{self, *};
use cubelens::tomography::{Geometry, Phantom, Pipeline, PipelineOptions};
use cubelens_tests::environment::{cpu, devices};
use cubelens_tests::{distance, noise};
use ndarray::{Array1, Array3, Axis, s};

use crate::faults::{BEAM, CENTER, DARK, counts, scan_of};
use crate::refusal;

/// The volume, and the kinds of its corrections. It must not warn.
fn recon(
    device: &Device,
    scan: &Scan,
    options: PipelineOptions,
) -> (Array3<f32>, Vec<CorrectionKind>) {
    let mut pipeline = Pipeline::new(device, scan.clone(), options).unwrap();
    let volume = pipeline.volume().unwrap();
    assert_eq!(pipeline.warnings(), []);
    (volume, pipeline.plan().report().corrections.iter().map(|made| made.kind).collect())
}

fn centered() -> PipelineOptions {
    PipelineOptions { center: Some(CENTER), ..Default::default() }
}

fn with_turn(mut scan: Scan, turn: f64) -> Scan {
    scan.degrees = Some((0..150).map(|step| turn * f64::from(step) / 150.0).collect());
    scan
}

fn twin(turn: f64, rows: usize) -> Array3<f32> {
    let scan = with_turn(scan_of(&counts(turn, rows, 0.0)), turn);
    recon(&cpu(), &scan, PipelineOptions { auto: false, ..centered() }).0
}

fn fade(counts: &mut Array3<f32>) {
    let share = Array1::linspace(1.0, 0.8, 150).into_shape_with_order((150, 1, 1)).unwrap();
    *counts = (&*counts - DARK) * share + DARK;
}

fn speckle(counts: &mut Array3<f32>) {
    counts.iter_mut().step_by(1999).for_each(|count| *count += BEAM);
}

fn stripe(counts: &mut Array3<f32>) {
    counts.slice_mut(s![.., .., 41]).fill(0.9 * BEAM);
    counts.slice_mut(s![.., .., 97]).mapv_inplace(|count| DARK + 0.9 * (count - DARK));
}

#[test]
fn a_sound_scan_keeps_its_bits() {
    let (volume, made) = recon(&cpu(), &scan_of(&counts(180.0, 6, 0.0)), centered());
    assert!(made.is_empty() && volume == twin(180.0, 6), "{made:?}");
}

#[test]
fn the_faults_of_a_detector_are_corrected_alone_and_together() {
    type Fault = fn(&mut Array3<f32>);
    let all: [(Fault, CorrectionKind); 3] = [(speckle, Zingers), (stripe, Rings), (fade, Dose)];
    let expected = twin(180.0, 6);
    for faults in [&all[..1], &all[1..2], &all[2..], &all] {
        let mut counts = counts(180.0, 6, 0.0);
        faults.iter().rev().for_each(|(corrupt, _)| corrupt(&mut counts));
        let scan = scan_of(&counts);
        let mut error = 0.0;
        for device in if faults.len() > 1 { devices() } else { vec![cpu()] } {
            let (volume, made) = recon(&device, &scan, centered());
            error = distance(&volume, &expected);
            assert_eq!(made, Vec::from_iter(faults.iter().map(|fault| fault.1)));
            assert!(error < 0.08, "{made:?} on {device:?}: {error}");
        }
        let no = Some(false);
        let forbidden = PipelineOptions {
            remove_zingers: no,
            remove_rings: no,
            normalize_dose: no,
            ..centered()
        };
        let (volume, made) = recon(&cpu(), &scan, forbidden);
        assert!(made.is_empty() && distance(&volume, &expected) > 2.0 * error, "{made:?}");
    }
}

#[test]
fn a_full_turn_is_recognised_and_so_are_radians() {
    let (scan, expected) = (scan_of(&counts(360.0, 2, 0.0)), twin(360.0, 2));
    for scan in [scan.clone(), with_turn(scan, std::f64::consts::TAU)] {
        let (volume, made) = recon(&cpu(), &scan, centered());
        assert!(made == [Angles] && distance(&volume, &expected) < 1e-4, "{made:?}");
    }
}

#[test]
fn a_span_that_the_frames_do_not_tell_is_refused() {
    let scan = scan_of(&counts(120.0, 2, 0.0));
    assert!(refusal(Pipeline::new(&cpu(), scan, centered())).contains("angles"));
}

#[test]
fn references_are_swapped_back_or_taken_from_the_air() {
    let (sound, expected) = (scan_of(&counts(180.0, 2, 0.0)), twin(180.0, 2));
    let (mut swapped, mut bare) = (sound.clone(), sound.clone());
    (swapped.flat, swapped.dark, bare.flat) = (sound.dark, sound.flat, None);
    for (scan, kind) in [(swapped, SwappedReferences), (bare, Flat)] {
        let (volume, made) = recon(&cpu(), &scan, centered());
        assert!(made == [kind] && distance(&volume, &expected) < 0.02, "{made:?}");
    }
}

#[test]
fn a_tilt_is_undone_unless_that_is_forbidden() {
    let scan = scan_of(&counts(180.0, 64, 2.0));
    let [(turned, made), (skewed, none)] = [None, Some(cubelens::tomography::Tilt::Degrees(0.0))]
        .map(|tilt| recon(&cpu(), &scan, PipelineOptions { rows: Some(4..5), tilt, ..centered() }));
    assert!(made == [Tilt] && none.is_empty());
    let upright = twin(180.0, 1);
    assert!(distance(&turned, &upright) < distance(&skewed, &upright) / 3.0);
}

#[test]
fn slices_are_widened_where_the_sample_leaves_the_detector() {
    let mut scan = with_turn(scan_of(&counts(360.0, 2, 0.0)), 360.0);
    scan.choose_columns(46..128).unwrap();
    let (volume, made) = recon(&cpu(), &scan, PipelineOptions::default());
    assert!(made == [HalfAcquisition] && volume.dim() == (2, 124, 124), "{made:?}");
    let mass = |volume: &Array3<f32>, first: usize| {
        volume.slice(s![.., first..first + 90, first..first + 90]).sum()
    };
    assert!((mass(&volume, 17) / mass(&twin(360.0, 2), 19) - 1.0).abs() < 0.02);
}

/// The wall of a centred tube stays in its columns at all angles, as a stripe does.
#[test]
fn a_centred_tube_is_no_ring() {
    let chord =
        |radius: f64, x: usize| (radius.powi(2) - (x as f64 - CENTER).powi(2)).max(0.0).sqrt();
    let tube = Array1::from_shape_fn(128, |x| (0.1 * (chord(50.0, x) - chord(48.5, x))) as f32);
    let head =
        Phantom::shepp_logan(20.0).sinogram(&Geometry::half_turn(128, 150).with_center(CENTER));
    let light = (0.05 * head + tube).mapv(|integral| BEAM * (-integral).exp()).insert_axis(Axis(1));
    let mut scan = Scan::from_samples("scan", light + noise((150, 1, 128), 3) * 50.0).unwrap();
    scan.flat = Some(Field::Constant(BEAM));
    assert_eq!(recon(&cpu(), &with_turn(scan, 180.0), PipelineOptions::default()).1, []);
}

/// Each is a pixel wide, one lies on the axis, and evenly spaced ones mirror each other about many columns.
#[test]
fn thin_wires_tell_their_centre_and_are_no_rings() {
    let light = Array3::from_shape_fn((150, 1, 128), |(view, _, x)| {
        let (sine, cosine) = (1.2 * view as f64).to_radians().sin_cos();
        let shadow = |k: f64| {
            let miss = x as f64 - CENTER - 13.2 * k * cosine - 2.0 * k * k * sine;
            0.4 * (1.0 - miss.abs()).max(0.0)
        };
        BEAM * (-(-3..=3).map(f64::from).map(shadow).sum::<f64>()).exp() as f32
    });
    let mut scan = Scan::from_samples("scan", light + noise((150, 1, 128), 3) * 50.0).unwrap();
    scan.flat = Some(Field::Constant(BEAM));
    for options in [PipelineOptions::default(), centered()] {
        let pipeline = Pipeline::new(&cpu(), with_turn(scan.clone(), 180.0), options).unwrap();
        let report = pipeline.plan().report();
        assert!(
            (report.center - CENTER).abs() < 0.3 && report.corrections.is_empty(),
            "{report:?}"
        );
    }
}

#[test]
fn some_rows_have_the_bits_of_the_whole_volume() {
    let mut counts = counts(360.0, 40, 3.0);
    [fade, stripe, speckle].iter().for_each(|corrupt| corrupt(&mut counts));
    let scan = scan_of(&counts);
    for device in devices() {
        let [(whole, made), (part, _)] = [None, Some(31..34)]
            .map(|rows| recon(&device, &scan, PipelineOptions { rows, ..Default::default() }));
        assert_eq!(made, [Angles, Zingers, Rings, Dose, Tilt]);
        assert!(part == whole.slice(s![31..34, .., ..]), "{device:?}");
    }
}

/// Its air never changes, and the skull's edge sweeps a few columns beside that.
#[test]
fn a_phantom_without_noise_has_no_dead_pixels() {
    for size in [24, 32, 48, 64, 96, 128] {
        let geometry = Geometry::fully_sampled(size).unwrap();
        let integrals = Phantom::shepp_logan(size as f64 / 2.0).sinogram(&geometry);
        let counts = integrals.mapv(|it| (BEAM * (-8.0 * it / size as f32).exp()).round() as u16);
        let mut scan = Scan::from_samples("scan", counts).unwrap();
        scan.flat = Some(Field::Constant(BEAM));
        let report = Pipeline::new(&cpu(), scan, Default::default()).unwrap().plan().report();
        assert!(report.corrections.is_empty(), "{size}: {report:?}");
    }
}

#[test]
fn stripes_do_not_make_a_half_turn_seem_another_span() {
    let mut integrals = counts(180.0, 1, 0.0).mapv(|count| -((count - DARK) / BEAM).ln());
    for first in [12, 45, 100] {
        integrals.slice_mut(s![.., .., first..first + 4]).mapv_inplace(|integral| integral + 1.0);
    }
    let scan = Scan::from_samples("scan", integrals).unwrap();
    let plan = Pipeline::new(&cpu(), scan, centered()).unwrap().plan().clone();
    assert!((plan.geometry().radians()[149].to_degrees() - 178.8).abs() < 1e-9);
}
