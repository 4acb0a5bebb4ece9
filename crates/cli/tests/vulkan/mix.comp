#version 450
layout(local_size_x = 32) in;
layout(binding = 0) buffer Words { uint words[]; };
layout(push_constant) uniform Given { uint rounds; };

uint scramble(uint x) {
    for (uint i = 0; i < rounds; i++) x = (x ^ (x >> 7)) * 1664525u + i + 1;
    return x;
}

void main() { words[gl_GlobalInvocationID.x] = scramble(words[gl_GlobalInvocationID.x]); }
