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
