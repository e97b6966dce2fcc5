#!/bin/sh
# Builds the program in one step, from the flags that CK gives a compile script.
set -e
$CK_CC $CK_PROG_COMPILER_FLAGS_BEFORE $OPTIMISE ../main.c ../samples.c
$CK_CC $CK_PROG_LINKER_FLAGS_BEFORE main.o samples.o $CK_PROG_LINKER_FLAGS_AFTER
