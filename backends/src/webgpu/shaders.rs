//! From a CubeCL kernel, through WGSL, to a pipeline.

use std::path::Path;

use cubecl::prelude::Visibility;
use cubecl::server::ExecutionMode;
use cubecl::wgpu::WgslCompiler;
use wgpu::{BindingType, BufferBindingType};

use super::wgsl;
use crate::{Error, Result};

pub type Source = Box<dyn cubecl::CubeTask<WgslCompiler>>;

/// Its bindings are the kernel's arrays, and then its scalars.
#[derive(Debug)]
pub(super) struct Shader {
    pub pipeline: wgpu::ComputePipeline,
    pub bindings: wgpu::BindGroupLayout,
}

/// What the driver finds wrong, it reports to the device's handler.
pub(super) fn compile(
    device: &wgpu::Device,
    source: &Source,
    mode: ExecutionMode,
) -> Result<Shader> {
    let kernel = source
        .compile(&mut WgslCompiler::default(), &Default::default(), mode, source.address_type())
        .map_err(Error::failed)?;
    let shader = kernel.repr.expect("a `#[cube]` kernel has one");
    let shared_bytes = shader.shared_memory_bytes();
    if shared_bytes > device.limits().max_compute_workgroup_storage_size as usize {
        let cause = format!("a kernel cannot have {shared_bytes} bytes of shared memory");
        return Err(Error::failed(cause));
    }

    let arrays = shader.buffers.iter().map(|array| BufferBindingType::Storage {
        read_only: array.visibility == Visibility::Read && !array.item.elem().is_atomic(),
    });
    let kinds = arrays.chain([BufferBindingType::Uniform]);
    let entries =
        Vec::from_iter((0..).zip(kinds).map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        }));
    let label = Some(kernel.entrypoint_name.as_str());
    let bindings = device
        .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&bindings)],
        immediate_size: 0,
    });

    let text = wgsl::with_uniform_scalars(&wgsl::sort_declarations(&kernel.source));
    if let Some(folder) = std::env::var_os("CUBELENS_SHADERS") {
        let name = format!("{}-{:x}.wgsl", kernel.entrypoint_name, source.id().stable_hash());
        std::fs::write(Path::new(&folder).join(name), &text).map_err(|cause| {
            Error::failed(format!("CUBELENS_SHADERS cannot be written to: {cause}"))
        })?;
    }
    let descriptor =
        wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(text.into()) };
    let checks = wgpu::ShaderRuntimeChecks {
        force_loop_bounding: mode != ExecutionMode::Unchecked,
        ..wgpu::ShaderRuntimeChecks::unchecked()
    };
    // SAFETY: whoever launches the kernel answers for it, unless CubeCL has put its own checks in.
    let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&layout),
        module: &module,
        entry_point: label,
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        },
        cache: None,
    });
    Ok(Shader { pipeline, bindings })
}
