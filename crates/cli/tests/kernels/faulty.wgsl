// As faulty.h. WGSL cannot address anything before a binding, or fault.

const none = 0; const after_output = 1; const after_input = 2; const after_scratch = 3; const changes_input = 4;
const partly_written = 5; const one_wrong = 6; const zeros = 7; const wrong_later = 8; const never_ends = 9;
const other_order = 10; const reads_past = 11; const bad_syntax = 12;
const HAS = select(none, FAULT, IS_ON);
const_assert HAS != bad_syntax;

@group(0) @binding(0) var<storage, read_write> out: array<f32>;
@group(0) @binding(1) var<storage, read_write> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> calls: array<atomic<i32>>;
@group(0) @binding(3) var<uniform> n: i32;

@compute @workgroup_size(32)
fn sums(@builtin(global_invocation_id) id: vec3u) {
    let i = i32(id.x);
    // lavapipe cuts an invocation's loops short, so the spec also gives this fault billions of invocations.
    while (HAS == never_ends && atomicAdd(&calls[0], 0) == 0) {}
    if (i >= n || (HAS == partly_written && i >= n - 8)) { return; }
    var sum = 0.0;
    for (var k = 0; k < K; k++) {
        sum += x[i * K + select(k, K - 1 - k, HAS == other_order) + i32(HAS == reads_past && i == n - 1)];
    }
    if (HAS == one_wrong && i == 77) { sum += 0.01; }
    if (HAS == wrong_later && atomicAdd(&calls[i], 1) >= 10) { sum = -sum; }
    out[i] = select(sum * 1e-6, 0.0, HAS == zeros);
    if (i != 0) { return; }

    if (HAS == after_output) { out[n] = 0.0; }
    if (HAS == after_input) { x[n * K] = 0.0; }
    if (HAS == after_scratch) { atomicStore(&calls[n], 0); }
    if (HAS == changes_input) { x[5] = 2.0; }
}
