//! `fft`, `complex`, `spectrum`, `blur`, `edges` and `register`.

use cubelens::{Border, Complex32};
use cubelens_tests::reference::convolution::gaussian;
use cubelens_tests::reference::fourier::transform;
use cubelens_tests::{complex_noise, distance, noise};
use ndarray::{Array2, s};

use crate::Workspace;

#[test]
fn fft_goes_there_and_back() {
    let folder = Workspace::new();
    let values = noise((4, 9), 1).into_dyn();
    folder.save("x.npy", &values);
    folder.run("fft x.npy --dims 1 -o bins.npy");
    assert!(distance(&folder.load::<Complex32>("bins.npy"), &transform(&values, 1, false)) < 1e-6);
    assert_eq!(folder.run("fft x.npy --real -o half.npy")["shape"], serde_json::json!([4, 5]));
    folder.run("fft half.npy --real --inverse --length 9 -o back.npy");
    assert!(distance(&folder.load::<f32>("back.npy"), &values) < 1e-6);

    assert!(folder.refusal("fft half.npy --real --inverse --length 12").contains("8 or 9"));
    assert!(folder.refusal("fft half.npy --real").contains("complex"));
    assert!(folder.refusal("fft x.npy --dims 3").contains("--dims"));
}

#[test]
fn complex_takes_its_operands_in_order() {
    let folder = Workspace::new();
    let a = complex_noise(6, 2);
    let b = complex_noise(6, 3);
    folder.save("a.npy", &a);
    folder.save("b.npy", &b);
    folder.run("complex div a.npy b.npy -o c.npy");
    folder.run("complex scale c.npy --by -2 -o c.npy");
    assert!(distance(&folder.load::<Complex32>("c.npy"), &(a / b * -2.0).into_dyn()) < 1e-6);
    assert!(folder.refusal("complex conj a.npy b.npy").contains("one array"));
    assert!(folder.refusal("complex mul-sym a.npy b.npy").contains("real"));
}

#[test]
fn a_grating_has_a_spectrum_of_two_points() {
    let folder = Workspace::new();
    folder.save(
        "grating.npy",
        &Array2::from_shape_fn((16, 32), |(_, x)| [1.0f32, 0.0, -1.0, 0.0][x % 4]),
    );
    folder.run("spectrum grating.npy -o power.npy");
    let power = folder.load::<f32>("power.npy");
    let lit: Vec<_> =
        power.indexed_iter().filter(|bin| *bin.1 > 1.0).map(|bin| (bin.0[0], bin.0[1])).collect();
    assert_eq!(lit, [(8, 8), (8, 24)]);
}

#[test]
fn blur_and_edges_treat_each_page_alone_and_add_up() {
    let folder = Workspace::new();
    let pages = noise((2, 10, 12), 4);
    folder.save("pages.npy", &pages);
    folder.run("blur pages.npy --sigma 1.5 --border wrap -o soft.npy");
    folder.run("edges pages.npy --sigma 1.5 --border wrap --method fft -o detail.npy");
    let soft = folder.load::<f32>("soft.npy");
    let detail = folder.load::<f32>("detail.npy");
    assert!(
        distance(
            &soft.slice(s![1, .., ..]),
            &gaussian(&pages.slice(s![1, .., ..]), 1.5, Border::Wrap)
        ) < 1e-6
    );
    assert!(distance(&(soft + detail), &pages.into_dyn()) < 1e-6);
    assert!(folder.refusal("blur pages.npy --sigma -1").contains("--sigma"));
}

#[test]
fn register_moves_the_first_picture_onto_the_second_and_doubts_strangers() {
    let folder = Workspace::new();
    let scene = noise((150, 150), 5);
    folder.save("a.npy", &scene.slice(s![10..138, 10..138]));
    folder.save("b.npy", &scene.slice(s![3..131, 15..143]));
    folder.save("stranger.npy", &noise((128, 128), 6));
    let (report, warnings) = folder.run_verbosely("register a.npy b.npy");
    let shift = |axis: usize| report["shift"][axis].as_f64().unwrap();
    assert!(
        (shift(0) - 7.0).hypot(shift(1) + 5.0) < 0.05 && !warnings.contains("weak"),
        "{report}"
    );
    assert!(folder.run_verbosely("register a.npy stranger.npy").1.contains("weak"));
}

#[test]
fn values_that_are_not_finite_and_pages_left_out_get_a_warning() {
    let folder = Workspace::new();
    let mut pages = noise((3, 8, 8), 7);
    pages[(0, 1, 1)] = f32::NAN;
    folder.save("pages.npy", &pages);
    let (_, warnings) = folder.run_verbosely("blur pages.npy --sigma 1 -o soft.png");
    assert!(warnings.contains("1 of its values") && warnings.contains("of 3 planes"), "{warnings}");
}
