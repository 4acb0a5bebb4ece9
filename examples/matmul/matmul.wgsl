// c = a × b, for square matrices of N rows.

@group(0) @binding(0) var<storage, read_write> c: array<f32>;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;

@compute @workgroup_size(8, 8)
fn plain(@builtin(global_invocation_id) id: vec3u) {
    if id.y >= N || id.x >= N { return; }
    var sum = 0.0;
    for (var k = 0u; k < N; k++) { sum += a[id.y * N + k] * b[k * N + id.x]; }
    c[id.y * N + id.x] = sum;
}

var<workgroup> of_a: array<array<f32, BLOCK>, ROWS * BLOCK>;
var<workgroup> of_b: array<array<f32, COLUMNS * BLOCK>, BLOCK>;

// A group stages a strip of each input in its own memory. An invocation's elements are BLOCK apart, so that
// neighbours read and write neighbouring addresses.
@compute @workgroup_size(BLOCK, BLOCK)
fn tiled(@builtin(local_invocation_id) own: vec3u, @builtin(workgroup_id) group: vec3u) {
    let left = group.x * COLUMNS * BLOCK + own.x;
    let top = group.y * ROWS * BLOCK + own.y;
    var sums: array<array<f32, COLUMNS>, ROWS>;

    for (var start = 0u; start < N; start += BLOCK) {
        for (var i = 0u; i < ROWS; i++) {
            let row = top + i * BLOCK;
            var value = 0.0;
            if row < N && start + own.x < N { value = a[row * N + start + own.x]; }
            of_a[own.y + i * BLOCK][own.x] = value;
        }
        for (var j = 0u; j < COLUMNS; j++) {
            let column = left + j * BLOCK;
            var value = 0.0;
            if start + own.y < N && column < N { value = b[(start + own.y) * N + column]; }
            of_b[own.y][own.x + j * BLOCK] = value;
        }
        workgroupBarrier();
        for (var k = 0u; k < BLOCK; k++) {
            for (var i = 0u; i < ROWS; i++) {
                for (var j = 0u; j < COLUMNS; j++) { sums[i][j] += of_a[own.y + i * BLOCK][k] * of_b[k][own.x + j * BLOCK]; }
            }
        }
        workgroupBarrier();
    }

    for (var i = 0u; i < ROWS; i++) {
        for (var j = 0u; j < COLUMNS; j++) {
            let row = top + i * BLOCK;
            let column = left + j * BLOCK;
            if row < N && column < N { c[row * N + column] = sums[i][j]; }
        }
    }
}
