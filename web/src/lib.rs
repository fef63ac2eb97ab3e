//! The page's two engines: a module for a browser's worker, and a native process that the page calls from afar.
//! `page/package/types.d.ts` describes each call. This crate makes no promise of stability.

#[cfg(not(target_family = "wasm"))]
pub mod page;
#[cfg(not(target_family = "wasm"))]
mod remote;
mod session;
mod spelling;
#[cfg(target_family = "wasm")]
mod worker;

#[cfg(not(target_family = "wasm"))]
pub use remote::{Given, Payload, Remote};
#[cfg(target_family = "wasm")]
pub use worker::Engine;
