//! Cases that launch every kernel, natively on each device and in Chromium, which rejects shaders
//! that native wgpu accepts. A new kernel gets a case here.

pub mod arrays;
pub mod beams;
pub mod blur;
pub mod calibration;
pub mod corrections;
pub mod faults;
pub mod filters;
pub mod fourier;
pub mod iteration;
pub mod matching;
pub mod registration;
pub mod sift;
pub mod tomography;
pub mod trajectories;
pub mod volume;

use std::pin::Pin;

use cubelens::{Backend, Device, DeviceOptions};
use ndarray::{ArrayRef, Dimension};

use crate::{Widen, distance};

/// Whether a case passed. It does not panic, because a browser would then never answer.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// A case, to be run on a device.
pub type Case = for<'a> fn(&'a Device) -> Pin<Box<dyn Future<Output = Outcome> + 'a>>;

macro_rules! cases {
    ($($case:path),* $(,)?) => { &[$((stringify!($case), |device| Box::pin($case(device)))),*] };
}

/// Every case, by name.
pub const ALL: &[(&str, Case)] = cases![
    arrays::parts_are_read_and_written,
    arrays::sums_equal_f64,
    fourier::transforms_equal_rustfft,
    fourier::real_transforms_equal_rustfft,
    fourier::a_gain_convolves,
    fourier::arithmetic_equals_f64,
    fourier::division_survives_the_extremes,
    fourier::elements_move_to_their_places,
    fourier::axes_change_their_order,
    fourier::the_spectrum_is_centred,
    fourier::samples_become_floats,
    registration::a_shift_is_found_to_a_fraction_of_a_pixel,
    registration::a_cameras_pattern_does_not_pin_the_shift,
    registration::a_quadratic_is_moved_exactly,
    blur::taps_equal_the_explicit_sum,
    blur::alpha_weights_the_colours,
    blur::a_hole_spoils_only_what_the_taps_reach,
    filters::a_hole_spoils_only_what_the_filters_reach,
    filters::generators_equal_their_formulas,
    filters::banks_equal_the_explicit_sum,
    filters::hmax_equals_its_definition,
    filters::the_orientation_map_finds_a_grating,
    matching::neighbours_equal_brute_force,
    matching::a_warp_moves_a_plane,
    sift::features_agree_with_the_cpu,
    sift::a_high_base_level_hides_no_features,
    sift::a_spot_is_found_at_its_place_and_size,
    sift::a_picture_on_the_device_gives_the_same_features,
    tomography::gridding_equals_the_explicit_sum,
    tomography::sinc_equals_its_definition,
    tomography::long_rows_agree_with_the_cpu,
    tomography::counts_become_line_integrals,
    iteration::the_projector_integrates_and_has_its_adjoint,
    iteration::iteration_finds_the_spots,
    beams::back_projection_equals_the_explicit_sum,
    beams::a_wide_cone_agrees_with_the_cpu,
    beams::rays_integrate_the_blobs,
    trajectories::views_near_a_circle_or_a_helix_give_the_blobs,
    trajectories::the_ray_pair_is_matched,
    trajectories::total_variation_in_a_volume_agrees_with_the_cpu,
    calibration::hardening_follows_its_polynomial,
    calibration::shifted_frames_are_moved_back,
    calibration::matching_finds_the_jitter,
    corrections::rings_agree_with_the_cpu,
    corrections::bins_average_the_light,
    corrections::phase_retrieval_damps_a_wave,
    corrections::half_acquisition_equals_a_wide_detector,
    faults::zingers_take_their_neighbours_median,
    faults::references_have_their_mean_and_median,
    faults::a_drifting_flat_is_followed,
    faults::the_air_transmits_one,
    faults::a_tilted_picture_is_turned_upright,
    faults::the_wavelet_filter_damps_slow_stripes,
    faults::a_margin_wider_than_the_detector_is_folded,
    volume::a_window_rounds_and_clamps,
    volume::a_circle_clears_the_corners,
    volume::a_blob_is_rendered_at_its_place,
    volume::opacity_hides_what_lies_behind,
];

/// Fails unless the relative L2 error is below `tolerance`.
pub fn expect_close<D: Dimension>(
    actual: &ArrayRef<impl Widen, D>,
    expected: &ArrayRef<impl Widen, D>,
    tolerance: f64,
) -> Outcome {
    match distance(actual, expected) {
        error if error < tolerance => Ok(()),
        error => Err(format!("the error is {error:e}, not below {tolerance:e}").into()),
    }
}

async fn cpu() -> Outcome<Device> {
    Ok(Device::open_async(DeviceOptions::default().backend(Backend::Cpu)).await?)
}
