//! Small ops pass a tensor through memory, one after another.

use devprof_text::counted;

use crate::charges::OpRun;
use crate::class::{Class, is_eager_kernel};
use crate::findings::cases::Problem;
use crate::findings::fusion;
use crate::findings::kernels::{Gains, KernelScope};
use crate::findings::rule::{Check, Rule};
use crate::intervals::{add, sum};
use crate::labels::time;

pub(super) const RULE: Rule = Rule {
    name: "unfused_elementwise",
    holds_when: "PyTorch's elementwise ops, reductions and copies follow each other on tensors of one size",
    cost: "The time of writing and reading the tensors between them",
    checks: &[Check::Kernels(check)],
};

fn check(scope: &KernelScope) -> Option<Problem> {
    let is_eager =
        scope.kernel_names_where(|name| is_eager_kernel(name) && !name.contains("multi_tensor"));
    let mut gains = Gains::default();
    let mut kernels = 0;
    let mut chains = 0;
    let mut chains_ns = 0;
    for sequence in &scope.sequences {
        let stretches = sequence.split(|run| !can_fuse(scope, run, is_eager[run.site_id as usize]));
        for chain in stretches.filter(|stretch| stretch.len() > 1) {
            let count_before = gains.count();
            for (run, saving_ns) in chain.iter().zip(fusion::savings(scope.view, chain)) {
                gains.add_run(scope, run, saving_ns);
            }
            if gains.count() > count_before {
                // The chain becomes one kernel.
                for run in &chain[1..] {
                    gains.drop_launches(scope, run.charges);
                }
                kernels += chain.len() as u64;
                chains += 1;
                add(&mut chains_ns, sum(chain.iter().map(|run| run.ns)));
            }
        }
    }
    let [one, many] = scope.nouns();
    let evidence = format!(
        "{} in {} take {}, and pass their results through memory.",
        counted(
            kernels,
            &format!("elementwise {one}"),
            &format!("elementwise {many}")
        ),
        counted(chains, "chain", "chains"),
        time(chains_ns)
    );
    gains.into_problem(
        scope,
        evidence,
        "Fuse them with torch.compile, or use fused kernels for norms, RoPE and activations.",
    )
}

/// A compiler's kernels and a library's are fused already.
fn can_fuse(scope: &KernelScope, run: &OpRun, is_eager_kernel: bool) -> bool {
    if !matches!(
        run.site.class,
        Class::Elementwise | Class::Reduction | Class::Layout
    ) {
        return false;
    }
    if scope.timeline.is_some() {
        return is_eager_kernel;
    }
    // `torch.compile` runs ops on fake tensors while it traces, and those have no shapes.
    let name = run.name(scope.view);
    name.starts_with("aten::") && (run.has_real_tensors(scope.view) || name == "aten::cat")
}

#[cfg(test)]
mod tests {
    use crate::test_trace::TestTrace;

    const BIG: &[u64] = &[1024, 1024];

    fn eager(trace: &mut TestTrace, op: &str, shapes: &[&[u64]], us: i64) {
        let kernel = format!("void at::native::elementwise_kernel<{op}>(int)");
        trace.run_op(op, shapes, &kernel, us);
    }

    #[test]
    fn the_gain_is_one_write_and_one_read_of_each_tensor_between_two_ops() {
        let mut trace = TestTrace::new();
        eager(&mut trace, "aten::add", &[BIG, BIG], 30);
        eager(&mut trace, "aten::relu", &[BIG], 20);
        eager(&mut trace, "aten::mul", &[BIG, BIG], 30);
        // Eight passes over a tensor become four.
        assert_eq!(trace.cost_us("unfused_elementwise"), Some(40));
    }

    #[test]
    fn ops_on_other_tensors_and_fused_kernels_are_no_chain() {
        let mut trace = TestTrace::new();
        eager(&mut trace, "aten::add", &[BIG, BIG], 30);
        eager(&mut trace, "aten::relu", &[&[512, 1024]], 20);
        trace.run_op(
            "triton_poi_fused_add_0",
            &[BIG],
            "triton_poi_fused_add_0",
            20,
        );
        trace.run_op(
            "triton_poi_fused_mul_1",
            &[BIG],
            "triton_poi_fused_mul_1",
            20,
        );
        assert_eq!(trace.cost_us("unfused_elementwise"), None);
    }
}
