//! Tensors are copied into another layout or type, which the program could avoid.

use std::collections::BTreeMap;

use devprof_trace::{Tensor, element_bytes};

use crate::charges::OpRun;
use crate::class::{Class, has_any};
use crate::findings::cases::Problem;
use crate::findings::kernels::{Gains, KernelScope};
use crate::findings::rule::{Check, Rule};
use crate::intervals::add;
use crate::labels::time;
use crate::view::View;

pub(super) const RULE: Rule = Rule {
    name: "needless_conversion",
    holds_when: "A library transposes a convolution's tensors, inference casts its weights for each product, a cast is undone at once, or fused attention's inputs are made contiguous",
    cost: "Those kernels",
    checks: &[Check::Kernels(check)],
};

/// The op that a copy is for comes within this many ops of it.
const MAX_DISTANCE: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Conversion {
    AroundConvolution,
    OfWeights,
    Undone,
    BeforeAttention,
}

impl Conversion {
    fn description(self) -> &'static str {
        match self {
            Self::AroundConvolution => "Transposing between NCHW and NHWC around convolutions",
            Self::OfWeights => "Casting the same weights for each product",
            Self::Undone => "Casting a tensor and casting it back",
            Self::BeforeAttention => "Making the inputs of fused attention contiguous",
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::AroundConvolution => {
                "Convert the model and its inputs once, with .to(memory_format=torch.channels_last)."
            }
            Self::OfWeights => {
                "Convert the model once, with model.to(dtype), in place of autocast."
            }
            Self::Undone => "Remove the pair of casts, or keep the tensor in one type.",
            Self::BeforeAttention => {
                "Remove the calls of .contiguous(); fused attention reads transposed heads as they are."
            }
        }
    }
}

fn check(scope: &KernelScope) -> Option<Problem> {
    let transposes = scope.kernel_names_where(transposes_for_convolution);
    let is_inference = !scope.charges.sites.iter().any(|site| site.is_backward);
    let mut gains = Gains::default();
    let mut times = BTreeMap::<Conversion, i64>::new();
    for sequence in &scope.sequences {
        for (index, run) in sequence.iter().enumerate() {
            for charge in run.charges.iter().filter(|it| transposes[it.site as usize]) {
                if scope.charges.site(charge.site).class == Class::Layout {
                    gains.add(scope, charge, charge.ns);
                    add(
                        times.entry(Conversion::AroundConvolution).or_default(),
                        charge.ns,
                    );
                }
            }
            if let Some(conversion) = needless_copy(scope.view, sequence, index)
                && (conversion != Conversion::OfWeights || is_inference)
            {
                gains.add_run(scope, run, run.ns);
                gains.drop_launches(scope, run.charges);
                add(times.entry(conversion).or_default(), run.ns);
            }
        }
    }
    let mut times = Vec::from_iter(times);
    times.sort_by_key(|&(_, ns)| std::cmp::Reverse(ns));
    let (costliest, _) = *times.first()?;
    let sentences = times
        .iter()
        .map(|(it, ns)| format!("{} takes {}.", it.description(), time(*ns)));
    gains.into_problem(
        scope,
        Vec::from_iter(sentences).join(" "),
        costliest.remedy(),
    )
}

/// The last of these kernels is MIOpen's, and the others are cuDNN's.
fn transposes_for_convolution(kernel: &str) -> bool {
    has_any(kernel, &["nchwToNhwc", "nhwcToNchw", "batched_transpose_"])
}

/// A run of `aten::copy_`, in which PyTorch's casts and `contiguous` end.
struct TensorCopy<'a> {
    to: &'a Tensor,
    from: &'a Tensor,
}

impl<'a> TensorCopy<'a> {
    fn of(view: &View<'a>, run: &OpRun) -> Option<Self> {
        if run.site.class != Class::Layout || run.name(view) != "aten::copy_" {
            return None;
        }
        let [to, from] = run.details(view)?.tensors.first_chunk()?;
        Some(Self { to, from })
    }

    fn undoes(&self, earlier: &Self) -> bool {
        self.from.dtype != self.to.dtype
            && self.from.dtype == earlier.to.dtype
            && self.to.dtype == earlier.from.dtype
            && self.from.shape == earlier.to.shape
    }

    fn narrows(&self, view: &View) -> bool {
        let names = &view.trace.names;
        element_bytes(&names[self.to.dtype]) < element_bytes(&names[self.from.dtype])
    }

    /// Fused attention needs its last axis to be dense, and a copy that repeats heads is no transpose.
    fn only_transposes_heads(&self) -> bool {
        let strides = self.from.strides.as_deref().unwrap_or_default();
        self.from.dtype == self.to.dtype
            && strides.len() == 4
            && strides.last() == Some(&1)
            && !strides.contains(&0)
            && self.from.strides != self.to.strides
    }

    /// Whether the result is one of `inputs`, though it may have been viewed in another shape.
    fn is_among(&self, inputs: &[Tensor]) -> bool {
        let mut of_its_type = inputs.iter().filter(|input| input.dtype == self.to.dtype);
        of_its_type.any(|input| input.elements() == self.to.elements())
    }
}

fn needless_copy(view: &View, sequence: &[OpRun], index: usize) -> Option<Conversion> {
    let copy = TensorCopy::of(view, &sequence[index])?;
    let previous = index
        .checked_sub(1)
        .and_then(|it| TensorCopy::of(view, &sequence[it]));
    let next = sequence
        .get(index + 1)
        .and_then(|run| TensorCopy::of(view, run));
    if previous.is_some_and(|it| copy.undoes(&it)) || next.is_some_and(|it| it.undoes(&copy)) {
        return Some(Conversion::Undone);
    }
    let mut later = sequence[index + 1..].iter().take(MAX_DISTANCE);
    let user = later.find(|run| run.site.class != Class::Layout)?;
    let inputs = &user.details(view)?.tensors;
    let weights = match user.site.class {
        Class::Attention if copy.only_transposes_heads() && copy.is_among(inputs) => {
            return Some(Conversion::BeforeAttention);
        }
        Class::Matmul => inputs.last().filter(|it| it.shape.len() == 2)?,
        Class::Convolution => inputs.get(1)?,
        _ => return None,
    };
    (copy.narrows(view) && copy.is_among(std::slice::from_ref(weights)))
        .then_some(Conversion::OfWeights)
}

#[cfg(test)]
mod tests {
    use devprof_trace::Kind;

    use crate::test_trace::TestTrace;

    const WEIGHTS: &[u64] = &[256, 128];

    fn cast(trace: &mut TestTrace, from: &str, to: &str) {
        let op = trace.run_op("aten::copy_", &[WEIGHTS, WEIGHTS], "copy_kernel", 10);
        let details = trace.0.spans.details[op] as usize;
        trace.0.details[details].tensors[0].dtype = trace.0.names.intern(to);
        trace.0.details[details].tensors[1].dtype = trace.0.names.intern(from);
    }

    #[test]
    fn a_convolution_loses_only_its_transposes() {
        let mut trace = TestTrace::new();
        trace.host(Kind::Op, "aten::cudnn_convolution", 0..9);
        trace.kernel("void cudnn::ops::nchwToNhwcKernel<float>(int)", 1, 10..30);
        trace.kernel(
            "sm80_xmma_fprop_implicit_gemm_tf32f32_nhwckrsc_nhwc",
            2,
            30..90,
        );
        trace.kernel("upsample_nearest2d_nhwc_out_frame<float>", 20, 90..140);
        let finding = trace.finding("needless_conversion").unwrap();
        assert!(finding.remedy.contains("channels_last"));
        assert_eq!(trace.cost_us("needless_conversion"), Some(20));
    }

    #[test]
    fn weights_need_their_cast_only_in_training() {
        let mut trace = TestTrace::new();
        cast(&mut trace, "float", "c10::Half");
        trace.run_op("aten::mm", &[&[8, 128], &[128, 256]], "gemm", 10);
        assert_eq!(trace.cost_us("needless_conversion"), Some(10));
        trace.run_op("MmBackward0", &[], "gemm", 10);
        assert_eq!(trace.cost_us("needless_conversion"), None);
    }

    #[test]
    fn a_cast_that_is_undone_costs_both() {
        let mut trace = TestTrace::new();
        cast(&mut trace, "c10::Half", "float");
        cast(&mut trace, "float", "c10::Half");
        assert_eq!(trace.cost_us("needless_conversion"), Some(20));
    }
}
