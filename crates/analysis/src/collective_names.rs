//! Tells collectives from other kernels by their names.

/// Libraries whose every kernel communicates. A function's name, or one of its namespaces, begins so.
const LIBRARIES: [&str; 8] = ["nccl", "rccl", "msccl", "nvshmem", "deep_ep", "hccl", "hcom_", "oneccl"];

/// Runs of words that name a collective in anyone's kernel. The words may also be written as one.
const PHRASES: [&str; 9] = [
    "all reduce",
    "all gather",
    "reduce scatter",
    "all to all",
    "all2all",
    "cross device reduce",
    "quickreduce",
    "collective permute",
    "collective broadcast",
];

/// A kernel with one of these words computes. It reduces within one device, or it is a GEMM that communicates too.
const COMPUTING: [&str; 5] = ["block all", "warp all", "wave all", "gemm", "matmul"];

/// A word in a name, and the kind that the report gives it. The first that matches is taken.
const KINDS: [(&str, &str); 15] = [
    ("allreduce", "all_reduce"),
    ("crossdevicereduce", "all_reduce"),
    ("quickreduce", "all_reduce"),
    ("reducescatter", "reduce_scatter"),
    ("allgather", "all_gather"),
    ("alltoall", "all_to_all"),
    ("all2all", "all_to_all"),
    ("broadcast", "broadcast"),
    ("barrier", "barrier"),
    ("collectivepermute", "send_recv"),
    ("send", "send_recv"),
    ("recv", "send_recv"),
    ("reduce", "reduce"),
    ("gather", "gather"),
    ("scatter", "scatter"),
];

/// The name up to its parameters. XLA's text of an instruction goes on to name its operands.
fn without_parameters(name: &str) -> String {
    let name = name.split(" = ").next().unwrap_or(name);
    let name = name.strip_prefix("void ").unwrap_or(name).replace("(anonymous namespace)::", "");
    name.split('(').next().unwrap_or_default().into()
}

/// The words of an identifier in lower case, with a space before and after each.
fn words(identifier: &str) -> String {
    let mut words = String::from(" ");
    let mut follows_lower_case = false;
    for letter in identifier.chars() {
        if letter.is_ascii_uppercase() && follows_lower_case {
            words.push(' ');
        }
        words.push(if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
        follows_lower_case = letter.is_ascii_lowercase();
    }
    words + " "
}

/// Whether a kernel of this name exchanges data with other ranks.
pub(crate) fn is_collective(name: &str) -> bool {
    // A trace may have a million names, and most have no part of any word that matters.
    const HINTS: [&str; 11] =
        ["ccl", "shmem", "deep_ep", "hcom_", "educe", "ather", "oall", "oAll", "_all", "-all", "2all"];
    if !HINTS.iter().any(|hint| name.contains(hint)) && !name.contains("ollective") {
        return false;
    }
    let name = without_parameters(name);
    let function = name.split('<').next().unwrap_or_default();
    if function.split("::").any(|part| LIBRARIES.iter().any(|library| part.starts_with(library))) {
        return true;
    }
    // torch.compile names a kernel after all the ops around those that it fused.
    if function.starts_with("triton_") && function.contains("_fused") {
        return false;
    }
    let words = words(function);
    let has = |phrase: &str| words.contains(&format!(" {phrase} "));
    PHRASES.iter().any(|phrase| has(phrase) || has(&phrase.replace(' ', "")))
        && !COMPUTING.iter().any(|phrase| has(phrase))
}

/// The kind of a collective, from the name of its kernel, its op or its range.
pub(crate) fn kind_named(name: &str) -> Option<&'static str> {
    let name = without_parameters(name).to_ascii_lowercase().replace(['_', '-'], "");
    KINDS.iter().find(|(word, _)| name.contains(word)).map(|(_, kind)| *kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collectives_of_any_library_are_known_by_their_words() {
        for (name, kind) in [
            ("ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "all_reduce"),
            (
                "void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<float, 16>(float**)",
                "all_reduce",
            ),
            ("void tensorrt_llm::kernels::oneShotAllReduceKernel<half, 8>(Params)", "all_reduce"),
            ("void quickreduce::allreduce_prototype_twoshot<Codec>(half const*)", "all_reduce"),
            ("void aiter::allgather_vec<bf16, 8>(int)", "all_gather"),
            ("%reduce-scatter.4 = f32[8] reduce-scatter(%fusion.1)", "reduce_scatter"),
            ("moeAllToAllKernel", "all_to_all"),
            ("collective-permute-start.2", "send_recv"),
        ] {
            assert!(is_collective(name), "{name}");
            assert_eq!(kind_named(name), Some(kind), "{name}");
        }
    }

    #[test]
    fn kernels_that_only_sound_like_collectives_compute() {
        for name in [
            "small_reduce_kernel",
            "block_all_reduce_sum_f32_kernel(float*, float*, int)",
            "triton_poi_fused_add_all_reduce_mul_3",
            "void at::native::_scatter_gather_elementwise_kernel<128, 4>(int)",
            "void cutlass::Kernel<AllReduceEpilogue>(ncclParams)",
            "%fusion.7 = f32[8] fusion(%all-reduce.3)",
            "all_gather_matmul_kernel",
        ] {
            assert!(!is_collective(name), "{name}");
        }
    }
}
