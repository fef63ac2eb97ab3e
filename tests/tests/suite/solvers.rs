//! The iterative methods against their definitions in f64.

use cubelens::tomography::{Geometry, Method, Options, Phantom, Plan, Projector};
use cubelens_tests::reference::solvers;
use cubelens_tests::{distance, environment, noise};
use ndarray::{Array1, Array3, Axis};

const SIDE: usize = 16;

#[test]
fn each_solver_gives_what_its_definition_does() {
    let geometry = Geometry::half_turn(SIDE, 9).with_center(7.3);
    let sinogram = Phantom::shepp_logan(7.0).sinogram(&geometry) + 0.1 * noise((9, SIDE), 1);
    let data = Array1::from_iter(sinogram.iter().map(|&value| f64::from(value)));
    // The projector has tests of its own. Its matrix is its projection of each pixel.
    let cpu = environment::cpu();
    let pixels =
        Array3::from_shape_fn((SIDE * SIDE, SIDE, SIDE), |(p, y, x)| f32::from(p == y * SIDE + x));
    let rays =
        Projector::new(&cpu, &geometry).unwrap().forward(&cpu.upload(pixels.view()).unwrap());
    let rays = rays.unwrap().download().unwrap().permuted_axes([0, 2, 1]).mapv(f64::from);
    let matrix = rays.to_shape((9 * SIDE, SIDE * SIDE)).unwrap().into_owned();

    let by = |method, count, weight| Options {
        method,
        iterations: Some(count),
        weight,
        ..Options::default()
    };
    let as_slice = |values: Array1<f64>| values.into_shape_with_order((SIDE, SIDE)).unwrap();
    let cases = [
        (by(Method::Sirt, 25, None), as_slice(solvers::sirt(&matrix, &data, 25)), 1e-4),
        (by(Method::Cgls, 4, None), as_slice(solvers::cgls(&matrix, &data, 4)), 1e-3),
        (by(Method::Tv, 300, Some(0.01)), solvers::tv(sinogram.view(), &geometry, 0.01), 1e-2),
    ];
    for device in environment::devices() {
        let scan = device.upload(sinogram.view().insert_axis(Axis(1))).unwrap();
        for (options, expected, tolerance) in &cases {
            let slices =
                Plan::new(&device, &geometry, options.clone()).unwrap().run(&scan).unwrap();
            let error = distance(&slices.download().unwrap().index_axis_move(Axis(0), 0), expected);
            assert!(error < *tolerance, "{:?} on {device:?} is {error} off", options.method);
        }
    }
}
