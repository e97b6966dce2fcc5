//! An application launches the right winner from `dispatch.h` or `best.json` alone.
