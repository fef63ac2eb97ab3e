//! `kernel` and `filter`.

use cubelens::Border;
use cubelens_tests::cases::filters::grating;
use cubelens_tests::reference::convolution::convolve;
use cubelens_tests::{distance, noise};
use ndarray::s;
use serde_json::json;

use crate::Workspace;

#[test]
fn generated_filters_go_through_a_file_into_a_convolution() {
    let folder = Workspace::new();
    let picture = noise((20, 30), 1);
    folder.save("picture.npy", &picture);
    assert_eq!(folder.run("kernel gaussian --sigma 1 -o row.npy")["shape"], json!([9]));
    assert_eq!(
        folder.run("kernel dog --sigma 1 --theta -45,0,45 -o bank.npy")["shape"],
        json!([3, 9, 9])
    );
    folder.run("filter picture.npy --kernel bank.npy --border wrap -o responses.npy");
    let taps = folder.load::<f32>("bank.npy").slice(s![2, .., ..]).mapv(f64::from);
    let error = distance(
        &folder.load::<f32>("responses.npy").slice(s![2, .., ..]),
        &convolve(&picture, &taps, Border::Wrap),
    );
    assert!(error < 1e-6);

    folder.save("colours.npy", &noise((20, 30, 3), 2));
    assert_eq!(
        folder.run("filter colours.npy --kernel row.npy -o out.npy")["shape"],
        json!([20, 30, 3])
    );
}

#[test]
fn ready_banks_give_numbers_sheets_and_a_map_in_colour() {
    let folder = Workspace::new();
    folder.save("stripes.npy", &grating(128, 8.0, 60.0, 0.0));
    assert_eq!(
        folder.run("filter stripes.npy --bank hmax -o s1.tif")["shape"],
        json!([64, 128, 128])
    );
    assert_eq!(
        folder.run("filter stripes.npy --bank hmax --c1 8 -o c1.npy")["shape"],
        json!([4, 12, 12])
    );

    folder.run("filter stripes.npy --bank dog --scales 1,2 --orientations 3 -o sheet.png");
    assert_eq!(
        image::image_dimensions(folder.path("sheet.png")).unwrap(),
        (3 * 132 - 4, 2 * 132 - 4)
    );
    folder.run("filter stripes.npy --bank gabor --orientations 6 --orientation-map -o map.png");
    let [red, green, blue] = image::open(folder.path("map.png")).unwrap().into_rgb8()[(64, 64)].0;
    assert!(red == 0 && green > 100 && blue == 0, "{red} {green} {blue}");
}

#[test]
fn bad_parameters_name_their_flag() {
    let folder = Workspace::new();
    folder.save("picture.npy", &noise((8, 8), 3));
    for (line, flag) in [
        ("kernel gabor --period -3", "--period"),
        ("kernel gabor --sigma 2", "--period"),
        ("kernel dog --sigma nan", "--sigma"),
        ("kernel dog --sigma 2 --gamma 1", "--gamma"),
        ("filter picture.npy --bank dog --scales 1,-2", "--scales"),
        ("filter picture.npy --bank hmax --scales 7.5", "--scales"),
        ("filter picture.npy --bank gabor --orientations 0", "--orientations"),
        ("filter picture.npy --bank hmax --c1 9", "--c1"),
    ] {
        assert!(folder.refusal(line).contains(flag), "{line}");
    }
}

#[test]
fn a_filter_that_averages_keeps_a_pictures_levels_and_alpha() {
    let folder = Workspace::new();
    let dim = image::RgbaImage::from_fn(9, 7, |x, y| {
        image::Rgba([100 + x as u8, 110, 100 + y as u8, 200])
    });
    dim.save(folder.path("dim.png")).unwrap();
    folder.save("identity.npy", &ndarray::arr2(&[[0.0f32, 1.0, 0.0]]));
    folder.run("filter dim.png --kernel identity.npy -o same.png");
    assert_eq!(image::open(folder.path("same.png")).unwrap().into_rgba8(), dim);
}
