//! Files of many pages go through in parts, and come out as if they had not.

use ndarray::{Array3, Axis, s};
use num_complex::Complex32;

use crate::Workspace;

/// Each is a quarter of what is read at once, so that there are two parts, of unlike size.
const PAGES: (usize, usize, usize) = (6, 1024, 1024);

#[test]
fn the_last_page_of_a_stack_equals_that_page_alone() {
    let folder = Workspace::new();
    let pages: Array3<f32> = cubelens_tests::noise(PAGES, 1);
    folder.save("all.npy", &pages);
    folder.save("last.npy", &pages.slice(s![5, .., ..]));
    folder.save("middle.npy", &pages.slice(s![3, .., ..]));
    folder.run("blur all.npy --sigma 0 -o all.tif");
    for command in
        ["edges {} --sigma 1", "spectrum {}", "filter {} --bank dog --scales 1 --orientations 1"]
    {
        folder.run(&format!("{} -o alone.npy", command.replace("{}", "last.npy")));
        for input in ["all.npy", "all.tif"] {
            let report = folder.run(&format!("{} -o together.npy", command.replace("{}", input)));
            let together = folder.load::<f32>("together.npy");
            assert_eq!(report["shape"], serde_json::json!(together.shape()));
            assert_eq!(
                together.index_axis(Axis(0), 5),
                folder.load::<f32>("alone.npy"),
                "{command}"
            );
        }
    }

    folder.run("fft all.tif --real -o half.npy");
    folder.run("complex add half.npy half.npy -o twice.npy");
    assert_eq!(folder.load::<Complex32>("twice.npy"), folder.load::<Complex32>("half.npy") * 2.0);
    folder.run("fft twice.npy --real --inverse -o back.npy");
    assert!(
        cubelens_tests::distance(&folder.load::<f32>("back.npy"), &(pages * 2.0).into_dyn()) < 1e-6
    );

    let report = folder.run("edges all.npy --sigma 1 -o shown.pgm");
    assert_eq!(report["warnings"][0]["kind"], "pages-left-out");
    folder.run("edges middle.npy --sigma 1 -o middle.pgm");
    let [shown, middle] =
        ["shown.pgm", "middle.pgm"].map(|name| std::fs::read(folder.path(name)).unwrap());
    assert!(shown == middle);
}

#[test]
fn a_volume_in_parts_equals_the_whole() {
    let folder = Workspace::new();
    let volume: Array3<f32> = cubelens_tests::noise((40, 512, 512), 2);
    folder.save("all.npy", &volume);
    folder.save("corner.npy", &volume.slice(s![.., ..8, ..8]));
    for border in ["reflect", "wrap"] {
        let blurred = |name: &str| {
            folder.run(&format!("blur {name}.npy --sigma 1,0,0 --border {border} -o soft.npy"));
            folder.load::<f32>("soft.npy").slice_move(s![.., ..8, ..8])
        };
        assert!(cubelens_tests::distance(&blurred("all"), &blurred("corner")) < 1e-6, "{border}");
    }
}

#[test]
fn a_stack_is_written_without_its_drift() {
    let folder = Workspace::new();
    let scene = cubelens_tests::cases::sift::texture((110, 110), 5);
    let stack = Array3::from_shape_fn((4, 96, 96), |(page, y, x)| scene[(y + 3 * page, x + page)]);
    folder.save("stack.npy", &stack);
    let report = folder.run("register stack.npy --to previous -o aligned.npy");
    assert!((report["shifts"][3][0].as_f64().unwrap() - 9.0).abs() < 0.1, "{report}");
    let (aligned, first) =
        (folder.load::<f32>("aligned.npy"), stack.slice(s![0, 11.., 5..]).mapv(f32::from));
    assert!(cubelens_tests::distance(&aligned.slice(s![3, 11.., 5..]), &first) < 0.01);
}

#[test]
fn a_batch_goes_on_after_a_broken_picture() {
    let folder = Workspace::new();
    folder.save("good.npy", &Array3::<f32>::ones((5, 6, 7)));
    std::fs::write(folder.path("broken.png"), "words").unwrap();
    let output = folder.start("blur broken.png good.npy --sigma 1 -o out/{name}.tif --json");
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(report["pictures"][0]["error"].as_str().unwrap().contains("broken.png"));
    assert_eq!(report["pictures"][1]["shape"], serde_json::json!([5, 6, 7]));
    assert!(output.status.code() == Some(1) && folder.path("out/good.tif").exists());
}
