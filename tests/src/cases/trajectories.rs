//! The projector pair along any rays, and the iterative methods on it.

use cubelens::Device;
use cubelens::io::{Poses, Scan};
use cubelens::tomography::{Geometry, Method, Pipeline, PipelineOptions, Projector};
use ndarray::Array3;

use super::{Outcome, cpu, expect_close};
use crate::noise;
use crate::reference::trajectories::{Scene, circle};

/// A place in a plane is an f32, and off by about 1e-5 here, which noise feels in full.
const ROUNDING: f64 = 1e-4;

/// The library's geometry of a scene.
pub fn geometry_of(scene: &Scene) -> Geometry {
    let of_vectors =
        if scene.is_parallel { Geometry::parallel_vectors } else { Geometry::cone_vectors };
    of_vectors(scene.detector, &scene.vectors).with_grid(scene.volume, 1.0)
}

/// On noise, the two directions are each other's transposes, and equal the CPU's.
pub async fn check_pair(device: &Device, scene: &Scene, seed: u64) -> Outcome {
    let (volume, scan) = (noise(scene.volume, seed), noise(scene.scan_shape(), seed ^ 1));
    let mut results = Vec::new();
    for device in [device, &cpu().await?] {
        let mut projector = Projector::new(device, &geometry_of(scene))?;
        results.push([
            projector.forward(&device.upload(volume.view())?)?.download_async().await?,
            projector.adjoint(&device.upload(scan.view())?)?.download_async().await?,
        ]);
    }
    let dot = |a: &Array3<f32>, b: &Array3<f32>| {
        a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>()
    };
    let [projected, smeared] = &results[0];
    let gap = (dot(projected, &scan) - dot(&volume, smeared)).abs();
    if gap > 3e-6 * (dot(projected, projected) * dot(&scan, &scan)).sqrt() {
        return Err(format!("the dot products differ by {gap}").into());
    }
    expect_close(projected, &results[1][0], ROUNDING)?;
    expect_close(smeared, &results[1][1], ROUNDING)
}

/// Upright views take another kernel than views that are askew, and so does a volume of few slices.
pub async fn the_ray_pair_is_matched(device: &Device) -> Outcome {
    let upright = circle(9, [14, 27], [11, 18, 21], Some(24.0));
    check_pair(device, &upright, 1).await?;
    check_pair(device, &upright.askew(0.9, 2), 3).await?;
    check_pair(device, &circle(7, [1, 27], [1, 20, 20], Some(40.0)), 4).await
}

/// A scan of line integrals whose voxels are 1 cm, with the options that give the scene's volume.
pub fn scan_of(scene: &Scene, integrals: Array3<f32>) -> Outcome<(Scan, PipelineOptions)> {
    let mut scan = Scan::from_samples("scan", integrals)?;
    let vectors = scene.vectors.iter().map(|vector| vector.map(|it| 10.0 * it)).collect();
    scan.poses = Some(Poses { vectors, are_parallel: scene.is_parallel });
    let mut options = PipelineOptions::default();
    (options.grid.volume, options.grid.voxel_size) = (Some(scene.volume), Some(1e4));
    Ok((scan, options))
}

/// A few iterations launch every kernel of the solver.
pub async fn total_variation_in_a_volume_agrees_with_the_cpu(device: &Device) -> Outcome {
    let scene = circle(7, [9, 16], [8, 12, 14], Some(40.0));
    let (scan, mut options) = scan_of(&scene, scene.scan(&[[1.0, -1.0, 0.5, 2.0]]))?;
    (options.plan.method, options.plan.iterations, options.plan.weight) =
        (Method::Tv, Some(3), Some(0.02));
    let mut volumes = Vec::new();
    for device in [device, &cpu().await?] {
        volumes.push(
            Pipeline::new_async(device, scan.clone(), options.clone())
                .await?
                .volume_async()
                .await?,
        );
    }
    expect_close(&volumes[0], &volumes[1], ROUNDING)
}

/// A helix has a kernel of its own.
pub async fn views_near_a_circle_or_a_helix_give_the_blobs(device: &Device) -> Outcome {
    let blobs = [[3.0, -2.0, 1.0, 2.5], [-3.5, 3.0, -2.0, 2.2]];
    let helix = circle(36, [16, 30], [13, 20, 22], Some(60.0)).helix(3, -15.0);
    for scene in [circle(40, [28, 30], [13, 20, 22], Some(60.0)).askew(0.03, 1), helix] {
        let (scan, options) = scan_of(&scene, scene.scan(&blobs))?;
        let mut pipeline = Pipeline::new_async(device, scan, options).await?;
        if pipeline.plan().report().iterations.is_some() {
            return Err("the views were not back-projected".to_string().into());
        }
        expect_close(&pipeline.volume_async().await?, &scene.voxels(&blobs), 0.06)?;
    }
    Ok(())
}
