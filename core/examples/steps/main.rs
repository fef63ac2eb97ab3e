//! Corrects and reconstructs a raw scan step by step, as the pipeline does, with no default feature.
//!
//!     cargo run --release --package cubelens --no-default-features --example steps

mod by_hand;

fn main() -> cubelens::Result<()> {
    let (center, volume) = by_hand::reconstruct(&cubelens::Device::best()?, &by_hand::record())?;
    let densest = volume.fold(0.0, |most: f32, &value| most.max(value));
    println!("{:?} about the column {center}, up to {densest:.1} cm⁻¹", volume.dim());
    Ok(())
}
