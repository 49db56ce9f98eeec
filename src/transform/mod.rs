//! Rewrites of the IR, from inlining to the argument layout.
