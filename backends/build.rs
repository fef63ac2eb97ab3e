//! Names the configurations that the source tests for.

fn main() {
    cfg_aliases::cfg_aliases! {
        native: { not(target_family = "wasm") },
        cuda: { all(feature = "cuda", native) },
    }
}
