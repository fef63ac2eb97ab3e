//! `sift`, `match` and `colmap`.

use cubelens_tests::cases::sift::texture;
use image::{GrayImage, ImageEncoder};
use ndarray::{Array2, ArrayView2, s};

use crate::Workspace;

#[test]
fn sift_writes_both_arrays() {
    let folder = Workspace::new();
    folder.save("picture.npy", &texture((80, 80), 1));
    assert_eq!(folder.run("sift picture.npy --max-features 20 -o found.npz")["features"], 20);
    let mut archive =
        ndarray_npy::NpzReader::new(std::fs::File::open(folder.path("found.npz")).unwrap())
            .unwrap();
    let (keypoints, descriptors): (Array2<f32>, Array2<u8>) =
        (archive.by_name("keypoints").unwrap(), archive.by_name("descriptors").unwrap());
    assert_eq!((keypoints.dim(), descriptors.dim()), ((20, 5), (20, 128)));
    let refused = folder.start("sift picture.npy --contrast -1 -o found.npz").stderr;
    assert!(String::from_utf8(refused).unwrap().contains("--contrast"));

    folder.run("sift picture.npy --max-features 20 -o found.txt --draw circles.png");
    folder.run("sift picture.npy --max-features 20 -o found.key");
    let numbers = |name: &str| -> Vec<f32> {
        let text = std::fs::read_to_string(folder.path(name)).unwrap();
        text.split_whitespace().map(|word| word.parse().unwrap()).collect()
    };
    let colmap = numbers("found.txt");
    let lowe = numbers("found.key");
    assert_eq!(
        (&colmap[..2], &lowe[..2], lowe.len()),
        (&[20.0, 128.0][..], &colmap[..2], 2 + 20 * 132)
    );
    for (row, (colmap, lowe)) in colmap[2..].chunks(132).zip(lowe[2..].chunks(132)).enumerate() {
        let [x, y, sigma, angle] = [0, 1, 2, 3].map(|field| keypoints[(row, field)]);
        assert_eq!(
            (&colmap[..4], &lowe[..3]),
            (&[x + 0.5, y + 0.5, sigma, angle][..], &[y, x, sigma][..])
        );
        assert!(lowe[3].abs() <= std::f32::consts::PI && (lowe[3] + angle).cos() > 0.999_99);
        assert!(
            colmap[4..] == lowe[4..]
                && lowe[4..].iter().map(|&number| number as u8).eq(descriptors.row(row).to_vec())
        );
    }
    let drawn = image::open(folder.path("circles.png")).unwrap().into_rgb8();
    assert!(drawn.dimensions() == (80, 80) && drawn.pixels().any(|pixel| pixel[0] != pixel[2]));
}

#[test]
fn match_finds_a_shift_and_nothing_between_strangers() {
    let folder = Workspace::new();
    let scene = texture((120, 120), 2);
    folder.save("a.npy", &scene);
    folder.save("b.npy", &scene.slice(s![7.., 12..]));
    folder.save("stranger.npy", &texture((120, 120), 3));
    let report = folder.run("match a.npy b.npy -o lines.png");
    assert_eq!(image::image_dimensions(folder.path("lines.png")).unwrap(), (228, 120));
    let shift = |row: usize| report["homography"][row][2].as_f64().unwrap();
    assert!((shift(0) + 12.0).hypot(shift(1) + 7.0) < 0.1, "{report}");

    let report = folder.run("match a.npy b.npy --warp moved.npy --matches pairs.csv");
    assert!(folder.refusal("match a.npy b.npy").contains("--matches"));
    let moved = folder.load::<f32>("moved.npy");
    let expected = scene.slice(s![8..119, 13..119]).mapv(f32::from);
    assert!(cubelens_tests::distance(&moved.slice(s![1..112, 1..107]), &expected) < 0.02);
    let table = std::fs::read_to_string(folder.path("pairs.csv")).unwrap();
    let inliers = Vec::from_iter(table.lines().skip(1).filter(|line| line.ends_with(",1")));
    assert!(table.starts_with("x1,y1,x2,y2,inlier\n") && report["inliers"] == inliers.len());
    let first = Vec::from_iter(inliers[0].split(',').map(|word| word.parse::<f32>().unwrap()));
    assert!((first[0] - first[2] - 12.0).hypot(first[1] - first[3] - 7.0) < 3.0);
    assert!(folder.run("match a.npy stranger.npy")["homography"].is_null());
}

/// A JPEG whose EXIF data says: made by "A", to be turned a quarter, at 52 mm in terms of 35 mm film.
fn save_photo(folder: &Workspace, name: &str, page: ArrayView2<u8>) {
    let entry = |tag: u16, kind: u16, count: u32, value: u32| {
        [&tag.to_le_bytes()[..], &kind.to_le_bytes(), &count.to_le_bytes(), &value.to_le_bytes()]
            .concat()
    };
    let first = [entry(0x10f, 2, 2, 65), entry(0x112, 3, 1, 6), entry(0x8769, 4, 1, 50)].concat();
    let exif = [
        &b"II*\0\x08\0\0\0\x03\0"[..],
        &first,
        &[0; 4],
        &[1, 0],
        &entry(0xa405, 3, 1, 52),
        &[0; 4],
    ];
    let file = std::fs::File::create(folder.path(name)).unwrap();
    let mut encoder = image::codecs::jpeg::JpegEncoder::new_with_quality(file, 98);
    encoder.set_exif_metadata(exif.concat()).unwrap();
    let pixels = GrayImage::from_fn(160, 120, |x, y| [page[(y as usize, x as usize)]].into());
    pixels.write_with_encoder(encoder).unwrap();
}

/// Three views of a scene, each 10 pixels further right, among files that are no photos.
fn photos() -> Workspace {
    let folder = Workspace::new();
    let scene = texture((120, 180), 4);
    std::fs::create_dir_all(folder.path("photos/z")).unwrap();
    for (step, name) in ["p2.jpg", "P10.JPG", "z/p1.jpg"].into_iter().enumerate() {
        save_photo(&folder, &format!("photos/{name}"), scene.slice(s![.., 10 * step..]));
    }
    for name in ["p3.jpg", "._p2.jpg", "notes.txt"] {
        std::fs::write(folder.path("photos").join(name), "words").unwrap();
    }
    folder
}

#[test]
fn sift_fills_a_folder_and_goes_past_a_broken_photo() {
    let folder = photos();
    let (report, stderr) = folder.run_verbosely("sift photos -o found/ --format colmap");
    assert!(
        report["pictures"] == 3
            && stderr.contains("p3.jpg")
            && folder.path("found/z/p1.jpg.txt").exists()
    );
    assert!(folder.refusal("sift photos --format npz").contains("need a folder"));
    let twice = folder.start("sift photos/p2.jpg photos/p2.jpg -o found/").stderr;
    assert!(String::from_utf8(twice).unwrap().contains("would both be written"));
}

#[test]
fn colmap_gets_cameras_features_and_matches() {
    let folder = photos();
    assert_eq!(folder.run("colmap photos -o all.db --matching sequential --overlap 1")["pairs"], 2);
    assert_eq!(folder.run("colmap photos -o all.db")["pairs"], 3);
    let database = rusqlite::Connection::open(folder.path("all.db")).unwrap();
    let blob = |query: &str| database.query_one(query, [], |row| row.get::<_, Vec<u8>>(0)).unwrap();
    let names = blob(
        "SELECT CAST(group_concat(name) AS BLOB) FROM (SELECT name FROM images ORDER BY image_id)",
    );
    assert_eq!(names, b"p2.jpg,P10.JPG,z/p1.jpg");

    let camera = blob("SELECT params FROM cameras WHERE width = 160 AND prior_focal_length");
    let camera: Vec<_> =
        camera.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes)).collect();
    assert!(
        (camera[0] - 52.0 * 200.0 / 36f64.hypot(24.0)).abs() < 1e-3
            && camera[1..] == [80.0, 60.0, 0.0]
    );

    let words = |query: &str| {
        blob(query).as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes)).collect::<Vec<_>>()
    };
    let [first, third] =
        [1, 3].map(|id| words(&format!("SELECT data FROM keypoints WHERE image_id = {id}")));
    let matches = words("SELECT data FROM matches WHERE pair_id = 2147483647 + 3");
    let x = |points: &[u32], row: u32| f32::from_bits(points[4 * row as usize]);
    let right = matches
        .chunks(2)
        .filter(|pair| (x(&first, pair[0]) - x(&third, pair[1]) - 20.0).abs() < 1.0);
    assert!(matches.len() > 200 && right.count() * 2 > matches.len() * 95 / 100);
}

#[test]
fn colmap_keeps_the_coarsest_features_and_pairs_by_powers_of_two() {
    let folder = Workspace::new();
    std::fs::create_dir(folder.path("photos")).unwrap();
    for number in 0..7 {
        save_photo(&folder, &format!("photos/{number}.jpg"), texture((120, 160), 4).view());
    }
    let sigmas = |flags: &str| {
        let report = folder.run(&format!(
            "colmap photos -o a.db --matching sequential --overlap 3 --no-double {flags}"
        ));
        // Photos 1, 2, 3 and 4 apart.
        assert_eq!(report["pairs"], 6 + 5 + 4 + 3);
        let database = rusqlite::Connection::open(folder.path("a.db")).unwrap();
        let query = "SELECT data FROM keypoints WHERE image_id = 1";
        let bytes: Vec<u8> = database.query_one(query, [], |row| row.get(0)).unwrap();
        let mut sigmas = Vec::from_iter(
            bytes.as_chunks().0.iter().skip(2).step_by(4).map(|bytes| f32::from_le_bytes(*bytes)),
        );
        sigmas.sort_by(|a, b| b.total_cmp(a));
        sigmas.dedup();
        sigmas
    };
    assert_eq!(sigmas("--max-features 20"), sigmas("")[..20]);
}
