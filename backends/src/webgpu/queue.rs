//! A device's launches, which are submitted a few at a time.
//!
//! A launch whose kernel is still compiling waits here, with all that follows it. The caller goes on
//! meanwhile, and so the next kernels compile beside it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use cubecl::ir::TargetProperties;
use cubecl::server::ExecutionMode;
use cubecl::wgpu::WgslCompiler;
use wgpu::BufferUsages as Usages;

use super::memory::{Memory, Table};
use super::shaders::{Shader, Source, compile};
use crate::kernels::{Kernel, Kernels};
use crate::relay::{Arguments, Launcher, Span};
use crate::{Error, Result, lock};

/// The launches that go to the device together. It idles while the first ones are gathered.
const GATHERED: usize = 8;
/// The bytes for the scalars of each.
const SCALAR_BYTES: usize = 1024;
/// The host is at most twice so many submissions ahead of the device, since each holds memory.
const AHEAD: usize = 64;
/// Launches are submitted before an allocation, if they may hold so much that has been dropped.
const DROPPED_BYTES: u64 = 16 << 20;

#[derive(Debug)]
struct Launch {
    kernel: Kernel<Shader>,
    cubes: (u32, u32, u32),
    arrays: Vec<(wgpu::Buffer, Span)>,
    scalars: Vec<u64>,
}

#[derive(Debug)]
struct State {
    kernels: Kernels<Shader>,
    waiting: VecDeque<Launch>,
    /// The first since the last [`Queue::flush`].
    failure: Option<Error>,
    submissions: usize,
    /// The latest whose number is a multiple of [`AHEAD`].
    mark: Option<wgpu::SubmissionIndex>,
}

#[derive(Debug)]
pub struct Queue {
    device: wgpu::Device,
    queue: wgpu::Queue,
    scalars: wgpu::Buffer,
    table: Arc<Mutex<Table>>,
    state: Mutex<State>,
}

impl Queue {
    pub(super) fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let scalars = device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("scalars"),
            size: (GATHERED * SCALAR_BYTES) as u64,
            usage: Usages::UNIFORM | Usages::COPY_DST,
            mapped_at_creation: false,
        });
        let state = State {
            kernels: Kernels::new(),
            waiting: VecDeque::new(),
            failure: None,
            submissions: 0,
            mark: None,
        };
        Self { device, queue, scalars, table: Arc::default(), state: state.into() }
    }

    /// No launch has had this memory.
    pub(crate) fn allocate(&self, bytes: u64) -> Memory {
        if lock(&self.table).dropped > DROPPED_BYTES {
            self.drain();
        }
        Memory::new(&self.device, &self.table, bytes)
    }

    /// Submits all launches so far, and reports a failure once.
    pub(super) fn flush(&self) -> Result<()> {
        self.drain();
        lock(&self.state).failure.take().map_or(Ok(()), Err)
    }

    /// The same, but it keeps a failure.
    pub(super) fn drain(&self) {
        let mut state = lock(&self.state);
        lock(&self.table).dropped = 0;
        while !state.waiting.is_empty() {
            self.submit(&mut state);
        }
    }

    /// Submits the first launches, once their kernels are compiled.
    fn submit(&self, state: &mut State) {
        let launches = Vec::from_iter(state.waiting.drain(..GATHERED.min(state.waiting.len())));
        let mut scalars = vec![0; launches.len() * SCALAR_BYTES];
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for (launch, first) in launches.iter().zip((0..).step_by(SCALAR_BYTES)) {
            match launch.kernel.wait() {
                Ok(shader) => self.encode(&mut pass, shader, launch, first),
                Err(cause) => drop(state.failure.get_or_insert_with(|| Error::failed(cause))),
            }
            let bytes = bytemuck::cast_slice(&launch.scalars);
            scalars[first..][..bytes.len()].copy_from_slice(bytes);
        }
        drop(pass);
        // This comes after all earlier submissions, so one buffer serves them all.
        self.queue.write_buffer(&self.scalars, 0, &scalars);
        let submission = self.queue.submit([encoder.finish()]);
        state.submissions += 1;
        if state.submissions.is_multiple_of(AHEAD)
            && let Some(earlier) = state.mark.replace(submission)
        {
            let until = wgpu::PollType::Wait { submission_index: Some(earlier), timeout: None };
            let failure = self.device.poll(until).map_err(Error::failed).err();
            state.failure = state.failure.take().or(failure);
        }
    }

    /// The launch's scalars begin at the byte `first`.
    fn encode(&self, pass: &mut wgpu::ComputePass, shader: &Shader, launch: &Launch, first: usize) {
        let scalars = Span { address: first as u64, bytes: SCALAR_BYTES as u64 };
        let arrays = launch.arrays.iter().map(|(buffer, span)| (buffer, *span));
        let entry = |(binding, (buffer, Span { address, bytes }))| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer,
                offset: address,
                size: wgpu::BufferSize::new(bytes),
            }),
        };
        let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &shader.bindings,
            entries: &Vec::from_iter(
                (0..).zip(arrays.chain([(&self.scalars, scalars)])).map(entry),
            ),
        });
        let (x, y, z) = launch.cubes;
        pass.set_pipeline(&shader.pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(x, y, z);
    }
}

impl Launcher for Arc<Queue> {
    type Compiler = WgslCompiler;

    const NAME: &'static str = "wgpu";
    const NEEDS_LENGTHS: bool = false;

    fn target_properties() -> TargetProperties {
        TargetProperties::default()
    }

    unsafe fn launch(&self, source: Source, mode: ExecutionMode, arguments: Arguments) {
        let Arguments { cubes, arrays, scalars } = arguments;
        assert!(size_of_val(&*scalars) <= SCALAR_BYTES, "a kernel has too many scalars");
        let arrays = Vec::from_iter(arrays.into_iter().map(|span| lock(&self.table).find(span)));
        // WGSL cannot print the accesses that it stops.
        let mode = if mode == ExecutionMode::Unchecked { mode } else { ExecutionMode::Checked };
        let mut id = source.id();
        id.mode(mode);
        let mut state = lock(&self.state);
        let kernel = state.kernels.find(&id).unwrap_or_else(|| {
            let device = self.device.clone();
            state.kernels.begin(id, move || compile(&device, &source, mode))
        });
        state.waiting.push_back(Launch { kernel, cubes, arrays, scalars });
        let is_compiled = |launch: &Launch| launch.kernel.get().is_some();
        while state.waiting.len() >= GATHERED && state.waiting.range(..GATHERED).all(is_compiled) {
            self.submit(&mut state);
        }
    }
}
