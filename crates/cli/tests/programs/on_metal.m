/* Known work on two queues. Prints the result. With `api` it times its own buffers through the header, and with `capture` it
 * makes a .gputrace. */
#import <Metal/Metal.h>

#include "../../../../include/devprof.h"

int main(int count, char **words) {
    @autoreleasepool {
        const char *mode = count > 1 ? words[1] : "";
        id<MTLDevice> device = MTLCreateSystemDefaultDevice();
        NSString *source = @"kernel void add_one(device unsigned *x, unsigned at [[thread_position_in_grid]]) { x[at] += 1; }";
        id<MTLFunction> function = [[device newLibraryWithSource:source options:nil error:NULL] newFunctionWithName:@"add_one"];
        id<MTLComputePipelineState> pipeline = [device newComputePipelineStateWithFunction:function error:NULL];
        id<MTLBuffer> own = [device newBufferWithLength:4096 options:MTLResourceStorageModePrivate];
        id<MTLBuffer> shared = [device newBufferWithLength:4096 options:MTLResourceStorageModeShared];
        id<MTLCommandQueue> queues[] = {[device newCommandQueue], [device newCommandQueue]};
        const char *why = strcmp(mode, "capture") ? NULL : devprof_gputrace_start((__bridge void *)queues[0], "own");
        if (why) return puts(why), 3;

        devprof_span range = devprof_begin("all");
        for (int turn = 0; turn < 8; turn++) {
            id<MTLCommandBuffer> buffer = [queues[turn % 2] commandBuffer];
            devprof_metal_buffer *tracked = strcmp(mode, "api") ? NULL : devprof_metal_track((__bridge void *)buffer);
            if (turn == 0 || turn == 7) {
                id<MTLBlitCommandEncoder> blit = [buffer blitCommandEncoder];
                [blit copyFromBuffer:turn ? own : shared sourceOffset:0 toBuffer:turn ? shared : own destinationOffset:0 size:4096];
                [blit endEncoding];
            } else {
                devprof_span op = devprof_metal_op(tracked, &(devprof_op){.name = "increment"});
                id<MTLComputeCommandEncoder> encoder = [buffer computeCommandEncoder];
                [encoder setComputePipelineState:pipeline];
                [encoder setBuffer:own offset:0 atIndex:0];
                [encoder dispatchThreadgroups:MTLSizeMake(32, 1, 1) threadsPerThreadgroup:MTLSizeMake(32, 1, 1)];
                [encoder endEncoding];
                devprof_end(op);
            }
            devprof_metal_committing(tracked);
            [buffer commit];
            devprof_metal_committed(tracked);
            [buffer waitUntilCompleted];
        }
        devprof_end(range);
        if (!strcmp(mode, "capture") && (!devprof_gputrace_is_running() || devprof_gputrace_stop())) return 4;
        printf("%u\n", ((unsigned *)shared.contents)[1023]);
    }
    return 0;
}
