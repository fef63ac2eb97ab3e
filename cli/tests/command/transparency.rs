//! What a transparent pixel hides goes into no result, and what shows on a transparent ground does.

use cubelens_tests::cases::sift::texture;
use image::{Rgba, RgbaImage};
use ndarray::{Array2, arr2, s};

use crate::Workspace;

#[test]
fn no_result_depends_on_a_hidden_colour() {
    let folder = Workspace::new();
    let scene = texture((110, 110), 1);
    let cut_out = |name: &str, shift: usize, hidden: &Array2<u8>| {
        let pixel = |x: u32, y: u32| {
            let (y, x) = (y as usize + shift, x as usize + shift);
            let alpha = (20.0 * (45.0 - (x as f32 - 50.0).hypot(y as f32 - 50.0))) as u8;
            let value = if alpha > 0 { scene[(y, x)] } else { hidden[(y, x)] };
            Rgba([value, value, 255 - value, alpha])
        };
        RgbaImage::from_fn(100, 100, pixel).save(folder.path(name)).unwrap();
    };
    folder.save("mean.npy", &Array2::from_elem((3, 3), 1.0f32 / 9.0));
    folder.save("slope.npy", &arr2(&[[1.0f32, -1.0]]));
    let [first, second] = [2, 3].map(|seed| {
        cut_out("a.png", 0, &texture((110, 110), seed));
        cut_out("b.png", 4, &texture((110, 110), seed));
        [
            "blur a.png --sigma 2 -o out.png",
            "edges a.png --sigma 2 -o out.png",
            "edges a.png --profile qfft -o out.npy",
            "spectrum a.png -o out.npy",
            "fft a.png -o out.npy",
            "filter a.png --kernel mean.npy -o out.png",
            "filter a.png --kernel slope.npy -o out.npy",
            "filter a.png --bank dog --scales 1 -o out.npy",
            "sift a.png -o out.key",
            "register a.png b.png -o out.png",
            "match a.png b.png --warp out.png",
            "match a.png b.png -o out.png",
        ]
        .map(|line| {
            folder.run(line);
            (line, std::fs::read(folder.path(line.rsplit(' ').next().unwrap())).unwrap())
        })
    });
    for ((line, first), (_, second)) in first.into_iter().zip(second) {
        assert!(first == second, "{line}");
    }
}

#[test]
fn a_drawing_of_one_colour_shows_on_a_transparent_ground() {
    let folder = Workspace::new();
    let ink = texture((80, 80), 4).mapv(|value| if value > 128 { 255 } else { 0 });
    folder.save("ink.npy", &ink);
    folder.run("edges ink.npy --sigma 2 -o plain.npy");
    let plain = folder.load::<f32>("plain.npy").slice_move(s![.., ..]);
    // Black lies on white, and a lighter colour on black.
    for (colour, sign) in [(0, -1.0), (128, 128.0 / 255.0), (255, 1.0)] {
        let pixel = |x, y| Rgba([colour, colour, colour, ink[(y as usize, x as usize)]]);
        RgbaImage::from_fn(80, 80, pixel).save(folder.path("a.png")).unwrap();
        folder.run("edges a.png --sigma 2 -o edges.npy");
        let edges = folder.load::<f32>("edges.npy").slice_move(s![.., .., 0]);
        assert!(cubelens_tests::distance(&edges, &(&plain * sign)) < 1e-5, "{colour}");
        assert!(folder.run("sift a.png -o a.npz")["features"].as_u64() > Some(20), "{colour}");
    }
}
