//! The iterative methods on explicit matrices.

use std::f64::consts::{PI, TAU};

use cubelens::tomography::Geometry;
use ndarray::{Array1, Array2, ArrayView2};

/// Rays shorter than two pixels, and pixels that less than half a view sees, are left out.
pub fn sirt(matrix: &Array2<f64>, data: &Array1<f64>, iterations: usize) -> Array1<f64> {
    let inverse =
        |sums: Array1<f64>, least| sums.mapv(|sum| if sum > least { sum.recip() } else { 0.0 });
    let of_rays = inverse(matrix.sum_axis(ndarray::Axis(1)), 2.0);
    let of_pixels = inverse(matrix.sum_axis(ndarray::Axis(0)), 0.5);
    (0..iterations).fold(Array1::zeros(matrix.ncols()), |x, _| {
        &of_pixels * &matrix.t().dot(&((data - matrix.dot(&x)) * &of_rays)) + x
    })
}

/// What CGLS reaches: the least misfit within a Krylov space, here by Gram and Schmidt's basis of it.
pub fn cgls(matrix: &Array2<f64>, data: &Array1<f64>, iterations: usize) -> Array1<f64> {
    let mut basis: Vec<[Array1<f64>; 2]> = Vec::new();
    let mut vector = matrix.t().dot(data);
    for _ in 0..iterations {
        let mut image = matrix.dot(&vector);
        for [earlier, its_image] in &basis {
            let share = its_image.dot(&image);
            vector.scaled_add(-share, earlier);
            image.scaled_add(-share, its_image);
        }
        let norm = image.dot(&image).sqrt();
        let next = matrix.t().dot(&image) / norm;
        basis.push([std::mem::replace(&mut vector, next) / norm, image / norm]);
    }
    basis
        .iter()
        .fold(Array1::zeros(matrix.ncols()), |x, [vector, image]| x + image.dot(data) * vector)
}

/// The slice of values from zero up that minimises the filtered misfit plus `weight` times its total
/// variation, for even angles over a half turn. The method is Condat's (Journal of Optimization Theory and
/// Applications 158, 2013), which shares nothing with FISTA.
pub fn tv(sinogram: ArrayView2<f32>, geometry: &Geometry, weight: f64) -> Array2<f64> {
    const NODES: usize = 256;
    let (side, angles) = (geometry.columns(), geometry.radians());
    let share = PI / angles.len() as f64;
    // The response of the misfit's filter, so many columns away.
    let response = |columns: f64| {
        let gain = |f: f64| f.min(1.0 / (share * side as f64)) * (0.54 + 0.46 * (TAU * f).cos());
        let frequencies = (0..NODES).map(|node| (node as f64 + 0.5) / (2 * NODES) as f64);
        share * frequencies.map(|f| gain(f) * (TAU * f * columns).cos()).sum::<f64>() / NODES as f64
    };
    let across = |[y, x]: [f64; 2], angle: f64| x * angle.cos() - y * angle.sin();
    let last = side as f64 - 1.0;
    let spread = Array2::from_shape_fn((2 * side - 1, 2 * side - 1), |(y, x)| {
        angles
            .iter()
            .map(|&angle| response(across([y as f64 - last, x as f64 - last], angle)))
            .sum::<f64>()
    });
    let pixels = side * side;
    let normal = Array2::from_shape_fn((pixels, pixels), |(p, q)| {
        spread[(side - 1 + p / side - q / side, side - 1 + p % side - q % side)]
    });
    let target = Array1::from_shape_fn(pixels, |p| {
        let place = [p / side, p % side].map(|at| at as f64 - last / 2.0);
        let term = |((view, column), &value): ((usize, usize), &f32)| {
            f64::from(value)
                * response(geometry.center() + across(place, angles[view]) - column as f64)
        };
        sinogram.indexed_iter().map(term).sum::<f64>()
    });

    let bound = normal.abs().sum_axis(ndarray::Axis(1)).fold(0.0, |most: f64, &sum| most.max(sum));
    let (step, dual_step) = (1.0 / bound, bound / 17.0);
    let neighbours = |p: usize| {
        [p + usize::from(p % side + 1 < side), if p + side < pixels { p + side } else { p }]
    };
    let mut x = Array1::<f64>::zeros(pixels);
    let mut dual = vec![[0.0; 2]; pixels];
    for _ in 0..4000 {
        let mut gradient = normal.dot(&x) - &target;
        for (p, pair) in dual.iter().enumerate() {
            for (q, value) in neighbours(p).into_iter().zip(pair) {
                gradient[q] += value;
                gradient[p] -= value;
            }
        }
        let next = (&x - step * gradient).mapv(|value| value.max(0.0));
        let ahead = 2.0 * &next - x;
        for (p, pair) in dual.iter_mut().enumerate() {
            let moved =
                [0, 1].map(|axis| pair[axis] + dual_step * (ahead[neighbours(p)[axis]] - ahead[p]));
            *pair = moved.map(|value| value / (moved[0].hypot(moved[1]) / weight).max(1.0));
        }
        x = next;
    }
    x.into_shape_with_order((side, side)).expect("it is square")
}
