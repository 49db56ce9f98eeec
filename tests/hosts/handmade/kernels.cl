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

// Function: magic
#error "its need is not met, so it must not be built"
