/* Preloaded, it prints a hash of each image that lavapipe sends to the X server. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

unsigned xcb_put_image(void *server, uint8_t format, uint32_t window, uint32_t context, uint16_t width, uint16_t height, int16_t x, int16_t y,
                       uint8_t padding, uint8_t depth, uint32_t length, const uint8_t *pixels) {
    uint32_t hash = 0;
    for (uint32_t i = 0; i < length; i++) hash = hash * 31 + pixels[i];
    printf("frame %08x\n", hash);
    __typeof__(xcb_put_image) *next = dlsym(RTLD_NEXT, "xcb_put_image");
    return next(server, format, window, context, width, height, x, y, padding, depth, length, pixels);
}
