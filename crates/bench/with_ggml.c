/* with_ggml BACKEND THREADS BYTES: prints the bytes of weights that ggml multiplies with a vector in a second, for each type.
   Each figure is the best of several passes, through plain weights and through repacked ones. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>

enum { WIDTH = 4096, TILE = 32, PASSES = 8, MOST = 512 };

static double rate(ggml_backend_t backend, ggml_backend_buffer_type_t place, enum ggml_type type, size_t bytes) {
    struct ggml_init_params setup = {.mem_size = 16 << 20, .no_alloc = true};
    struct ggml_context *weights = ggml_init(setup), *rest = ggml_init(setup);
    struct ggml_tensor *x = ggml_new_tensor_1d(rest, GGML_TYPE_F32, WIDTH), *matrices[MOST], *product = NULL;
    struct ggml_cgraph *graph = ggml_new_graph(rest);
    size_t tile = ggml_row_size(type, WIDTH) * TILE, each = tile * (WIDTH / TILE), count = 0;
    for (; count < MOST && (count + 1) * each <= bytes; count++) {
        matrices[count] = ggml_new_tensor_2d(weights, type, WIDTH, WIDTH);
        ggml_build_forward_expand(graph, product = ggml_mul_mat(rest, matrices[count], x));
    }
    ggml_backend_buffer_t held = ggml_backend_alloc_ctx_tensors_from_buft(weights, place);
    ggml_backend_buffer_t others = ggml_backend_alloc_ctx_tensors(rest, backend);
    double best = 0;
    /* Only some types can be repacked. */
    if (ggml_backend_buft_is_host(place) || (matrices[0]->extra && ggml_backend_supports_op(backend, product))) {
        static float values[TILE * WIDTH];
        for (int at = 0; at < TILE * WIDTH; at++) values[at] = (float)rand() / RAND_MAX - 0.5f;
        char *data = malloc(each);
        ggml_quantize_chunk(type, values, data, 0, TILE, WIDTH, NULL);
        for (size_t at = tile; at < each; at += tile) memcpy(data + at, data, tile);
        for (size_t at = 0; at < count; at++) ggml_backend_tensor_set(matrices[at], data, 0, each);
        ggml_backend_tensor_set(x, values, 0, sizeof(float) * WIDTH);
        free(data);
        for (int pass = 0; pass < PASSES; pass++) {
            int64_t began = ggml_time_us();
            if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) exit(1);
            double now = 1e6 * count * each / (ggml_time_us() - began);
            if (now > best) best = now;
        }
    }
    ggml_backend_buffer_free(held);
    ggml_backend_buffer_free(others);
    ggml_free(weights);
    ggml_free(rest);
    return best;
}

int main(int count, char **words) {
    ggml_backend_reg_t cpu = count == 4 ? ggml_backend_load(words[1]) : NULL;
    if (!cpu) return 2;
    ggml_backend_dev_t device = ggml_backend_reg_dev_get(cpu, 0);
    ggml_backend_t backend = ggml_backend_dev_init(device, NULL);
    ggml_backend_set_n_threads_t set_threads = ggml_backend_reg_get_proc_address(cpu, "ggml_backend_set_n_threads");
    ggml_backend_dev_get_extra_bufts_t extras = ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts");
    set_threads(backend, atoi(words[2]));
    enum ggml_type types[] = {GGML_TYPE_F32,  GGML_TYPE_F16,  GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0,
                              GGML_TYPE_Q5_0, GGML_TYPE_Q4_K, GGML_TYPE_Q5_K, GGML_TYPE_Q6_K};
    for (size_t at = 0; at < sizeof types / sizeof *types; at++) {
        double best = rate(backend, ggml_backend_dev_buffer_type(device), types[at], atoll(words[3]));
        for (ggml_backend_buffer_type_t *place = extras(device); *place; place++) {
            double repacked = rate(backend, *place, types[at], atoll(words[3]));
            if (repacked > best) best = repacked;
        }
        printf("%s %f\n", ggml_type_name(types[at]), best);
    }
    return 0;
}
