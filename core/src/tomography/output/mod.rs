//! Where slices go: files, folders and stores, with the record that lets runs be resumed and shared.

#[cfg(not(target_family = "wasm"))]
pub mod config;
#[cfg(not(target_family = "wasm"))]
mod contents;
#[cfg(not(target_family = "wasm"))]
pub mod folder;
pub mod record;
#[cfg(not(target_family = "wasm"))]
pub mod run;
mod settings;
#[cfg(not(target_family = "wasm"))]
mod slices;
#[cfg(not(target_family = "wasm"))]
pub mod zarr;

#[cfg(not(target_family = "wasm"))]
pub use contents::{Contents, Made, Maker, Wanted, write_file};
