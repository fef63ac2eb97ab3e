//! What the plans have in common: they print as their names, and go between threads.

use crate::{blur, fft, filter, matching, register, separable, sift, tomography};

macro_rules! plans {
    ($($plan:ty),* $(,)?) => {$(
        impl std::fmt::Debug for $plan {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($plan)).finish_non_exhaustive()
            }
        }

        #[cfg(not(target_family = "wasm"))]
        const _: () = is_shareable::<$plan>();
    )*};
}

/// Users rely on this, and a change in a private field or in CubeCL could take it away unseen.
#[cfg(not(target_family = "wasm"))]
const fn is_shareable<T: Send + Sync>() {}

plans!(
    blur::Plan,
    fft::Filter,
    fft::Plan,
    fft::RealInversePlan,
    fft::RealPlan,
    filter::BankPlan,
    filter::Plan,
    matching::Matcher,
    register::Drift,
    register::Plan,
    separable::Plan,
    sift::Plan,
    tomography::correct::Correction,
    tomography::Plan,
    tomography::BackProjection,
    tomography::Projector,
    tomography::correct::BeamHardening,
    tomography::correct::Binning,
    tomography::correct::HalfAcquisition,
    tomography::correct::DoseNormalization,
    tomography::correct::TiltCorrection,
    tomography::correct::ZingerRemoval,
    tomography::correct::Paganin,
    tomography::correct::RingRemoval,
    tomography::volume::CircleMask,
);
#[cfg(feature = "io")]
plans!(tomography::Pipeline, tomography::Preview);
