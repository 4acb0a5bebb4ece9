//! Which streams `devprof record` sees by itself, so that a timer must not add their work again.

use std::any::Any;

pub(super) fn is_hooked(stream: &dyn Any) -> bool {
    let has = |variable, word| std::env::var(variable).is_ok_and(|value| value.contains(word));
    #[cfg(feature = "wgpu-timer")]
    if let Some(queue) = stream.downcast_ref::<crate::wgpu::WgpuQueue>() {
        return match queue.backend() {
            wgpu::Backend::Vulkan => has("VK_INSTANCE_LAYERS", "VK_LAYER_DEVPROF"),
            wgpu::Backend::Metal => devprof_metal::native::is_hooked(),
            _ => false,
        };
    }
    #[cfg(target_os = "macos")]
    if stream.is::<crate::metal::MetalQueue>() {
        return devprof_metal::native::is_hooked();
    }
    stream.is::<crate::opencl::OpenClQueue>() && has("OPENCL_LAYERS", "libdevprof-")
        || stream.is::<crate::cuda::CudaStream>()
            && has(devprof_record::settings::CUDA_INJECTION, "libdevprof-")
}
