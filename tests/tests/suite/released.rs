//! A program written against the first release, 7a0c573. It must compile and pass as it stands, so
//! add to it for a later release, but change nothing.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

use cubelens::io::{
    self, FeatureFormat, Field, Picture, SampleType, SamplesMut, Scan, ScanOptions,
};
use cubelens::io::{SliceFolder, SliceSink, Stack, VolumeFile};
use cubelens::ndarray::{Array2, Array3, ArrayView3, Axis};
use cubelens::tomography::{self, Center, CenterOptions, Correction, Geometry, Phantom};
use cubelens::tomography::{Pipeline, PipelineOptions, Progress, find_center};
use cubelens::{Backend, Border, Complex32, Device, DeviceOptions, Error};
use cubelens::{blur, complex, fft, filter, layout, matching, register, separable, sift};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn open() -> cubelens::Result<Device> {
    Device::open(DeviceOptions::default().backend(Backend::Cpu).index(0).memory_budget(1 << 30))
}

struct Camera(Array2<f32>);

impl Stack for Camera {
    fn path(&self) -> &Path {
        Path::new("camera")
    }

    fn shape(&self) -> [usize; 3] {
        [self.0.nrows(), 2, self.0.ncols()]
    }

    fn sample_type(&self) -> SampleType {
        SampleType::F32
    }

    fn read(
        &self,
        frames: Range<usize>,
        rows: Range<usize>,
        target: SamplesMut<'_>,
    ) -> io::Result<()> {
        let SamplesMut::F32(target) = target else {
            return Err(io::Error::new("camera", "not floats"));
        };
        let lines = frames.flat_map(|frame| rows.clone().map(move |_| self.0.row(frame)));
        target.iter_mut().zip(lines.flatten()).for_each(|(to, from)| *to = *from);
        Ok(())
    }
}

struct Rows<'a>(&'a mut Vec<usize>);

impl SliceSink for Rows<'_> {
    fn write(&mut self, rows: &[usize], _slices: ArrayView3<'_, f32>) -> io::Result<()> {
        self.0.extend(rows);
        Ok(())
    }

    fn finish(self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_scan_is_reconstructed() -> Outcome {
    let device = open()?;
    let geometry = Geometry::half_turn(64, 100).with_center(30.5);
    let sinogram = Phantom::shepp_logan(25.0).sinogram(&geometry);
    let mut scan =
        Scan::new(Arc::new(Camera(sinogram.mapv(|integral| 1e3 * (-0.05 * integral).exp()))));
    scan.flat = Some(Field::Constant(1e3));
    let Center { column, is_sure, .. } =
        find_center(&scan, CenterOptions::default().rows(0..2).half_acquisition(false))?;
    assert!(is_sure && (column - 30.5).abs() < 0.3);

    let plan = tomography::Options::default()
        .method(tomography::Method::Gridding)
        .filter(tomography::Filter::Hann);
    let options = PipelineOptions::default()
        .plan(plan.clone().roi(8, 8, 40, 40).pixel_size(2.0))
        .center(column)
        .rows(0..2)
        .bin(1)
        .remove_rings(true)
        .ring_size(5)
        .paganin(10.0, 20.0, 20.0)
        .shard(0, 1)
        .memory(1 << 28);
    let mut pipeline = Pipeline::new(&device, scan.clone(), options)?;
    let mut rows = Vec::new();
    pipeline.run(Rows(&mut rows), |Progress { written, total, .. }| {
        if written <= total { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    assert!(
        rows == pipeline.rows()
            && pipeline.volume_shape() == [2, 40, 40]
            && pipeline.repaired()? == 0
    );

    let folder = tempfile::tempdir()?;
    pipeline.run(SliceFolder::create(folder.path().join("slices"), "{}")?, |_| {
        ControlFlow::Continue(())
    })?;
    VolumeFile::save(folder.path().join("volume.h5"), pipeline.volume()?.view(), "{}")?;
    let volume = Scan::open_with(
        folder.path().join("volume.h5"),
        &ScanOptions::default().skip_angles(true),
    )?;
    assert_eq!(volume.projections.shape(), [2, 40, 40]);

    let mut integrals = device.zeros((100, 1, 64))?;
    Correction::new(&device)?
        .repair_into(&device.upload(sinogram.view().insert_axis(Axis(1)))?, &mut integrals)?;
    let slices = tomography::Plan::new(&device, &geometry, plan)?.run(&integrals)?.download()?;
    assert!((slices[(0, 44, 32)] - 0.2).abs() < 0.05);
    let refused = Pipeline::new(&device, scan, PipelineOptions::default().bin(0));
    assert!(matches!(refused, Err(Error::Option { name: "bin", .. })));
    Ok(())
}

#[test]
fn a_picture_is_filtered_and_matched() -> Outcome {
    let device = open()?;
    let speckle =
        Array2::from_shape_fn((96, 96), |(y, x)| ((y * 91 + x * 57 + y * x * x) % 101) as f32);
    let options =
        blur::Options::gaussian(1.5).border(Border::Wrap).method(blur::Method::Direct).edges(false);
    let picture =
        blur::Plan::new(&device, (96, 96), options)?.run(&device.upload(speckle.view())?)?;
    let copy =
        separable::Plan::new(&device, (96, 96), &[1.0], &[1.0], separable::Options::default())?
            .run(&picture)?;
    assert!(register::Plan::new(&device, (96, 96))?.run(&picture, &copy)?.dx.abs() < 0.01);

    let bins = fft::RealPlan::new(&device, picture.shape(), fft::Options::default().dims(2))?
        .run(&picture)?;
    let halved = complex::Operation::Scale(0.5).run(&bins)?.download()?;
    assert!((halved[(0, 0)] / Complex32::from(speckle.sum()) - 0.5).norm() < 1e-4);
    assert_eq!(layout::ifftshift(&picture, 2)?.download()?[(0, 0)], picture.download()?[(48, 48)]);

    let kernel =
        filter::Kernel::gabor(8.0).sigma(3.0).theta(30.0).normalize(filter::Normalize::Unit);
    assert_eq!(filter::generate(&device, &[kernel.radius(5)])?.dim(), (1, 11, 11));
    let options = filter::Options::default().border(Border::Mirror).method(filter::Method::Auto);
    let energies: Array3<f32> =
        filter::Bank::gabor(&[4.0], 2)?.apply(&device, speckle.view(), options)?;
    assert_eq!(energies.dim(), (2, 96, 96));

    let options =
        sift::Options::default().octaves(3).layers(3).contrast(0.01).edge_ratio(10.0).double(true);
    let options = options.upright(false).root_sift(true).range(101.0).max_features(50);
    let features = sift::Plan::new(&device, (96, 96), options)?.run(picture.download()?.view())?;
    let descriptors = device.upload(features.descriptors.view())?;
    let mut matcher =
        matching::Matcher::new(&device, matching::Options::default().ratio(0.9).cross_check(true))?;
    assert_eq!(matcher.matches(&descriptors, &descriptors)?.len(), 50);
    let pairs = Vec::from_iter(
        features.keypoints.iter().map(|point| [[point.x.into(), point.y.into()]; 2]),
    );
    assert!(
        matching::Homography::fit(
            &pairs,
            matching::RansacOptions::default().tolerance(1.0).seed(1)
        )?
        .is_some()
    );
    assert!(
        FeatureFormat::Lowe
            .encode(features.table().view(), features.descriptors.view())?
            .starts_with(b"50 128")
    );
    assert!(
        Picture::from_values(speckle.insert_axis(Axis(0)).insert_axis(Axis(3)))
            .encode("a.tif")?
            .starts_with(b"II")
    );
    Ok(())
}
