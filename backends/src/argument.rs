//! A kernel's parameter that it can only read.

use cubecl::prelude::*;

/// An array that a kernel only reads. It is the one kind of parameter that takes
/// [`Buffer::arg`](crate::Buffer::arg); a plain `Array` needs a `&mut` buffer.
///
/// It also stays read-only inside a `&mut` struct, whose plain arrays CubeCL makes writable. The
/// compiler would then assume that each store changes them, and neither reuse their loads nor start
/// them early.
pub struct ReadOnly<T: CubePrimitive>(Array<T>);

/// A shared buffer, on its way to a [`ReadOnly`] parameter.
pub struct ReadOnlyArg<R: Runtime>(pub(crate) ArrayArg<R>);

impl<T: CubePrimitive> CubeType for ReadOnly<T> {
    type ExpandType = NativeExpand<Array<T>>;
}

impl<T: CubePrimitive> std::ops::Deref for ReadOnly<T> {
    type Target = Array<T>;

    fn deref(&self) -> &Array<T> {
        &self.0
    }
}

impl<T: CubePrimitive> LaunchArg for ReadOnly<T> {
    type RuntimeArg<R: Runtime> = ReadOnlyArg<R>;
    type CompilationArg = <Array<T> as LaunchArg>::CompilationArg;

    fn register<R: Runtime>(
        argument: ReadOnlyArg<R>,
        launcher: &mut KernelLauncher<R>,
    ) -> Self::CompilationArg {
        Array::<T>::register(argument.0, launcher)
    }

    fn expand(argument: &Self::CompilationArg, builder: &mut KernelBuilder) -> Self::ExpandType {
        <Array<T> as LaunchArg>::expand(argument, builder)
    }
}
