//! `project`, and the iterative methods of `recon`.

use cubelens::tomography::Geometry;
use cubelens_tests::cases::iteration::spots;
use cubelens_tests::{distance, noise};
use ndarray::{Axis, Slice, s};

use crate::Workspace;

#[test]
fn a_projected_volume_comes_back() {
    let folder = Workspace::new();
    let (volume, integrals) = spots(&Geometry::half_turn(48, 80).with_center(25.0), 3);
    folder.save("volume.npy", &volume);
    folder.run("project volume.npy --views 80 --center 25 -o scan.npy");
    assert!(distance(&folder.load::<f32>("scan.npy"), &integrals.into_dyn()) < 2e-3);
    folder.run("project volume.npy --views 80 --angles 30..210 -o scan.h5");
    folder.run("recon scan.h5 --center 23.5 --method cgls -o back.npy");
    assert!(distance(&folder.load::<f32>("back.npy"), &volume.into_dyn()) < 1e-2);
}

#[test]
fn the_reported_weight_repeats_any_rows() {
    let folder = Workspace::new();
    let (volume, integrals) = spots(&Geometry::half_turn(48, 24), 5);
    folder.save("scan.npy", &(noise(integrals.dim(), 1) + integrals));
    let recon = "recon scan.npy --center 23.5";
    let weight = &folder.run(&format!("{recon} --method tv -o tv.npy"))["weight"];
    folder.run(&format!("{recon} --method tv --weight {weight} --rows 1..4 -o part.npy"));
    folder.run(&format!("{recon} --filter hann -o direct.npy"));
    let [tv, part, direct] =
        ["tv.npy", "part.npy", "direct.npy"].map(|name| folder.load::<f32>(name));
    assert_eq!(tv.slice_axis(Axis(0), Slice::from(1..4)), part);
    let volume = volume.into_dyn();
    assert!(distance(&tv, &volume) < distance(&direct, &volume));
}

#[test]
fn what_cannot_be_iterated_is_refused_by_name() {
    let folder = Workspace::new();
    folder.save("scan.npy", &noise((3, 2, 16), 1));
    for (flags, cause) in [
        ("sirt --iterations 0", "--iterations"),
        ("tv --weight=-1", "--weight"),
        ("tv --weight nan", "--weight"),
        ("tv", "held out"),
        ("cgls --filter hann", "--filter"),
    ] {
        let refusal = folder
            .refusal(&format!("recon scan.npy --center 7.5 --angles 0..180 --method {flags}"));
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn tv_lets_values_be_negative_only_where_the_projections_show_that() {
    let folder = Workspace::new();
    let (volume, integrals) = spots(&Geometry::half_turn(48, 60), 1);
    let peak = integrals.fold(0.0f32, |peak, value| peak.max(*value));
    let recon = "recon scan.npy --center 23.5 --method tv --weight 1e-5 -o tv.npy";
    folder.save("scan.npy", &(0.1 * peak * noise(integrals.dim(), 1) - 0.01 * peak + &integrals));
    assert_eq!(folder.run(recon)["allow_negative"], false);

    // The sample, less itself after half a turn.
    let [turned, mirrored] =
        [volume.slice(s![.., ..;-1, ..;-1]), integrals.slice(s![.., .., ..;-1])];
    folder.save("scan.npy", &(&integrals - &mirrored));
    assert_eq!(folder.run(recon)["allow_negative"], true);
    assert!(distance(&folder.load::<f32>("tv.npy"), &(&volume - &turned).into_dyn()) < 0.05);
    folder.run(&format!("{recon} --allow-negative=false"));
    assert!(folder.load::<f32>("tv.npy").iter().all(|&value| value >= 0.0));
}
