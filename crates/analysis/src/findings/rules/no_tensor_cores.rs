//! Matrix products and convolutions run in F32 on the plain cores of a GPU that has tensor cores.

use devprof_text::counted;

use crate::charges::OpRun;
use crate::class::{Class, has_any, uses_no_tensor_cores};
use crate::findings::cases::Problem;
use crate::findings::kernels::{Gains, KernelScope};
use crate::findings::rule::{Check, Rule};
use crate::intervals::add;
use crate::labels::time;
use crate::mend::Remaining;
use crate::work::Work;

pub(super) const RULE: Rule = Rule {
    name: "no_tensor_cores",
    holds_when: "An F32 product or convolution runs a kernel that uses no tensor cores, on a GPU that has them",
    cost: "The time that the ratio of the F16 peak to the F32 peak would save, down to the op's limit in F16",
    checks: &[Check::Kernels(check)],
};

/// The least ratio among NVIDIA's GPUs with tensor cores in the catalogue, which is GeForce's. It
/// serves where only a kernel's name says that the GPU has them.
const LEAST_SPEEDUP: f64 = 2.0;

/// TF32 adds no launch, but autocast may launch a cast of each of a product's two factors before it.
const WITH_CASTS: Remaining = Remaining {
    best: 1.0,
    likely: 1.0,
    worst: 3.0,
};

fn check(scope: &KernelScope) -> Option<Problem> {
    let is_plain = scope.kernel_names_where(uses_no_tensor_cores);
    let is_for_ampere =
        scope.kernel_names_where(|name| name.contains("ampere_") || name.starts_with("sm8"));
    let of_device = speedup_of_device(scope);
    let mut gains = Gains::default();
    let mut all_ns = 0;
    for run in scope.runs() {
        let site = run.site_id as usize;
        let is_product = matches!(run.site.class, Class::Matmul | Class::Convolution);
        if !is_product || !is_plain[site] || !is_f32(scope, run) {
            continue;
        }
        let Some(speedup) = of_device.or(is_for_ampere[site].then_some(LEAST_SPEEDUP)) else {
            continue;
        };
        let least_ns = run
            .work(scope.view)
            .and_then(|work| scope.least_ns(&in_f16(work)));
        let fastest_ns = ((run.ns as f64 / speedup) as i64).max(least_ns.unwrap_or(0));
        gains.add_run(scope, run, run.ns - fastest_ns);
        gains.scale_launches(scope, &run.charges[..1], WITH_CASTS);
        add(&mut all_ns, run.ns);
    }

    let mut evidence = format!(
        "{} ran in F32 without tensor cores, in {}.",
        counted(
            gains.count(),
            "product or convolution",
            "products and convolutions"
        ),
        time(all_ns)
    );
    if let Some(speedup) = of_device {
        evidence += &format!(" This GPU's peak is {speedup:.1} times as high in F16.");
    }
    let lacks_tf32 = scope
        .ceilings
        .as_ref()
        .is_some_and(|it| it.exact_flops_per_s("tf32").is_none());
    let remedy = if lacks_tf32 {
        "Use mixed precision: torch.autocast with float16, and a GradScaler when training."
    } else {
        "Use torch.autocast with bfloat16. To keep F32 tensors and gain less, allow TF32 with \
         torch.set_float32_matmul_precision(\"high\")."
    };
    gains.into_problem(scope, evidence, remedy)
}

fn speedup_of_device(scope: &KernelScope) -> Option<f64> {
    let ceilings = scope.ceilings.as_ref()?;
    let half = ceilings
        .exact_flops_per_s("f16")
        .or(ceilings.exact_flops_per_s("bf16"))?;
    Some(half / ceilings.exact_flops_per_s("f32")?)
}

/// Without shapes, a kernel's name says if it is for another type.
fn is_f32(scope: &KernelScope, run: &OpRun) -> bool {
    if let Some(dtype) = run.dtype(scope.view) {
        return dtype == "f32";
    }
    let name = &scope.view.trace.names[run.site.work.name];
    let other_types = [
        "f16", "fp16", "half", "bfloat", "double", "f64", "dgemm", "cgemm", "zgemm", "igemm",
    ];
    !has_any(name, &other_types)
}

fn in_f16(work: Work) -> Work {
    Work {
        bytes: work.bytes.map(|bytes| bytes / 2),
        dtype: Some("f16"),
        ..work
    }
}

#[cfg(test)]
mod tests {
    use crate::test_trace::TestTrace;

    fn cost_us(kernel: &str) -> Option<i64> {
        let mut trace = TestTrace::on("f32=10T,f16=80T,bandwidth=1TB/s");
        trace.kernel(kernel, 0, 0..800);
        trace.cost_us("no_tensor_cores")
    }

    #[test]
    fn the_gain_follows_from_the_ratio_of_the_peaks() {
        assert_eq!(cost_us("volta_sgemm_128x64_nn"), Some(700));
        assert_eq!(cost_us("cutlass_80_simt_dgemm_64x32_8x5_nn_align1"), None);
        assert_eq!(
            cost_us("volta_fp16_s884gemm_fp16_128x128_ldg8_f2f_nn"),
            None
        );
        assert_eq!(
            cost_us("cutlass_80_tensorop_s1688gemm_256x64_16x4_nn_align4"),
            None
        );
    }
}
