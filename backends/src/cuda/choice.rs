//! Chooses an NVRTC that suits the driver and the card, or says which to install.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::nvrtc::{Nvrtc, Release};
use super::probe::unavailable;
use super::{Version, search};
use crate::{Result, lock};

/// The oldest compute capabilities that NVRTC 12 and 13 compile for.
const OLDEST_OF_12: Version = (5, 0);
const OLDEST_OF_13: Version = (7, 5);

/// The first that is found and suits. `driver` is the CUDA version that the driver supports.
pub(super) fn compiler(driver: Version, card: Version) -> Result<&'static Nvrtc> {
    static CHOSEN: Mutex<BTreeMap<Version, &Nvrtc>> = Mutex::new(BTreeMap::new());
    let mut chosen = lock(&CHOSEN);
    if let Some(nvrtc) = chosen.get(&card) {
        return Ok(nvrtc);
    }
    let found = search::candidates().filter_map(|path| Some((Nvrtc::open(&path)?, path)));
    let (nvrtc, path) =
        choose(found, |(nvrtc, _)| &nvrtc.release, driver, card).map_err(unavailable)?;
    Ok(chosen.entry(card).or_insert(nvrtc.keep(&path)))
}

fn choose<T>(
    found: impl IntoIterator<Item = T>,
    release: impl Fn(&T) -> &Release,
    driver: Version,
    card: Version,
) -> Result<T, String> {
    let mut first = None;
    for candidate in found {
        match objection(release(&candidate), driver, card) {
            Some(objection) => first = first.or(Some(objection)),
            None => return Ok(candidate),
        }
    }
    let cause = first.unwrap_or("NVRTC 12 or later was not found".into());
    Err(format!("{cause}; {}", remedy(driver, card)))
}

fn name((major, minor): Version) -> String {
    format!("{major}.{minor}")
}

/// Kernels are compiled to machine code, which a driver loads from any NVRTC of its own major version.
/// Only PTX would need a driver as new as the compiler.
fn objection(release: &Release, driver: Version, card: Version) -> Option<String> {
    let problem = if release.version.0 > driver.0 {
        format!("is too new for the driver, which supports CUDA {}", name(driver))
    } else if !release.architectures.contains(&(card.0 * 10 + card.1)) {
        format!("cannot compile for compute capability {}", name(card))
    } else {
        return None;
    };
    Some(format!("NVRTC {} {problem}", name(release.version)))
}

fn remedy(driver: Version, card: Version) -> String {
    if card < OLDEST_OF_12 {
        return "this GPU is too old for CUDA 12, so use the wgpu backend".into();
    }
    if driver.0 < 12 {
        return "update the driver to 525 or later, or use the wgpu backend".into();
    }
    let (major, wheel) = match driver.0 == 12 || card < OLDEST_OF_13 {
        true => (12, "nvidia-cuda-nvrtc-cu12"),
        false => (13, "nvidia-cuda-nvrtc"),
    };
    format!(
        "run `pip install --upgrade {wheel}`, or set CUDA_PATH to a recent toolkit of CUDA {major}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const V100: Version = (7, 0);
    const H100: Version = (9, 0);
    const B200: Version = (10, 0);

    fn chosen(found: &[Version], driver: Version, card: Version) -> Result<Version, String> {
        let releases = found.iter().map(|&version| {
            let architectures = match version {
                (13, _) => vec![75, 90, 100],
                (12, 8..) => vec![50, 70, 75, 90, 100],
                _ => vec![50, 70, 75, 90],
            };
            Release { version, architectures }
        });
        choose(releases, |release| release, driver, card).map(|release| release.version)
    }

    #[test]
    fn the_first_that_suits_is_taken_even_of_a_newer_minor_version() {
        assert_eq!(chosen(&[(12, 9), (12, 0)], (12, 2), H100), Ok((12, 9)));
        assert_eq!(chosen(&[(13, 1)], (13, 0), H100), Ok((13, 1)));
        assert_eq!(chosen(&[(13, 0), (12, 9)], (12, 4), H100), Ok((12, 9)));
        assert_eq!(chosen(&[(13, 0), (12, 0)], (13, 0), V100), Ok((12, 0)));
        assert_eq!(chosen(&[(12, 0), (13, 0)], (13, 0), B200), Ok((13, 0)));
    }

    #[test]
    fn an_installed_nvrtc_makes_machine_code_and_tells_of_a_mistake() {
        let Ok(nvrtc) = compiler((13, 0), H100) else {
            return eprintln!("NVRTC is left out, since this machine has none");
        };
        let options = [c"--gpu-architecture=sm_90".into()];
        let source = c"#include <a.h>\n__global__ void set(float* x) { *x = VALUE; }";
        let build = |header| nvrtc.build(source, &[(c"a.h", header)], &options);
        assert!(build(c"#define VALUE 2").unwrap().starts_with(b"\x7fELF"));
        assert!(build(c"").unwrap_err().to_string().contains("\"VALUE\" is undefined"));
    }

    #[test]
    fn a_refusal_names_its_cause_and_what_to_install() {
        for (found, driver, card, cause, remedy) in [
            (
                &[(13, 0)][..],
                (13, 0),
                V100,
                "13.0 cannot compile for compute capability 7.0",
                "-cu12`",
            ),
            (&[(12, 0)], (12, 8), B200, "capability 10.0", "--upgrade nvidia-cuda-nvrtc-cu12`"),
            (&[(12, 0)], (13, 0), B200, "capability 10.0", "nvidia-cuda-nvrtc`"),
            (&[(13, 0)], (12, 4), H100, "supports CUDA 12.4", "-cu12`"),
            (&[(12, 0)], (11, 8), H100, "supports CUDA 11.8", "update the driver"),
            (&[], (13, 0), V100, "not found", "-cu12`"),
            (&[], (12, 0), (3, 7), "not found", "wgpu"),
        ] {
            let message = chosen(found, driver, card).unwrap_err();
            assert!(message.contains(cause) && message.contains(remedy), "{message}");
        }
    }
}
