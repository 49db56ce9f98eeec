// The first word of `trace` counts those after it.

// Function: set
kernel void set(global int *flag, int value) { *flag = value; }

// Function: decrement
kernel void decrement(global int *flag) { --*flag; }

// Function: note
kernel void note(global int *trace, int value) { trace[++*trace] = value; }

// Function: show
kernel void show(global int *trace, global int *flag) { trace[++*trace] = *flag; }

// Function: options
kernel void options(global int *trace) {
#ifndef UNWANTED
    trace[++*trace] = TENS + UNITS;
#endif
}

// Function: fill
kernel void fill(global int *panel, global int *w, int offset, int n) {
    for (int i = 0; i < 4; i++) panel[i] = w[offset + i] + n;
}

// Function: texel
kernel void texel(global int *trace, read_only image1d_buffer_t texels) {
    trace[++*trace] = read_imageui(texels, 0).x;
}

// Function: magic
#error "its need is not met, so it must not be built"
