//! Attention is done as two matrix products with a softmax between them, so its scores go through
//! memory.

use devprof_text::{bytes, counted};
use devprof_trace::{Tensor, element_bytes};

use crate::charges::OpRun;
use crate::class::Class;
use crate::findings::cases::Problem;
use crate::findings::kernels::{Gains, KernelScope};
use crate::findings::rule::{Check, Rule};
use crate::intervals::{add, sum};
use crate::labels::time;
use crate::work::Work;

pub(super) const RULE: Rule = Rule {
    name: "unfused_attention",
    holds_when: "A softmax runs on the result of one matrix product, and feeds another",
    cost: "Their time over a fused kernel's limit; without ceilings, the time between the products",
    checks: &[Check::Kernels(check)],
};

/// Scaling, masking, casts and dropout take no more ops than this.
const MAX_OPS_BETWEEN: usize = 24;

/// FlashAttention 2 reaches a third of an H100's peak, in the results that `whatif/efficiencies.rs` cites.
const TIMES_ITS_LIMIT: i64 = 3;

/// The runs from the first product to the second.
struct Attention<'a> {
    first: &'a OpRun<'a>,
    between: &'a [OpRun<'a>],
    softmax: &'a OpRun<'a>,
    second: &'a OpRun<'a>,
}

fn check(scope: &KernelScope) -> Option<Problem> {
    let is_softmax = scope.kernel_names_where(names_softmax);
    let mut gains = Gains::default();
    let mut all_ns = 0;
    let mut largest_bytes = None;
    for sequence in &scope.sequences {
        let products = (0..sequence.len()).filter(|&at| sequence[at].site.class == Class::Matmul);
        for (first, second) in products.clone().zip(products.skip(1)) {
            let Some(attention) = Attention::among(scope, &sequence[first..=second], &is_softmax)
            else {
                continue;
            };
            let softmax = attention.softmax;
            gains.add_case(
                scope,
                softmax.first_row(),
                softmax.site_id,
                attention.gain_ns(scope),
            );
            let charges = sequence[first..=second].iter().flat_map(|run| run.charges);
            gains.save(
                scope,
                &Vec::from_iter(charges.copied()),
                attention.likely_gain_ns(scope),
            );
            for run in &sequence[first + 1..=second] {
                gains.drop_launches(scope, run.charges);
            }
            add(&mut all_ns, attention.ns());
            largest_bytes = largest_bytes.max(attention.scores_bytes(scope));
        }
    }
    let mut evidence = format!(
        "Attention ran {} as separate products and a softmax, in {}.",
        counted(gains.count(), "time", "times"),
        time(all_ns)
    );
    if let Some(size) = largest_bytes {
        evidence += &format!(" It passes scores of up to {} through memory.", bytes(size));
    }
    gains.into_problem(
        scope,
        evidence,
        "Use scaled_dot_product_attention (attn_implementation=\"sdpa\" in Transformers) or \
         FlashAttention. If you do already, its mask, dropout or dtype rules out the fused kernel.",
    )
}

/// A classifier's log-softmax is no part of attention.
fn names_softmax(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace('_', "");
    name.contains("softmax") && !name.contains("logsoftmax")
}

impl<'a> Attention<'a> {
    /// `runs` begin and end with a product.
    fn among(scope: &KernelScope, runs: &'a [OpRun<'a>], is_softmax: &[bool]) -> Option<Self> {
        let [first, between @ .., second] = runs else {
            return None;
        };
        if between.len() > MAX_OPS_BETWEEN {
            return None;
        }
        let softmax = between.iter().find(|run| {
            run.site.class == Class::Normalisation && is_softmax[run.site_id as usize]
        })?;
        let attention = Self {
            first,
            between,
            softmax,
            second,
        };
        let holds = match attention.scores(scope) {
            Some(scores) => {
                softmax.has_real_tensors(scope.view) && attention.products_fit(scope, scores)
            }
            None => {
                scope.timeline.is_some()
                    && attention.has_only_passes_between()
                    && attention.has_large_softmax()
            }
        };
        holds.then_some(attention)
    }

    /// A compiled softmax may also read a mask, which is no larger.
    fn scores<'t>(&self, scope: &KernelScope<'t>) -> Option<&'t Tensor> {
        let inputs = self.softmax.details(scope.view)?.tensors.iter();
        inputs.rev().max_by_key(|input| input.elements())
    }

    fn scores_bytes(&self, scope: &KernelScope) -> Option<u64> {
        let scores = self.scores(scope)?;
        let each = element_bytes(&scope.view.trace.names[scores.dtype])?;
        scores.elements()?.checked_mul(each)
    }

    /// Whether both products are batched, and the second has a factor as large as the scores.
    fn products_fit(&self, scope: &KernelScope, scores: &Tensor) -> bool {
        let view = scope.view;
        let factors = self.second.details(view).map_or(&[][..], |it| &it.tensors);
        let are_batched = [self.first, self.second]
            .iter()
            .all(|run| run.name(view).contains("bmm"));
        are_batched
            && factors
                .iter()
                .any(|factor| factor.elements() == scores.elements())
    }

    /// Without shapes, this tells attention from a router or a sampler, which sort or reduce.
    fn has_only_passes_between(&self) -> bool {
        let mut others = self
            .between
            .iter()
            .filter(|run| !std::ptr::eq(*run, self.softmax));
        others.all(|run| matches!(run.site.class, Class::Elementwise | Class::Layout))
    }

    /// The scores are the largest tensor of both products. A gate's softmax has only a few numbers
    /// for each token, and so takes a small part of their time.
    fn has_large_softmax(&self) -> bool {
        const MAX_RATIO: i64 = 5;
        self.first.ns.max(self.second.ns) / MAX_RATIO <= self.softmax.ns
    }

    fn between_ns(&self) -> i64 {
        sum(self.between.iter().map(|run| run.ns))
    }

    fn ns(&self) -> i64 {
        sum([self.first.ns, self.between_ns(), self.second.ns])
    }

    fn gain_ns(&self, scope: &KernelScope) -> i64 {
        match self
            .fused_work(scope)
            .and_then(|work| scope.least_ns(&work))
        {
            Some(least_ns) => self.ns() - least_ns,
            None => self.between_ns(),
        }
    }

    /// A fused kernel falls well short of its limit, but is no slower than the two products are now.
    fn likely_gain_ns(&self, scope: &KernelScope) -> i64 {
        let most_ns = self.gain_ns(scope);
        let usual_ns = (self.ns() - most_ns).saturating_mul(TIMES_ITS_LIMIT);
        (self.ns() - usual_ns).max(self.between_ns()).min(most_ns)
    }

    /// A fused kernel does both products, and neither writes nor reads the scores.
    fn fused_work(&self, scope: &KernelScope) -> Option<Work> {
        let first = self.first.work(scope.view)?;
        let second = self.second.work(scope.view)?;
        let scores_bytes = self
            .scores(scope)?
            .elements()?
            .checked_mul(element_bytes(first.dtype?)?)?;
        let both_bytes = first.bytes?.checked_add(second.bytes?)?;
        Some(Work {
            flops: first.flops?.checked_add(second.flops?),
            bytes: both_bytes.checked_sub(scores_bytes.checked_mul(2)?),
            ..first
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::test_trace::TestTrace;

    const SCORES: &[u64] = &[8, 512, 512];

    #[test]
    fn without_ceilings_the_gain_is_what_runs_between_the_products() {
        let mut trace = TestTrace::new();
        trace.run_op("aten::bmm", &[&[8, 512, 64], &[8, 64, 512]], "gemm", 10);
        trace.run_op("aten::mul", &[SCORES], "scale", 20);
        trace.run_op("aten::_softmax", &[SCORES], "softmax_warp_forward", 30);
        trace.run_op("aten::bmm", &[SCORES, &[8, 512, 64]], "gemm", 10);
        assert_eq!(trace.cost_us("unfused_attention"), Some(50));
    }

    #[test]
    fn a_compiled_softmax_may_read_its_mask_first() {
        let mut trace = TestTrace::new();
        let softmax = "triton_per_fused__softmax_add_0";
        trace.run_op("aten::bmm", &[&[8, 512, 64], &[8, 64, 512]], "gemm", 10);
        trace.run_op(softmax, &[&[512, 512], SCORES], softmax, 30);
        trace.run_op("aten::bmm", &[SCORES, &[8, 512, 64]], "gemm", 10);
        assert_eq!(trace.cost_us("unfused_attention"), Some(30));
    }

    #[test]
    fn a_router_is_not_attention() {
        let mut trace = TestTrace::new();
        trace.run_op("aten::mm", &[&[512, 64], &[64, 8]], "gemm", 10);
        trace.run_op("aten::_softmax", &[&[512, 8]], "softmax_warp_forward", 30);
        trace.run_op("aten::mm", &[&[512, 8], &[8, 64]], "gemm", 10);
        assert_eq!(trace.cost_us("unfused_attention"), None);
    }

    #[test]
    fn a_gate_without_shapes_is_not_attention() {
        let mut trace = TestTrace::new();
        trace.kernel("ampere_sgemm_128x128_tn", 0, 10..30);
        trace.kernel("softmax_warp_forward<float>", 1, 30..40);
        trace.kernel("ampere_sgemm_128x128_nn", 2, 40..140);
        assert_eq!(trace.cost_us("unfused_attention"), None);
    }

    #[test]
    fn the_names_of_kernels_are_enough() {
        let mut trace = TestTrace::new();
        trace.kernel("ampere_sgemm_128x128_tn", 0, 10..20);
        trace.kernel("cunn_SoftMaxForward<4, float>", 1, 20..50);
        trace.kernel("ampere_sgemm_128x128_nn", 2, 50..60);
        assert_eq!(trace.cost_us("unfused_attention"), Some(30));
    }
}
