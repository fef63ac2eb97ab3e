//! Cuts and small copies of a scan's volume and of a stored one.

use cubelens::io::{Scan, Volume};
use cubelens::tomography::{
    Geometry, Method, Phantom, PipelineOptions, Preview, VolumePreview, reconstruct,
};
use cubelens::{Job, JobOptions};
use cubelens_tests::distance;
use ndarray::{Axis, Ix4, s};
use pollster::block_on;
use proptest::prelude::*;

use crate::series::{array, centred, job, split, turns};
use crate::{refusal, seeded, some_devices};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_cut_is_that_plane_of_the_whole_volume(
        (axis, place, step) in (0..3usize, 0..6usize, 0..3usize),
        source in prop_oneof![Just(None), Just(Some(70.0))],
        roi in prop_oneof![Just(None), Just(Some([9, 4, 11, 20]))],
        (is_iterative, is_helix) in (proptest::bool::weighted(0.2), proptest::bool::weighted(0.2)),
        devices in some_devices(4),
    ) {
        let (scan, mut options) = (split(&turns(source, 1.0), 40, 40), centred(source));
        let settings = &mut options.pipeline;
        (settings.plan.roi, settings.rows) = (roi, Some(1..8));
        if is_iterative {
            (settings.plan.method, settings.plan.iterations) = (Method::Sirt, Some(2));
        }
        if is_helix && source.is_some() {
            (settings.grid.pitch, settings.grid.volume) = (Some(1.0), Some([8, 32, 32]));
        }
        for device in devices {
            let job = Job::new(JobOptions::default()).with_device(&device);
            let whole = array(&job, scan.clone(), &options).into_dimensionality::<Ix4>()?;
            let mut preview = Preview::new(scan.clone());
            preview.step = step;
            let cut = block_on(preview.cut_async(&job, axis, place, &options.pipeline))?;
            let expected = whole.index_axis(Axis(0), step);
            let error = (&cut - &expected.index_axis(Axis(axis), place)).fold(0f32, |most, it| most.max(it.abs()));
            prop_assert!(error < 1e-4 * expected.fold(0f32, |most, it| most.max(it.abs())), "{error}");
        }
    }
}

#[test]
fn a_slice_of_a_series_is_of_its_step() {
    let (scan, options) = (split(&turns(None, 1.0), 40, 40), centred(None));
    let (whole, mut preview) = (array(&job(), scan.clone(), &options), Preview::new(scan));
    for step in [2, 0] {
        preview.step = step;
        assert_eq!(
            preview.slice(&job(), 5, &options.pipeline).unwrap(),
            whole.slice(s![step, 5, .., ..])
        );
    }
    assert!(
        refusal(block_on(preview.cut_async(&job(), 1, 32, &options.pipeline))).contains("0 to 31")
    );
}

#[test]
fn a_stored_series_is_cut_in_every_format() {
    let (folder, scan, options) =
        (tempfile::tempdir().unwrap(), split(&turns(None, 1.0), 40, 40), centred(None));
    let whole = array(&job(), scan.clone(), &options).into_dimensionality::<Ix4>().unwrap();
    for name in ["slices/", "v.zarr", "v.h5", "v.ome.tif", "v.npy"] {
        reconstruct(&job(), scan.clone(), &options, folder.path().join(name)).unwrap();
        let mut preview = VolumePreview::new(Volume::open(folder.path().join(name)).unwrap());
        preview.step = 1;
        let step = whole.index_axis(Axis(0), 1);
        for axis in 0..3 {
            assert_eq!(
                preview.cut(&job(), axis, 7).unwrap(),
                step.index_axis(Axis(axis), 7),
                "{name}"
            );
        }
        assert_eq!(preview.overview(&job()).unwrap(), step, "{name}");
    }
}

/// Binning must not change the unit, although values are otherwise per binned pixel.
#[test]
fn the_small_copy_of_a_wide_volume_has_its_values() {
    let (head, folder) = (Phantom::shepp_logan(130.0), tempfile::tempdir().unwrap());
    let sinogram = head.sinogram(&Geometry::half_turn(300, 300)).insert_axis(Axis(1));
    let scan =
        Scan::from_samples("head", sinogram.broadcast((300, 3, 300)).unwrap().to_owned()).unwrap();
    let small =
        block_on(Preview::new(scan.clone()).overview_async(&job(), &PipelineOptions::default()))
            .unwrap();
    reconstruct(&job(), scan, &Default::default(), folder.path().join("v.h5")).unwrap();
    let stored = VolumePreview::new(Volume::open(folder.path().join("v.h5")).unwrap())
        .overview(&job())
        .unwrap();
    assert_eq!(stored.dim(), (2, 150, 150));
    // The last block has only one slice.
    assert!(distance(&stored.slice(s![1, .., ..]), &stored.slice(s![0, .., ..])) < 1e-4);
    assert!(distance(&small.slice(s![0, .., ..]), &stored.slice(s![0, .., ..])) < 0.15);
}

/// A viewer then keeps its sinogram. A centre that is far from the one that was found may be the true one.
#[test]
fn the_corrections_stay_the_same_while_the_centre_moves_a_little() {
    let integrals = 0.25 * Phantom::shepp_logan(112.0).sinogram(&Geometry::half_turn(256, 200));
    let mut scan = Scan::from_samples("head", integrals.mapv(|it| (-0.05 * it).exp())).unwrap();
    scan.flat = Some(cubelens::io::Field::Constant(1.0));
    let mut preview = Preview::new(scan);
    let [own, near, far] = [127.5, 129.0, 140.0].map(|center| {
        let options = PipelineOptions { center: Some(center), ..Default::default() };
        serde_json::json!(block_on(preview.plan_async(&job(), &options)).unwrap())["corrections"]
            .take()
    });
    assert!(!own["stripes"].is_null() && own == near);
    assert_eq!(far["stripes"]["columns"][1], 140.0);
}
