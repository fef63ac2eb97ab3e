//! Which GPUs `CUDA_VISIBLE_DEVICES` hides. A batch system gives each job its GPUs by that variable,
//! which Vulkan ignores.

use super::Adapters;

const NVIDIA: u32 = 0x10de;

impl Adapters {
    /// Whether the variable keeps this process from an adapter's GPU.
    pub fn is_hidden(&self, index: usize) -> bool {
        let info = self.0[index].get_info();
        std::env::var_os("CUDA_VISIBLE_DEVICES").is_some()
            && is_left_out(info.vendor, &info.device_pci_bus_id, &visible())
    }
}

/// The PCI addresses of the GPUs that CUDA shows. Only its driver can read the variable.
fn visible() -> Vec<String> {
    #[cfg(cuda)]
    return crate::cuda::addresses().unwrap_or_default();
    #[cfg(not(cuda))]
    Vec::new()
}

fn is_left_out(vendor: u32, address: &str, visible: &[String]) -> bool {
    vendor == NVIDIA && !visible.iter().any(|shown| shown == address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_nvidia_gpu_is_left_out_unless_cuda_shows_it() {
        let visible = ["0000:3b:00.0".to_owned()];
        assert!(!is_left_out(NVIDIA, "0000:3b:00.0", &visible));
        assert!(is_left_out(NVIDIA, "0000:1a:00.0", &visible));
        assert!(is_left_out(NVIDIA, "", &visible));
        assert!(is_left_out(NVIDIA, "0000:3b:00.0", &[]));
        assert!(!is_left_out(0x1002, "0000:1a:00.0", &[]));
    }
}
