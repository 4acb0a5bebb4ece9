//! The one list of device APIs.

use super::descriptor::Api;

/// Help and warnings name the APIs in this order.
pub(crate) static ALL: &[&Api] = &[
    &super::opencl::API,
    &super::rocm::API,
    &super::cuda::API,
    &super::vulkan::API,
    &super::metal::API,
    &super::torch::API,
    &super::nvtx::API,
    &super::ggml::API,
    &super::python::API,
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_api_has_a_name_of_its_own_and_help() {
        for (index, api) in ALL.iter().enumerate() {
            assert!(!api.name.is_empty() && !api.title.is_empty() && !api.help.is_empty());
            assert!(ALL[..index].iter().all(|earlier| earlier.name != api.name));
        }
    }
}
